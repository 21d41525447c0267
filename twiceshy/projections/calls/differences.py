"""How two calls' texts differ, and whether two names are variants of one."""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

from twiceshy.projections.calls.parsing import ParsedCall

_MAX_TOKENS = 300
_SMALL_TOKENS = 12
_SHELL_TOKEN = re.compile(r"\S+")
_CODE_TOKEN = re.compile(r"""'[^'\n]*+'|"[^"\n]*+"|`\w+`|[\w.]+|\S""")
_QUOTING = str.maketrans("", "", "'\"\\`")
_DIGITS = str.maketrans("", "", "0123456789")


class Change(NamedTuple):
    """A run of tokens that was replaced. The texts are as they were typed, and `before` is the token that follows."""

    old: list[str]
    new: list[str]
    old_text: str
    new_text: str
    at_start: bool
    before: str

    @property
    def is_small(self) -> bool:
        return max(len(self.old), len(self.new)) <= _SMALL_TOKENS

    @property
    def is_one_for_one(self) -> bool:
        return len(self.old) == len(self.new) == 1


class Difference(NamedTuple):
    """`likeness` runs from 0 to 1. The same change made twice is listed once."""

    likeness: float
    changes: list[Change]


def compare(failed: ParsedCall, worked: ParsedCall) -> Difference | None:
    """None for texts too long to compare."""
    token = _SHELL_TOKEN if failed.language == "shell" else _CODE_TOKEN
    spans = [list(token.finditer(call.body)) for call in (failed, worked)]
    if max(map(len, spans)) > _MAX_TOKENS:
        return None
    old, new = ([span[0].lower() if failed.language == "sql" else span[0] for span in side] for side in spans)
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    changes = {}
    for kind, a, b, c, d in matcher.get_opcodes():
        if kind != "equal":
            texts = _typed(spans[0][a:b]), _typed(spans[1][c:d])
            changes[texts] = Change(old[a:b], new[c:d], *texts, a == 0 or old[a - 1] == "&&", "".join(old[b : b + 1]))
    return Difference(matcher.ratio(), list(changes.values()))


def unquoted(text: str) -> str:
    return text.translate(_QUOTING)


def akin(old: str, new: str) -> bool:
    """One name is the other misspelt, inflected or qualified."""
    short, long = sorted((unquoted(name).lower().replace("_", "") for name in (old, new)), key=len)
    stem = short.removesuffix("s") if len(short) > 3 else short
    return (len(stem) > 1 and stem in long) or sorted(short) == sorted(long) or likeness(short, long) >= 0.7


def same_file(old: str, new: str) -> bool:
    """The same file in another directory, with another extension, or spelt right."""
    old, new = (unquoted(path).lower().rstrip("/").rpartition("/")[2] for path in (old, new))
    if old != new and differ_in_number(old, new):
        return False
    return (
        old.partition(".")[0] == new.partition(".")[0] != "" or sorted(old) == sorted(new) or likeness(old, new) >= 0.9
    )


def differ_in_number(old: str, new: str) -> bool:
    return old.translate(_DIGITS) == new.translate(_DIGITS)


def likeness(old: str, new: str) -> float:
    return SequenceMatcher(None, old[:100], new[:100], autojunk=False).ratio()


def _typed(spans: list[re.Match[str]]) -> str:
    return spans[0].string[spans[0].start() : spans[-1].end()] if spans else ""
