"""The dead letters that still wait for someone."""

from datetime import datetime

from msgspec import Struct

from twiceshy.projections.dead_letters import DEAD_LETTERS, WAITING
from twiceshy.projections.tables import SEP
from twiceshy.projections.views import Views
from twiceshy.schemas.times import arrival, to_datetime


class DeadLetterView(Struct, frozen=True):
    position: str
    at: datetime
    reason: str
    entry: str


def dead_letters(views: Views, limit: int = 0) -> list[DeadLetterView]:
    """Oldest first."""
    positions = [entry.rpartition(SEP)[2] for entry in views.scan(WAITING, limit=limit).entries]
    return [
        DeadLetterView(position, to_datetime(arrival(position)), letter.reason, letter.entry)
        for position, letter in views.get_many(DEAD_LETTERS, positions).items()
    ]
