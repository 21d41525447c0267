"""Who used which tool when, and each day's totals: the denominators and trends behind the reports."""

from collections.abc import Iterator
from datetime import date

from msgspec import Struct

from twiceshy.engine import Doc, Projection, Tx, Views
from twiceshy.engine.grouping import ANSWER_TOOL
from twiceshy.engine.prepare import Fact
from twiceshy.engine.views import Wanted
from twiceshy.fingerprint.tools import family
from twiceshy.projections.derived import Occurred
from twiceshy.schemas.events import Answer, Correction, Failure, Success
from twiceshy.schemas.times import DAY, to_datetime


class Usage(Doc, frozen=True):
    """When one session first and last used one tool."""

    first_at: int
    last_at: int


class Day(Doc, frozen=True):
    occurrences: int = 0
    repeats: int = 0
    with_fix: int = 0
    regressions: int = 0


class DayView(Struct, frozen=True):
    """`repeats` are occurrences of a mistake seen before; `with_fix` those of them that had a fix on file."""

    day: date
    occurrences: int
    repeats: int
    with_fix: int
    regressions: int


ACTIVITY = Projection("activity", core=True)
# By session, then by the tool's family. It is kept for good, so a session has one document for all its tools.
USAGE = ACTIVITY.table("usage", str, dict[str, Usage], listed=True)
# By family.
TOOLS_USED = ACTIVITY.table("tool-used", str, bool, listed=True)
# By days since 1970.
DAYS = ACTIVITY.table("day", int, Day, resets=True, listed=True)


def usage_key(tool: str, session: str) -> str:
    """The released way to name the document of `USAGE` that has this tool."""
    return session


@ACTIVITY.reads(Failure, Success)
def _wanted(fact: Fact, event: Failure | Success) -> Iterator[Wanted]:
    if event.session:
        yield from ((USAGE, event.session), (TOOLS_USED, family(event.tool)))
    if fact.sighting:
        yield DAYS, fact.at // DAY


@ACTIVITY.reads(Answer, Correction)
def _wanted_for_a_message(_: Fact, event: Answer | Correction) -> Iterator[Wanted]:
    if event.session:
        yield from ((USAGE, event.session), (TOOLS_USED, ANSWER_TOOL))


@ACTIVITY.on(Failure, Success, Answer, Correction)
def _use(tx: Tx, event: Failure | Success | Answer | Correction) -> None:
    if not event.session:
        return
    at, tool, tools = tx.fact.at, family(getattr(event, "tool", ANSWER_TOOL)), tx.get(USAGE, event.session) or {}
    known = tools.get(tool)
    usage = Usage(min(at, known.first_at), max(at, known.last_at)) if known else Usage(at, at)
    tx.put(USAGE, event.session, tools | {tool: usage})
    if not known and not tx.get(TOOLS_USED, tool):
        tx.put(TOOLS_USED, tool, True)


@ACTIVITY.on(Occurred)
def _tally(tx: Tx, one: Occurred) -> None:
    day = tx.get(DAYS, one.at // DAY) or Day()
    repeats, with_fix = day.repeats + (one.count > 1), day.with_fix + one.had_fix
    tx.put(DAYS, one.at // DAY, Day(day.occurrences + 1, repeats, with_fix, day.regressions + one.reopens))


@ACTIVITY.query
def days(views: Views, limit: int = 0) -> list[DayView]:
    """The latest days (UTC) with any occurrence, oldest first."""
    return [
        DayView(to_datetime(number * DAY).date(), day.occurrences, day.repeats, day.with_fix, day.regressions)
        for number, day in reversed(views.items(DAYS, limit=limit, reverse=True).items())
    ]


def session_count(views: Views) -> int:
    assert USAGE.listing
    return views.rows(USAGE.listing, limit=1).total
