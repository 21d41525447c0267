"""What an error says about the call that caused it."""

import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from twiceshy.calls import paths, programs
from twiceshy.calls.call import ParsedCall
from twiceshy.calls.effects import Effect, Kind, Need
from twiceshy.calls.shell import Command
from twiceshy.fingerprint.cleaning import clean
from twiceshy.fingerprint.masks import mask
from twiceshy.regexes import regex
from twiceshy.schemas.text import one_line
from twiceshy.sieves import Sieve

_NAME = r"""[`'"‘]?([^\s`'"‘’:;,|]+)[`'"’]?"""
_WORDINGS: dict[Kind, tuple[str, ...]] = {
    "option": (
        r"(?:unrecognized|unknown|invalid|illegal|no such|unexpected|bad) "
        r"(?:option|flag|argument|predicate|switch)s?:? "
        r"(?:-- )?@",
        r"flag provided but not defined: @",
        r"(?<!\S)@ is not a \w+ command",
        r"(?:unknown|no such|unrecognized|invalid) (?:sub)?command:? @",
        r"(?:missing script:|no rule to make target|no task named|no task) @",
        r"script not found @",
        r"command \"([^\s\"]+)\" not found",
    ),
    "command": (
        r"command not found: @",
        r"(?<!\S)@: (?:command not found|(?-i:not found)(?! \())",
        r"(?<!\S)@ is not recognized as",
        r"(?<!\S)@: executable file not found",
    ),
    "module": (r"no module named @", r"cannot find (?:module|package) @"),
    "column": (r"(?:unknown|no such) column:? @", r"column @ does not exist", r"invalid column name @"),
    "table": (
        r"(?:table|relation) (?:with name )?@ does(?:n't| not) exist",
        r"(?:no such table:|invalid object name) @",
    ),
    "file": (
        r"(?:can't open file|cannot access|can't read) @",
        r"(?<!\S)@: no such file or directory",
        r"no such file or directory[:,] (?:open |stat )?@",
        r"(?:file|path|directory) (?:or directory )?(?:not found|does not exist): @",
        r"(?:file|path) @ (?:does not exist|not found)",
        r"(?:file|path|directory) (?:does not exist|not found)()",
    ),
}
_MISSING = [
    (kind, regex(wording.replace("@", _NAME), re.IGNORECASE))
    for kind, wordings in _WORDINGS.items()
    for wording in wordings
]
_TRANSIENT = regex(
    r"timed? ?out|deadline exceeded|temporar|try again|retry|rate.?limit|too many requests|overloaded|unavailable"
    r"|bad gateway|internal server error|connection (?:refused|reset|closed|aborted)|econn|eai_again|not connect"
    r"|failed to connect|network|not resolve host|deadlock|is locked|\block\b|\bbusy\b|already in use|socket hang up"
    r"|(?:http|status|code|error)\W{1,3}(?:408|429|5\d\d)\b|^(?:429|5\d\d)\b"
)
# What an agent that polls is told until the thing is done.
_PENDING = regex(
    r"(?<!non-)\bpending\b(?! order)|in.progress|\bqueued\b|still (?:running|processing|starting)"
    r"|not (?:yet )?(?:ready|finished|complete)"
)
_MALFORMED = regex(
    r"error in your sql syntax|syntax error (?:at or )?near|\": syntax error|unexpected eof while looking"
    r"|missing \w+ required|required (?:parameter|argument|field|property)|unexpected keyword|^usage:|missing operand"
)
_ASKS_FOR_A_LOOK = regex(r"\b(?:read|view|fetch|get|list)\b.{0,60}\b(?:first|before|again)\b")
_WORDED = Sieve([*(wording for _, wording in _MISSING), _MALFORMED, _PENDING, _TRANSIENT, _ASKS_FOR_A_LOOK])
_ORDER = r"(?:use|run|try|set|read|call|pass|provide|install|add)\b"
_ADVISES = regex(rf"(?i)(?:^|[,:(] ?|\b(?:please|must|to|or) ){_ORDER}|did you mean")
_MAY_ADVISE = Sieve([regex(rf"(?i)(?:^|[\s,:(]){_ORDER}|did you mean")])
_SENTENCE_END = regex(r"(?<=\.) +(?=[A-Z])")
_MAX_ADVISING, _MAX_ADVICE = 2000, 160


class Complaint(Struct, frozen=True, gc=False):
    """`kind` and `name` say what is missing. A `transient` error may pass by itself; a `malformed` call cannot."""

    kind: Kind | None
    name: str
    transient: bool = False
    malformed: bool = False
    asks_for_a_look: bool = False
    pending: bool = False


@lru_cache(maxsize=4096)
def read(error: str, advice: str = "") -> Complaint:
    """`error` is normalised, which leaves out its `advice`."""
    lowered, whole = error.lower(), f"{error} {advice}".lower()
    places = sorted(_WORDED.candidates(whole))
    if not places:
        return Complaint(None, "")
    for kind, wording in [_MISSING[place] for place in places if place < len(_MISSING)]:
        if found := wording.search(error):
            return Complaint(kind, found[1].rstrip("."))
    malformed = _MALFORMED.search(lowered) is not None
    pending = not malformed and _PENDING.search(lowered) is not None
    transient = pending or (not malformed and _TRANSIENT.search(lowered) is not None)
    return Complaint(None, "", transient, malformed, _ASKS_FOR_A_LOOK.search(whole) is not None, pending)


def advice_in(output: str, error: str) -> str:
    """What the output tells its reader to do. It often names the cure, and is as untrusted as the rest."""
    if len(output) > _MAX_ADVISING or not _MAY_ADVISE.candidates((cleaned := clean(output, None)).text):
        return ""
    return _advice_in(tuple(cleaned.lines), error)


@lru_cache(maxsize=1024)
def _advice_in(lines: tuple[str, ...], error: str) -> str:
    sentences = (sentence.strip() for line in lines for sentence in _SENTENCE_END.split(line))
    found = [sentence for sentence in sentences if _ADVISES.search(sentence) and sentence not in error]
    return one_line(mask(" ".join(found[:2])), _MAX_ADVICE) if found else ""


def lack(complaint: Complaint, call: ParsedCall, command: Command | None) -> Need | None:
    """What the call itself names and the error says is missing."""
    kind, name = complaint.kind, complaint.name
    if kind is None:
        return None
    if kind == "column":
        column = call.query.column(name.lower()) if call.language == "sql" else None
        return column if column in call.needs else None
    candidates: Sequence[Need]
    if command and kind == "file":
        named = [Need("file", programs.located(command, word)) for word in programs.operands(command)]
        candidates = [*programs.needs(command), *named] if name else ()
    elif command:
        candidates = programs.needs(command)
    elif kind == "file" and call.path and call.effect is not Effect.SETUP:
        return Need("file", call.path)
    else:
        candidates = call.needs
    for need in candidates:
        if need.kind == kind and _is_named(need, name):
            return need
    return None


def _is_named(need: Need, name: str) -> bool:
    if need.kind == "table":
        # Servers add the database to a table's name.
        return f".{name.lower()}".endswith(f".{need.name}")
    if need.kind == "file":
        # Normalising an error drops directories.
        return paths.name(need.name) == paths.name(name)
    if need.kind == "option":
        is_in_a_cluster = len(name.lstrip("-")) == 1 and need.name[:2] != "--" and need.name[:1] == "-"
        spellings = (name.partition("=")[0], f"-{name}", f"--{name}")
        return need.name in spellings or (is_in_a_cluster and name[-1] in need.name)
    return need.name == name
