"""Redacting a text. One quick scan finds the cues, and only the finders that they call for look further."""

from functools import lru_cache

from twiceshy.redaction import commands, personal, shapes, values, vendors
from twiceshy.redaction.cues import Cues, as_regular
from twiceshy.redaction.escapes import uncovered
from twiceshy.redaction.spans import Search, Span, hidden

# Where two finds overlap, the earlier rule knows better where the secret ends.
_RULES = (*shapes.RULES, *commands.RULES, *values.RULES, *vendors.RULES, *personal.RULES)
_CUES = Cues(_RULES)
# One replacement can uncover another. Real text settles in the second pass.
_MAX_PASSES = 6


def may_hold_secret(text: str) -> bool:
    """False only if there is nothing to redact in this text, or in the JSON it spells without \\u escapes."""
    narrow = _narrow(text)
    return "\x1b" in text or _CUES.any_in(narrow) or vendors.has_mark(text) or personal.has_long_number(narrow)


def suspect_pattern() -> str:
    """`may_hold_secret` as a pattern for RE2, which scans ten times as fast but is not in the standard library."""
    words = as_regular({cue for cues, _ in _RULES for cue in cues})
    return rf"\x1b|(?i:{words})|{as_regular(vendors.marks())}|{personal.LONG_NUMBER}"


def redact(text: str) -> str:
    """Each secret becomes `[REDACTED]`. A text with none is returned as the same object."""
    return _redact(text, is_name=False)


def redact_name(name: str) -> str:
    """`redact` for an id, a session or the like. A name that is judged otherwise than before loses its history.

    So numbers stay, since any id may pass for a card's, and nothing is spared for reading as code or prose.
    """
    return name if len(name) <= vendors.SHORT and _is_plain_name(name) else _redact(name, is_name=True)


@lru_cache(maxsize=256)
def _is_plain_name(name: str) -> bool:
    """Spares a command that has only a user's name to judge the 15 ms that it takes to compile the scan."""
    is_readable = name.isascii() and name.isprintable() and "\\" not in name
    return is_readable and not _CUES.any_word_in(name) and not vendors.may_have_mark(name)


def _redact(text: str, is_name: bool) -> str:
    as_written = _redact_as_written(text, is_name)
    if "\x1b" not in text and "\\u00" not in text:
        return as_written
    # A colour code between a name and its value would hide the secret. The text loses its codes only if one did.
    plain = uncovered(text)
    redacted = _redact_as_written(plain, is_name)
    return as_written if redacted in (plain, uncovered(as_written)) else redacted


def _redact_as_written(text: str, is_name: bool) -> str:
    for _ in range(_MAX_PASSES):
        spans = _secrets(text, is_name)
        if not spans:
            break
        text = hidden(text, spans)
    return text


def _secrets(text: str, is_name: bool) -> list[Span]:
    narrow = _narrow(text)
    cues, finders = _CUES.find(narrow)
    finds = [(start, rank, end) for rank, find in finders for start, end in find(Search(text, cues, is_name))]
    if vendors.has_mark(text):
        finds += [(start, len(_RULES), end) for start, end in vendors.tokens(text)]
    if not is_name and personal.has_long_number(narrow):
        finds += [(start, len(_RULES), end) for start, end in personal.numbers(text, narrow)]
    return _apart(finds) if finds else []


def _apart(finds: list[tuple[int, int, int]]) -> list[Span]:
    spans: list[Span] = []
    last_rank = 0
    for start, rank, end in sorted(finds):
        if not spans or start >= spans[-1][1]:
            spans.append((start, end))
            last_rank = rank
        elif rank <= last_rank:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
    return spans


def _narrow(text: str) -> bytes:
    """One byte for each character, so that places carry over. Bytes are far quicker to map than text."""
    return text.encode("ascii", "replace")
