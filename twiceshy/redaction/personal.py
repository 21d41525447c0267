"""Payment card numbers and US social security numbers."""

import re
from collections.abc import Iterator
from functools import partial

from twiceshy.redaction.spans import Rule, Search, Span, compiled, lines_with, matching

_FIELD = (
    r"(?i:ssn|social[ _-]?security(?:[ _-]?(?:number|no))?|cv[vc]2?|(?:credit[ _-]?card|card[ _-]?(?:number|num|no)))"
)
# Under such a name any digits will do: a mistyped number is nearly the real one.
_NAMED = rf"""(?:(?<![A-Za-z])|(?=[A-Z][a-zS])){_FIELD}(?: is)?[\\"' :=>#]{{1,12}}(\d(?:[ -]?\d){{2,18}})(?!\w)"""
# Not a piece of a longer number, a decimal, a file's name or an id with dashes.
_ALONE = r"(?:(?<![\w.+-])|(?<=\\[nrt])|(?<=[A-Za-z]\.))(?:{})(?!\w|[.-]\w)"
_SOCIAL_SECURITY = r"(?!000|666)\d{3}-(?!00)\d\d-(?!0000)\d{4}"
_CARD = r"[2-6]\d{3}(?:\d{9,12}|([ -])\d{4}\1\d{4}\1\d{4}(?:\1\d{3}(?!\d))?|([ -])\d{6}\2\d{4,5})"
# Visa; Mastercard; Discover, UnionPay and JCB; American Express; Diners Club.
_ISSUED = (
    r"4\d{12}(?:\d{3}){0,2}|(?:5[1-5]|2[2-7])\d{14}|(?:6[0245]|35)\d{14}(?:\d{3})?|3[47]\d{13}|3[0689]\d{12}(?:\d\d)?"
)
_NO_CARD_AFTER = r"""(?:(?<![A-Za-z])(?i:id|seed|offset|inode|size|bytes|0x)|[a-z]I[dD])[\\"' :=]{0,8}\Z"""
# The start of any number that `numbers` finds, and a quicker way for `re` to look for the same.
LONG_NUMBER = r"[2-6]\d{3}(?:\d{9}|[ -]\d{4}[ -]\d{4}[ -]\d{4}|[ -]\d{6}[ -]\d)|\d{3}-\d\d-\d{4}"
_DIGITS_AND_GAPS = bytes(48 if 48 <= byte <= 57 else 45 if byte in b" -" else 46 for byte in range(256))
_long_number = re.compile(rb"000(?:0-0000-0000-0000|0-000000-0|0000000000|-00-0000)").search


def has_long_number(narrow: bytes) -> bool:
    return _long_number(narrow.translate(_DIGITS_AND_GAPS)) is not None


def numbers(text: str, narrow: bytes) -> Iterator[Span]:
    """Those that show what they are by their form alone."""
    for line in lines_with(partial(_long_number, narrow.translate(_DIGITS_AND_GAPS)), text):
        yield from _numbers_in(text, line)


def _numbers_in(text: str, line: Span) -> Iterator[Span]:
    for found in compiled(_ALONE.format(_SOCIAL_SECURITY)).finditer(text, *line):
        yield found.span()
    # It looks ahead and takes nothing, since other digits may stand just before a card's.
    for found in compiled(rf"(?=[2-6])(?={_ALONE.format(_CARD)}())").finditer(text, *line):
        start, end = found.start(), found.end(3)
        # Three digits after the fourth group may be the card's code.
        is_card = _is_card(text[start:end]) or (end - start == 23 and _is_card(text[start : end - 4]))
        if is_card and not compiled(_NO_CARD_AFTER).search(text, max(0, start - 16), start):
            yield start, end


def is_personal_field(name: str) -> bool:
    return bool(compiled(rf"(?:(?<![A-Za-z])|(?=[A-Z][a-zS])){_FIELD}\Z").search(name[-40:]))


def _is_card(number: str) -> bool:
    """An issuer's range and length, and Luhn's check digit."""
    digits = number.replace(" ", "").replace("-", "")
    weighted = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return bool(compiled(_ISSUED).fullmatch(digits)) and sum(value // 10 + value % 10 for value in weighted) % 10 == 0


def _named(search: Search) -> Iterator[Span]:
    return iter(()) if search.is_name else matching(_NAMED)(search)


_CUES = ("ssn(?=[^a]|$)", "social(?=.?security)", "cvv", "cvc", "card(?=.?n[ou])", "credit(?=.?card)")
RULES: tuple[Rule, ...] = ((_CUES, _named),)
