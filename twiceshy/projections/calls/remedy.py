"""What made a failed call work, in words that an agent can act on."""

from typing import NamedTuple

from twiceshy.schemas.text import one_line

MAX_TEXT = 300


class Remedy(NamedTuple):
    """Sightings with the same `gist` are the same fix. A rewrite brings in the words `added`; others have `steps`."""

    text: str
    gist: str
    added: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()


def quote(text: str, limit: int = 100) -> str:
    """Part of a call on one line, marked as code the way Markdown does."""
    lines = [line for line in text.strip().splitlines() if line.strip()]
    line = one_line("; ".join([line for line in lines if not line.startswith("#")] or lines), limit)
    return f"`` {line} ``" if "`" in line else f"`{line}`"


def swap(old: str, new: str, what: str = "") -> Remedy:
    text = f"use {what}{quote(new)} instead of {quote(old)}"
    return Remedy(text, text.lower() if what else text, (new,))
