"""Which entries of the log belong to a past time."""

from typing import NamedTuple

from twiceshy.engine.prepare import Fact, dated
from twiceshy.schemas.codec import decode_event
from twiceshy.schemas.errors import InvalidInput
from twiceshy.schemas.events import Anchor, Event, Forgotten, FormerSignatures
from twiceshy.schemas.storage import Entry
from twiceshy.schemas.times import arrival

EARLIEST, LATEST = -(1 << 62), 1 << 62

# Bookkeeping that holds for all of history, whenever it was written.
_TIMELESS = (Anchor, FormerSignatures, Forgotten)


class Cutoff(NamedTuple):
    """It keeps what is dated up to `at` and had arrived by `known_at`."""

    at: int = LATEST
    known_at: int = LATEST

    @classmethod
    def of(cls, at: int | None, known_at: int | None) -> "Cutoff":
        return cls(LATEST if at is None else at, LATEST if known_at is None else known_at)

    def keeps(self, date: int, arrived: int) -> bool:
        return date <= self.at and arrived <= self.known_at

    def keeps_fact(self, fact: Fact) -> bool:
        return self.keeps(*times_of(fact.position, fact.event))

    def keeps_entry(self, entry: Entry) -> bool:
        # Nothing is dated after its arrival, so most entries need no reading.
        return arrival(entry[0]) <= min(self) or self.keeps(*times_of_entry(entry))


def times_of(position: str, event: Event) -> tuple[int, int]:
    """Its date and its arrival, as a cutoff judges them."""
    return (EARLIEST, EARLIEST) if isinstance(event, _TIMELESS) else (dated(position, event), arrival(position))


def times_of_entry(entry: Entry) -> tuple[int, int]:
    """An entry that is no event has no date, so only its arrival can leave it out."""
    position, raw = entry
    try:
        return times_of(position, decode_event(raw))
    except InvalidInput:
        return EARLIEST, arrival(position)
