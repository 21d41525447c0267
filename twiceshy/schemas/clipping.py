"""Bound a long text. Standard library only, because the hook uses it too."""

from twiceshy.schemas.limits import MAX_TEXT_BYTES

# It names no length, so that two runs of one failure clip alike.
MARKER = "\n[...clipped...]\n"


def clip(text: str, limit: int = MAX_TEXT_BYTES) -> str:
    """Keep the head and tail within `limit` UTF-8 bytes. Redact first: a cut can hide a secret's name."""
    if len(text) * 4 <= limit or (len(text) <= limit and len(_utf8(text)) <= limit):
        return text
    room = limit - len(MARKER)
    if room < 2:
        return _utf8(text[: max(limit, 0)])[:limit].decode(errors="ignore")
    head, tail = room // 2, room - room // 2
    start, end = _utf8(text[:head])[:head], _utf8(text[-tail:])[-tail:]
    return start.decode(errors="ignore") + MARKER + end.decode(errors="ignore")


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
