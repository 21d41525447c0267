"""The simple commands of a shell line, as they were typed. tree-sitter parses any line that is more than a chain."""

from functools import cache
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from twiceshy.calls.effects import words
from twiceshy.regexes import regex

if TYPE_CHECKING:
    from tree_sitter import Language, Node

# A link of a chain: words with nothing to expand, then redirections of the output, then an operator or the end.
_WORD = r"""(?:[A-Za-z0-9_./:,@%+*=-]++|'[^']*+'|"(?:[^"\\$`]++|\\.)*+")++"""
_TARGET = rf" ++(?:2>&1|2?>>? ?(?![\d=-])({_WORD}))"
_RESERVED = (
    "if|then|elif|else|fi|for|select|while|until|do|done|case|in|esac|function"
    "|export|declare|typeset|readonly|local|unset|unsetenv"
)
_PROGRAM = rf"(?:[A-Za-z_][A-Za-z0-9_]*+={_WORD} )*+(?!(?:{_RESERVED})\b)[A-Za-z./][A-Za-z0-9_./-]*+"
_LINK = regex(
    rf"(?P<words>{_PROGRAM}(?: ++(?!=|- ){_WORD}(?!>))*+)(?P<redirections>(?:{_TARGET})*+)"
    r" *+(?:(?P<joint>&&|\|\||\||;) *+(?=.)|\Z)"
)
_WORDS, _TARGETS = regex(_WORD), regex(_TARGET)

_SIMPLE = words("command declaration_command unset_command test_command variable_assignment variable_assignments")
_CONDITIONAL = words("if_statement while_statement for_statement c_style_for_statement case_statement negated_command")
_UNREAD = words(
    "comment function_definition heredoc_body command_substitution process_substitution herestring_redirect"
)
_JOINTS = words("&& || | |& &")
_WRITES = words("> >> &> &>> >|")


class Simple(Struct, frozen=True, gc=False):
    """`joint` is the operator before it, and `targets` are where it redirects its output."""

    words: tuple[str, ...]
    joint: str
    targets: tuple[str, ...] = ()
    optional: bool = False
    has_document: bool = False


def commands(line: str) -> list[Simple]:
    return chained(line) or parsed(line)


def chained(line: str) -> list[Simple]:
    """What `parsed` gives for four lines in five, at a fifth of the cost. Empty for any other line."""
    found, place, joint = [], 0, ";"
    while link := _LINK.match(line, place):
        targets = tuple(filter(None, _TARGETS.findall(link["redirections"]))) if link["redirections"] else ()
        found.append(Simple(tuple(_WORDS.findall(link["words"])), joint, targets))
        place, joint = link.end(), link["joint"]
        if not joint:
            return found
    return []


def parsed(line: str) -> list[Simple]:
    """In the order of the text, since the grammar hangs a redirection on the whole list before it."""
    from tree_sitter import Parser

    found: list[Simple] = []
    pending, joint = [(Parser(_bash()).parse(line.encode(errors="replace")).root_node, False)], ";"
    while pending:
        node, optional = pending.pop()
        kind = node.type
        if kind in _SIMPLE:
            found.append(Simple(_words(node), joint, optional=optional))
            joint = ";"
        elif kind in _JOINTS:
            joint = kind[:1] if kind == "|&" else kind
        elif kind == "file_redirect":
            if found:
                found[-1] = replace(found[-1], targets=found[-1].targets + _targets(node))
        elif kind == "heredoc_start":
            if found:
                found[-1] = replace(found[-1], has_document=True)
        elif kind not in _UNREAD and node.child_count:
            optional = optional or kind in _CONDITIONAL
            pending += [(child, optional) for child in reversed(node.children)]
    if found and joint == "&":
        found[-1] = replace(found[-1], optional=True)
    return found


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _words(node: "Node") -> tuple[str, ...]:
    if node.type == "test_command":
        return ("[",)
    parts = [node] if node.type == "variable_assignment" else node.children
    return tuple([_text(part) for part in parts if not part.type.endswith("_redirect")])


def _targets(redirect: "Node") -> tuple[str, ...]:
    target = redirect.child_by_field_name("destination")
    return (_text(target),) if target is not None and any(child.type in _WRITES for child in redirect.children) else ()


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")
