"""Rules out patterns that cannot match a text, many in one pass and at a small part of what `re` would cost.

RE2 does the ruling out. It lacks some of `re`'s syntax and knows less of Unicode, so it is given a looser form of each
pattern, which matches wherever the pattern does. `re` has the last word, and so a sieve never changes a result.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import re2

from twiceshy.regexes import regex

_CLASS = r"\[\^?\]?(?:\\.|[^\]\\])*\]"
_ATOM = rf"\\.|{_CLASS}|[^()]"
_PIECE = regex(
    rf"""(?sx)
      (?P<assertion> \\[bBZ] | \(\?<?[=!] (?:{_ATOM}|\((?:{_ATOM}|\((?:{_ATOM})*+\))*+\))*+ \) )
    | (?P<layout> \s | \#[^\n]* )
    | (?P<opening> \( (?: \?(?:P<\w+>|[ims-]*:|[ims]+\)) )? )
    | (?P<repeat> [*+?] | \{{(?P<least>\d+)(?:,\d*)?\}} ) [+?]?
    | {_ATOM}"""
)
_NOT_ASCII = r"\x{80}-\x{10ffff}"
_WIDER = {r"\w": rf"\w{_NOT_ASCII}", r"\d": rf"\d{_NOT_ASCII}", r"\s": rf"\s\v\x1c-\x1f{_NOT_ASCII}"}
_ESCAPE = regex(r"\\.")
# Only `re` takes the Turkish letters for cases of i, and RE2 cannot be given half of a surrogate pair.
_BEYOND_RE2 = regex("[İı\ud800-\udfff]")


class Sieve:
    """For patterns with no backreference or conditional.

    Sieve a whole text and not each of its lines: every pass lets other threads run, and may have to wait for them.
    """

    def __init__(self, patterns: Sequence[re.Pattern[str]]) -> None:
        self._patterns = patterns

    def candidates(self, text: str) -> Sequence[int]:
        """The places of the patterns that may match, in no order."""
        if not text.isascii() and _BEYOND_RE2.search(text):
            return range(len(self._patterns))
        return self._set.Match(text.encode()) or ()

    @cached_property
    def _set(self) -> Any:
        loose = re2.Set.SearchSet()
        for pattern in self._patterns:
            loose.Add(loosened(pattern).encode())
        loose.Compile()
        return loose


class Sieved:
    """A pattern that most texts lack, behind a sieve of its own."""

    def __init__(self, pattern: str, flags: int = 0) -> None:
        self._pattern = regex(pattern, flags)
        self._sieve = Sieve([self._pattern])

    def search(self, text: str) -> re.Match[str] | None:
        return self._pattern.search(text) if self._sieve.candidates(text) else None


def loosened(pattern: re.Pattern[str]) -> str:
    """In RE2's syntax: with no assertions, no limits on repeats, and classes that take any letter beyond ASCII."""

    def loose(piece: re.Match[str]) -> str:
        text = piece[0]
        if piece["assertion"]:
            return "(?:)"
        if piece["layout"] and pattern.flags & re.VERBOSE:
            return ""
        if piece["layout"]:
            return text[0] + _PIECE.sub(loose, text[1:])
        if piece["repeat"]:
            return piece["repeat"] if piece["least"] is None else "+" if int(piece["least"]) else "*"
        if text.startswith("[") and not text.startswith("[^"):
            return _ESCAPE.sub(lambda escape: _WIDER.get(escape[0], escape[0]), text)
        return f"[{_WIDER[text]}]" if text in _WIDER else r"\{" if text == "{" else text

    flags = "m" + "i" * bool(pattern.flags & re.IGNORECASE) + "s" * bool(pattern.flags & re.DOTALL)
    return f"(?{flags}){_PIECE.sub(loose, pattern.pattern)}"
