"""A standing order says how to work from now on. It finds no fault with the last answer, and gets no better one."""

import re

from twiceshy.projections.terms import terms
from twiceshy.regexes import regex

_MAX_READ = 2000

_ORDER = regex(
    r"(?:(?:ok|okay|also|and|but|oh|btw|please|thanks|thank you|good|great|remember|note)\W+)*"
    r"(?:(?:do not|don'?t|never|stop(?= \w+ing))(?: ever)?(?: us(?:e|ing))? (?P<forbidden>[^,;.!\n]*)"
    r"|always|from now on|going forward|in (?:the )?future|next time)",
    re.IGNORECASE,
)
_SENTENCE_END = regex(r"(?<=[.!?])\s+|\n+")
_ASSENT = (
    r"(?:understood|got it|ok|okay|noted|sure|will do|of course|all ?right|acknowledged|agreed|sorry|apologies|thanks"
    r"|thank you|no problem|good (?:point|catch|to know)|makes sense|you(?:'re| are) (?:absolutely )?right)"
)
_PROMISE = r"(?:(?:from now on|going forward|next time|in (?:the )?future),? )?(?:I|we)(?:'ll| will| won'?t| shall)\b"
_ACKNOWLEDGEMENT = regex(rf"(?:{_ASSENT}\b\W*)*(?:{_PROMISE}[^:`]*)?", re.IGNORECASE)


def is_standing_order(message: str, answer: str | None) -> bool:
    """Whether it opens with an order. Not if it forbids what the answer did, or only "that"."""
    order = _ORDER.match(_plain(message))
    if order is None or order["forbidden"] is None:
        return order is not None
    return not set(terms(order["forbidden"], 8)) <= set(terms((answer or "")[:_MAX_READ], _MAX_READ))


def is_acknowledgement(answer: str) -> bool:
    """Whether it only agrees, apologises or promises, and so does not answer the prompt again."""
    return len(answer) <= _MAX_READ and all(map(_ACKNOWLEDGEMENT.fullmatch, _SENTENCE_END.split(_plain(answer))))


def _plain(text: str) -> str:
    return text[:_MAX_READ].replace("’", "'").strip()
