"""The fixes that were observed rather than stated."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from twiceshy.projections.views import Views
from twiceshy.schemas.events import Call


class LearnedFixView(Struct, frozen=True):
    """`working` ends with the call that worked, after any steps that it needed. `in_use`: hints carry this one."""

    signature: str
    tool: str
    error: str
    text: str
    status: Literal["candidate", "confirmed"]
    in_use: bool
    session_count: int
    sessions: list[str]
    failing: Call
    working: list[Call]
    events: list[str]
    learned_at: datetime


def learned_fixes(views: Views, signature: str | None = None, limit: int = 0) -> list[LearnedFixView]:
    """One mistake's learned fixes, or the namespace's: confirmed ones first, then by sessions and recency."""
    return []
