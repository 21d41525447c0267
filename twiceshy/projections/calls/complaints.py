"""What a normalised error says about the call that caused it."""

import re
from functools import lru_cache
from typing import NamedTuple

from twiceshy.projections.calls import shell
from twiceshy.projections.calls.effects import Kind, Need
from twiceshy.projections.calls.parsing import ParsedCall

_NAME = r"""[`'"‘]?([^\s`'"‘’:;,|]+)[`'"’]?"""
_WORDINGS: dict[Kind, tuple[str, ...]] = {
    "command": (
        r"command not found: @",
        r"(?<!\S)@: (?:command )?not found",
        r"(?<!\S)@ is not recognized as",
        r"(?<!\S)@: executable file not found",
    ),
    "module": (r"no module named @", r"cannot find (?:module|package) @"),
    "column": (r"(?:unknown|no such) column:? @", r"column @ does not exist", r"invalid column name @"),
    "table": (
        r"(?:table|relation) (?:with name )?@ does(?:n't| not) exist",
        r"(?:no such table:|invalid object name) @",
    ),
    "option": (
        r"(?:unrecognized|unknown|invalid|illegal|no such|unexpected) (?:option|flag|argument|predicate)s?:? (?:-- )?@",
        r"(?<!\S)@ is not a \w+ command",
        r"(?:unknown|no such) (?:sub)?command:? @",
    ),
    "file": (
        r"no such file or directory[:,] (?:open |stat )?@",
        r"can't open file @",
        r"(?<!\S)@: no such file or directory",
        r"(?:file|path|directory) (?:or directory )?not found: @",
        r"(?:file|path) @ (?:does not exist|not found)",
    ),
}
_MISSING = [
    (kind, re.compile(wording.replace("@", _NAME), re.IGNORECASE))
    for kind, wordings in _WORDINGS.items()
    for wording in wordings
]
_MAY_NAME_A_LACK = re.compile(r"not? |n't |unknown|unrecognized|invalid|illegal|unexpected")
_TRANSIENT = re.compile(
    r"timed? ?out|deadline exceeded|temporar|try again|retry|rate.?limit|too many requests|overloaded|unavailable"
    r"|bad gateway|internal server error|connection (?:refused|reset|closed|aborted)|econn|eai_again|not connect"
    r"|failed to connect|network|not resolve host|deadlock|is locked|\block\b|\bbusy\b|not ready|already in use"
    r"|(?:http|status|code|error)\W{1,3}(?:408|429|5\d\d)\b|^(?:429|5\d\d)\b"
)
_MALFORMED = re.compile(
    r"error in your sql syntax|syntax error (?:at or )?near|\": syntax error|unexpected eof while looking"
    r"|missing \w+ required|required (?:parameter|argument|field|property)|unexpected keyword|^usage:|missing operand"
)
_ASKS_FOR_A_LOOK = re.compile(r"\b(?:read|view|fetch|get|list)\b.{0,60}\b(?:first|before|again)\b")


class Complaint(NamedTuple):
    """`kind` and `name` say what is missing. A `transient` error may pass by itself; a `malformed` call cannot."""

    kind: Kind | None
    name: str
    transient: bool
    malformed: bool
    asks_for_a_look: bool = False


@lru_cache(maxsize=4096)
def read(error: str) -> Complaint:
    lowered = error.lower()
    if _MAY_NAME_A_LACK.search(lowered):
        for kind, wording in _MISSING:
            if found := wording.search(error):
                return Complaint(kind, found[1].rstrip("."), False, False)
    malformed = _MALFORMED.search(lowered) is not None
    transient = not malformed and _TRANSIENT.search(lowered) is not None
    return Complaint(None, "", transient, malformed, _ASKS_FOR_A_LOOK.search(lowered) is not None)


@lru_cache(maxsize=64)
def lack(complaint: Complaint, call: ParsedCall) -> tuple[Need, str] | None:
    """What the call relied on and the error says is missing: a need, and its column or option if only that is."""
    kind, name = complaint.kind, complaint.name
    if kind == "column":
        column = call.query.column(name.lower()) if call.language == "sql" else None
        return column if column and column[0] in call.needs and call.uses(*column) else None
    if kind == "option":
        return _option(name, call)
    for need in call.needs if kind else ():
        if need.kind == kind and _names(need, name):
            return need, ""
    return None


def _names(need: Need, name: str) -> bool:
    if need.kind == "table":
        # Servers add the database to a table's name.
        return f".{name.lower()}".endswith(f".{need.name}")
    if need.kind == "file":
        # Normalising an error drops directories.
        return need.name.rstrip("/").rpartition("/")[2] == name.rstrip("/").rpartition("/")[2]
    return need.name == name


def _option(name: str, call: ParsedCall) -> tuple[Need, str] | None:
    spellings = (name.partition("=")[0], f"-{name}", f"--{name}")
    for command in call.commands:
        need = Need("command", command.program)
        for option in shell.options(command) if need in call.needs else ():
            if option.rpartition(" ")[2] in spellings:
                return need, option
    return None
