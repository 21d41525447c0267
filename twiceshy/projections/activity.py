"""Who used which tool when, and each day's totals: the denominators and trends behind the reports."""

from twiceshy.projections.tables import SEP, Doc, Index, Table, sortable
from twiceshy.projections.views import Views
from twiceshy.schemas.times import DAY


class Usage(Doc, frozen=True):
    """When one session first and last used one tool."""

    first_at: int
    last_at: int


class Day(Doc, frozen=True):
    """`repeats` are occurrences of a mistake seen before; `with_fix` those of them that had a fix on file."""

    occurrences: int = 0
    repeats: int = 0
    with_fix: int = 0
    regressions: int = 0


USAGE = Table("usage", Usage)
DAYS = Table("day", Day, resets=True)

# Entries: tool, session.
USERS_OF_TOOL = Index("users")
ACTIVE_DAYS = Index("days", resets=True)


@USAGE.index(USERS_OF_TOOL, basis=lambda _: None)
def _by_tool(key: str, _: Usage) -> tuple[str]:
    return (key,)


@DAYS.index(ACTIVE_DAYS, basis=lambda _: None)
def _by_day(key: str, _: Day) -> tuple[str]:
    return (f"{sortable(int(key))}{SEP}{key}",)


def usage_key(tool: str, session: str) -> str:
    return f"{tool}{SEP}{session}"


def day_key(at: int) -> str:
    return str(at // DAY)


def use(views: Views, tool: str, session: str, at: int) -> None:
    key = usage_key(tool, session)
    usage = views.get(USAGE, key)
    views.put(USAGE, key, Usage(min(at, usage.first_at), max(at, usage.last_at)) if usage else Usage(at, at))


def tally(views: Views, at: int, *, repeat: bool, had_fix: bool, regression: bool) -> None:
    key = day_key(at)
    day = views.get(DAYS, key) or Day()
    views.put(
        DAYS, key, Day(day.occurrences + 1, day.repeats + repeat, day.with_fix + had_fix, day.regressions + regression)
    )
