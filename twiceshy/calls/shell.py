"""A shell line as its simple commands. tree-sitter does the parsing; this keeps what a lesson needs of the tree."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

import tree_sitter_bash
from msgspec import Struct
from msgspec.structs import replace
from tree_sitter import Language, Node, Parser

from twiceshy.calls import paths
from twiceshy.calls.effects import words
from twiceshy.regexes import regex

# The parser takes quadratic time on some malformed lines.
MAX_CHARS = 4000
MAX_COMMANDS = 40
_MAX_HERE_DOCUMENTS = 16
_MAX_WORDS = 40
_MAX_WORD_CHARS = 400

_PLAIN = regex(r"[\w ./:,@%+*-]+(?:=[\w ./:,@%+*=-]*)?")
_HERE_DOCUMENT = regex(r"""(?<!<)<<-?[ ]?['"\\]?(\w{1,40})['"]?""")
_ASSIGNMENT = regex(r"[A-Za-z_]\w*=")
_QUOTED = regex(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\([^\w.])""", re.DOTALL)

_SIMPLE = words("command declaration_command unset_command test_command variable_assignment variable_assignments")
_CONDITIONAL = words("if_statement while_statement for_statement c_style_for_statement case_statement negated_command")
_UNREAD = words(
    "comment function_definition heredoc_body command_substitution process_substitution herestring_redirect"
)
_JOINTS = words("&& || | |& &")
_SHELLS = words("sh bash zsh dash")
# Programs that run the rest of their line, each with those of its options that take a value.
_WRAPPERS = {
    "sudo": words("-u -g -h -p -C -D -R -T -U --user --group"),
    "doas": words("-u"),
    "env": words("-u -C"),
    "timeout": words("-s -k"),
    "nice": words("-n"),
    "xargs": words("-I -n -P -L -d -E -s -a"),
    **dict.fromkeys(("time", "nohup", "exec", "command", "stdbuf"), words("")),
}


class Command(Struct, frozen=True, gc=False, omit_defaults=True, cache_hash=True):
    """`words` start with the program and have no quotes; `typed` are the same words as they were written.

    `joint` ties it to the command before: `&&`, `||`, `|` or `;`. `folder` is where an earlier `cd` of the line went.
    `decides`: if it fails, so does the line. `optional`: the line may skip it, or expects that it may fail.
    """

    words: tuple[str, ...] = ()
    typed: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    wrappers: tuple[str, ...] = ()
    written: tuple[str, ...] = ()
    joint: str = ";"
    folder: str = ""
    decides: bool = True
    optional: bool = False
    has_document: bool = False

    @property
    def program(self) -> str:
        return self.words[0] if self.words else ""

    @property
    def name(self) -> str:
        """The program without its folder, unless it is the project's own: `bin/test` is not the shell's `test`."""
        program = self.program.removeprefix("./")
        return (
            program.rpartition("/")[2] if program[:1] == "/" or "/bin/" in program or "/." in program else self.program
        )

    @property
    def text(self) -> str:
        return " ".join((*self.env, *self.wrappers, *self.typed))


def split(line: str, cwd: str | None = None) -> list[Command]:
    """Empty for a line that is too long to read. Paths under `cwd` become relative to it."""
    if "<<" in line:
        line = _without_documents(line)
    return [] if len(line) > MAX_CHARS or line.count("<<") > _MAX_HERE_DOCUMENTS else list(_parsed(line, cwd))


# A call is read by the check and again by the fold, and agents repeat their calls.
@lru_cache(maxsize=2048)
def _parsed(line: str, cwd: str | None) -> list[Command]:
    if _PLAIN.fullmatch(line):
        return [_command(line.split(), cwd)]
    commands = list(_commands(Parser(_bash()).parse(line.encode(errors="replace")).root_node, cwd))
    return _placed(commands) if len(commands) <= MAX_COMMANDS else []


def unquoted(word: str) -> str:
    return _QUOTED.sub(lambda found: found[found.lastindex or 0], word)


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


def _commands(root: Node, cwd: str | None) -> Iterator[Command]:
    """In the order of the text, since the grammar hangs a redirection on the whole list before it."""
    pending = [(root, False)]
    last: Command | None = None
    joint = ";"
    while pending:
        node, optional = pending.pop()
        kind = node.type
        if kind in _SIMPLE:
            if last:
                yield from _unfolded(last, cwd)
            last, joint = replace(_command(_words(node), cwd), joint=joint, optional=optional), ";"
        elif kind in _JOINTS:
            joint = kind[:1] if kind == "|&" else kind
        elif kind == "file_redirect":
            last = last and replace(last, written=last.written + _written(node, cwd))
        elif kind == "heredoc_start":
            last = last and replace(last, has_document=True)
        elif kind not in _UNREAD:
            pending += [(child, optional or kind in _CONDITIONAL) for child in reversed(node.children)]
    if last:
        yield from _unfolded(replace(last, optional=last.optional or joint == "&"), cwd)


def _words(node: Node) -> list[str]:
    if node.type == "test_command":
        return ["["]
    parts = [node] if node.type == "variable_assignment" else node.children
    return [(part.text or b"").decode(errors="replace") for part in parts if not part.type.endswith("_redirect")]


def _written(redirect: Node, cwd: str | None) -> tuple[str, ...]:
    target = redirect.child_by_field_name("destination")
    if target is None or not any(child.type in (">", ">>", "&>", "&>>", ">|") for child in redirect.children):
        return ()
    path = unquoted((target.text or b"").decode(errors="replace"))
    return () if path.startswith("/dev/") else (paths.relative(path, cwd),)


def _command(typed: list[str], cwd: str | None) -> Command:
    typed = [_within(word[:_MAX_WORD_CHARS], cwd) for word in typed[:_MAX_WORDS]]
    env, wrappers, start = [], [], 0
    takes_value: frozenset[str] | None = None
    for place, word in enumerate(typed):
        if _ASSIGNMENT.match(word):
            env.append(word)
        elif word in _WRAPPERS and typed[place + 1 : place + 2] not in ([], ["-v"], ["-V"]):
            wrappers.append(word)
            takes_value = _WRAPPERS[word]
        elif takes_value is not None and (word[:1] == "-" or word[:1].isdigit() or typed[place - 1] in takes_value):
            wrappers.append(word)
        else:
            break
        start = place + 1
    rest = tuple(typed[start:])
    if cwd and rest[:1] == ("cd",) and len(rest) == 2:
        rest = ("cd", paths.upwards(unquoted(rest[1]), cwd) or rest[1])
    return Command(tuple(map(unquoted, rest)), rest, tuple(env), tuple(word for word in wrappers if word != "env"))


def _within(word: str, cwd: str | None) -> str:
    if not cwd or not ("/" in word or "\\" in word):
        return word
    if assigned := _ASSIGNMENT.match(word):
        return assigned[0] + _within(word[assigned.end() :], cwd)
    path = unquoted(word)
    if not (path.startswith("/") or path[1:2] == ":") or (short := paths.relative(path, cwd)).startswith("/"):
        return word
    return f'"{short}"' if " " in short else short


def _unfolded(command: Command, cwd: str | None) -> list[Command]:
    """`bash -c LINE` is the commands of that line."""
    said = command.words
    if command.name in _SHELLS and len(said) == 3 and said[1] in ("-c", "-lc") and not command.env:
        first, *rest = split(said[2], cwd) or [command]
        return [replace(first, joint=command.joint), *rest]
    return [command]


def _placed(commands: list[Command]) -> list[Command]:
    """Each command with its folder, and with what its failure would mean for the line."""
    folder, placed, exported = "", [], tuple[str, ...]()
    for place, command in enumerate(commands, 1):
        if command.program == "export" and place < len(commands):
            # `export A=1; make` is `A=1 make`.
            exported += tuple(word for word in command.typed if _ASSIGNMENT.match(word))
            command = Command(("true",), ("true",), joint=command.joint, optional=command.optional)
        placed.append(replace(command, folder=folder, env=(*exported, *command.env) if command.words else command.env))
        if command.program in ("cd", "pushd"):
            target = command.words[-1] if len(command.words) > 1 else "~"
            folder = paths.relative(target if target[:1] in "/~$." or not folder else f"{folder}/{target}", None)
            folder = "" if folder == "." else folder
    reaches_the_end, has_fallback, following = True, False, "&&"
    for place in reversed(range(len(placed))):
        command = placed[place]
        reaches_the_end &= following in ("&&", "|")
        has_fallback = following == "||" or (has_fallback and following in ("&&", "|"))
        is_guarded = (
            place > 0 and command.joint == "&&" and placed[place - 1].program in ("[", "test", "command", "which")
        )
        optional = is_guarded or command.optional or has_fallback or command.joint == "||" or following == "&"
        placed[place] = replace(
            command, decides=reaches_the_end and following != "|" and not optional, optional=optional
        )
        following = command.joint
    return placed


def _without_documents(line: str) -> str:
    """Here-documents emptied: they are data, and most of a long line."""
    kept, place = [], 0
    for _ in range(_MAX_HERE_DOCUMENTS):
        opening = _HERE_DOCUMENT.search(line, place, place + MAX_CHARS)
        if not opening or (body := line.find("\n", opening.end())) < 0:
            break
        closing = re.compile(rf"^\t*{opening[1]}(?=\)?\"?$)", re.MULTILINE).search(line, body)
        if closing is None:
            break
        kept.append(f"{line[place:body]}\n{opening[1]}")
        place = closing.end()
    return "".join(kept) + line[place:]
