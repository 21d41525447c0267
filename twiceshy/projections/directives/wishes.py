"""What a person's message asks of agents from now on."""

import re
from typing import NamedTuple

from twiceshy.projections.terms import terms
from twiceshy.regexes import regex
from twiceshy.schemas.text import one_line

_MAX_READ, _MAX_KEPT = 2000, 240

_REMEMBER = regex(r"\s*(?:please\s+)?remember\s*:\s*(?=\S)", re.IGNORECASE)
_OPENING = regex(
    r"(?:\W*\b(?:no+|nope|wrong|actually|wait|stop|sorry|again|ugh|hmm+|i (?:said|told you)"
    r"|(?:that|this|it)(?:'s| is) (?:wrong|incorrect|not (?:right|it|correct)))\s*[,.!:;—–-])+\s*",
    re.IGNORECASE,
)
_SENTENCE_END = regex(r"(?<=[.!?])\s+|\n+")
_STANDING = regex(
    r"\b(?:always|never|prefer|from now on|in (?:the )?future|next time|every time|we (?:only )?use"
    r"|(?<!i )(?<!they )(?:don'?t|do not|stop) (?:ever )?\w+ (?!(?:that|this|it|those|these|them)\b)\S+"
    r"|use\b.{1,60}\b(?:not|instead|rather than))\b"
    r"|^(?:please )?use (?!(?:that|this|it|the other|those|these)\b)",
    re.IGNORECASE,
)
_PASSING = regex(r"\b(?:yet|for now|right now|this time|today|just now)\b|\?$", re.IGNORECASE)
_SPURNED = regex(
    r"\b(?:instead of|rather than|(?:never|don'?t|do not|stop) (?:ever )?(?:use|using|run|running)|not|never)\s+"
    r"(?:`(?P<quoted>[^`]{1,80})`|(?P<word>[a-z][\w-]*(?:\.\w+)?(?: [a-z-][\w-]*){0,2}?)"
    r"(?=[\s.,;!)]*(?:$|[.,;!)]| here| in | for | please)))",
    re.IGNORECASE,
)
# A complaint or a question means nothing to another session. An order may.
_ORDER = regex(
    r"(?:please )?(?:(?:don'?t|do not|stop|keep|leave|only|i (?:don'?t )?want)\b"
    r"|(?:[^\s,]+,? ){1,4}not (?!\w+ing\b)\S)",
    re.IGNORECASE,
)


class Wish(NamedTuple):
    """`match` is the command that it speaks against."""

    text: str
    match: str | None = None
    passing: bool = False


def to_remember(message: str) -> Wish | None:
    asked = _REMEMBER.match(message)
    return Wish(text := message[asked.end() :].strip(), spurned(text)) if asked else None


def in_correction(message: str) -> Wish | None:
    """None if it only says that something was wrong, and asks for nothing."""
    text = message[:_MAX_READ].replace("’", "'").strip()
    text = text[opening.end() :] if (opening := _OPENING.match(text)) else text
    standing = [one for one in _SENTENCE_END.split(text) if _STANDING.search(one) and not _PASSING.search(one)]
    if standing:
        return Wish(text := one_line(" ".join(standing), _MAX_KEPT), spurned(text))
    first = _SENTENCE_END.split(text, maxsplit=1)[0]
    is_an_order = _ORDER.match(first) and terms(first.removeprefix("don't"), 1) and not first.endswith("?")
    return Wish(one_line(text, _MAX_KEPT), passing=True) if is_an_order else None


def spurned(text: str) -> str | None:
    """The command that a text speaks against."""
    found = _SPURNED.search(text[:_MAX_READ])
    return found["quoted"] or found["word"].lower() if found else None
