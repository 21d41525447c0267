"""Sending dead letters again, as they were or corrected."""

from contextlib import suppress
from datetime import datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from twiceshy.engine.grouping import Grouping
from twiceshy.engine.prepare import Unreadable, read, read_event
from twiceshy.engine.views import Views
from twiceshy.projections import batch
from twiceshy.projections.delivery import DEAD_LETTERS
from twiceshy.projections.ids import is_known
from twiceshy.redaction import redact
from twiceshy.schemas.codec import check_record
from twiceshy.schemas.errors import HistoryIncomplete, InvalidInput, NotFound, StoreError
from twiceshy.schemas.events import Event, Retried
from twiceshy.schemas.sanitizing import to_entry
from twiceshy.schemas.text import one_line
from twiceshy.schemas.times import arrival, to_datetime
from twiceshy.sdk.memory import Memory


class Retry(Struct, frozen=True):
    """`problem` says why the letter still waits."""

    position: str
    problem: str | None = None


class _Origin(Struct):
    """What can be saved from an entry that is JSON but no event."""

    id: object = None
    at: object = None


def retry(memory: Memory, position: str, corrected: Event | None = None) -> None:
    """Append a dead letter's event, or a corrected one, with its original time. Raises if it would fail again."""
    original = _waiting_entry(memory, position)
    try:
        event = corrected or read_event(original)
    except InvalidInput as error:
        raise _fails_again(position, error) from None
    name, happened = _origin(original)
    # The id depends on the letter alone, so two people who retry it at once apply it once.
    event = replace(event, id=name or f"retry-{position}", at=event.at or happened or to_datetime(arrival(position)))
    event, raw = to_entry(event)

    def is_new(views: Views, grouping: Grouping) -> bool:
        if is_known(views, event.id or ""):
            return False
        fact = read((position, raw), grouping)
        if isinstance(fact, Unreadable):
            raise _fails_again(position, fact.reason)
        try:
            batch.apply(views, grouping, fact)
        except StoreError:
            raise
        except Exception as error:
            raise _fails_again(position, error) from None
        return True

    entries = [raw] if memory.engine.read_grouped(is_new) else []
    memory.engine.append([*entries, _marker(memory, position)])


def retry_all(memory: Memory) -> list[Retry]:
    """Oldest first. One that would fail again does not stop the others."""
    results = []
    for letter in memory.dead_letters():
        try:
            retry(memory, letter.position)
            results.append(Retry(letter.position))
        except (InvalidInput, NotFound) as error:
            results.append(Retry(letter.position, str(error)))
    return results


def dismiss(memory: Memory, position: str) -> None:
    """Take a dead letter off the list without sending anything in its place."""
    _waiting_entry(memory, position)
    memory.engine.append([_marker(memory, position)])


def _waiting_entry(memory: Memory, position: str) -> bytes:
    letter = memory.read(lambda views: views.get(DEAD_LETTERS, position))
    if letter is None:
        raise NotFound(f"No dead letter is at {one_line(position, 60)!r}. `twiceshy dead-letters` lists them.")
    if letter.retried:
        raise NotFound(f"The dead letter at {position} was retried or dismissed already.")
    raw = memory.engine.log.get(position)
    if raw is None:
        raise HistoryIncomplete(f"Entry {position} was removed from the log. `twiceshy replay --verify` says more.")
    return raw


def _origin(raw: bytes) -> tuple[str | None, datetime | None]:
    origin, happened = _Origin(), None
    with suppress(ValueError):
        check_record(raw)
        origin = msgspec.json.decode(raw, type=_Origin)
        happened = msgspec.convert(origin.at, datetime)
    return (
        origin.id if isinstance(origin.id, str) else None,
        happened if happened and 1 < happened.year < 9999 else None,
    )


def _marker(memory: Memory, position: str) -> bytes:
    return to_entry(Retried(position, id=f"retried-{position}", agent=memory.agent, host=memory.host))[1]


def _fails_again(position: str, reason: object) -> InvalidInput:
    return InvalidInput(
        f"{position} would fail again: {one_line(redact(str(reason)), 500).rstrip('.')}. "
        "Retry it with a corrected event, or dismiss it."
    )
