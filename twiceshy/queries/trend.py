"""How repeated failures develop from day to day."""

from datetime import date

from msgspec import Struct

from twiceshy.projections.activity import ACTIVE_DAYS, DAYS
from twiceshy.projections.conversations import OUTCOMES, Outcomes
from twiceshy.projections.tables import SEP
from twiceshy.projections.views import Views
from twiceshy.schemas.times import DAY, to_datetime


class DayView(Struct, frozen=True):
    """`repeats` are occurrences of a mistake seen before; `with_fix` those of them that had a fix on file."""

    day: date
    occurrences: int
    repeats: int
    with_fix: int
    regressions: int


class AnswerOutcomes(Struct, frozen=True):
    """An answer is a success until the user corrects it."""

    succeeded: int
    failed: int


def days(views: Views, limit: int = 0) -> list[DayView]:
    """The latest days (UTC) with any occurrence, oldest first."""
    keys = [entry.partition(SEP)[2] for entry in reversed(views.scan(ACTIVE_DAYS, limit=limit, reverse=True).entries)]
    return [
        DayView(to_datetime(int(key) * DAY).date(), day.occurrences, day.repeats, day.with_fix, day.regressions)
        for key, day in views.get_many(DAYS, keys).items()
    ]


def outcomes(views: Views, session: str | None = None) -> AnswerOutcomes:
    found = views.get(OUTCOMES, session or "") or Outcomes()
    return AnswerOutcomes(found.succeeded, found.failed)
