"""The warning before a call."""

from typing import Any

from msgspec import Struct

from twiceshy.projections.views import Views, Wanted


class CallWarning(Struct, frozen=True):
    """Why a call is very likely to fail, or the rule that blocks it. `text` is the one line to give the agent."""

    reason: str
    text: str
    signature: str | None = None
    fix: str | None = None
    pattern: str | None = None
    blocking: bool = False
    stale: bool = False

    def __str__(self) -> str:
        return self.text


def wanted(tool: str, args: Any, session: str | None) -> list[Wanted]:
    """The documents that `check` reads to decide."""
    return []


def check(views: Views, tool: str, args: Any, session: str | None, now: int) -> CallWarning | None:
    return None
