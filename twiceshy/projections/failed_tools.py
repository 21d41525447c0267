"""The tools that have failed. An attempt names no tool, so its error is looked for under each of them."""

from twiceshy.projections.tables import Table
from twiceshy.projections.views import Views, Wanted

_MAX_TOOLS = 128
_KEY = "all"
_TOOLS = Table("failed-tools", dict[str, bool], resets=True)

WANTED: Wanted = (_TOOLS, _KEY)


def remember(views: Views, tool: str) -> None:
    known = views.get(_TOOLS, _KEY) or {}
    if tool not in known:
        views.put(_TOOLS, _KEY, dict.fromkeys([*known, tool][-_MAX_TOOLS:], True))


def names(views: Views) -> list[str]:
    return list(views.get(_TOOLS, _KEY) or ())
