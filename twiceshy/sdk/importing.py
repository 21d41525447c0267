"""Appending imported events, leaving out those that the log has already."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from twiceshy.projections.batch import IDS
from twiceshy.schemas.errors import InvalidInput
from twiceshy.schemas.events import Event
from twiceshy.schemas.sanitizing import to_entry
from twiceshy.sdk.engine import Engine

_CHUNK = 1000


class Appended(Struct):
    """`new` counts the appended events by type; `known` those that were there already."""

    new: dict[str, int] = {}
    known: int = 0
    refused: list[str] = []


def append_events(
    engine: Engine, events: Sequence[Event], *, skip_known: bool, progress: Callable[[int], None] | None = None
) -> Appended:
    # The fold would drop known ids too, but the stream would grow with each import, and get forgotten events back.
    known = (
        engine.read(lambda views: set(views.get_many(IDS, filter(None, (e.id for e in events)))))
        if skip_known
        else set()
    )
    result = Appended()
    for first in range(0, len(events), _CHUNK):
        entries = []
        for event in events[first : first + _CHUNK]:
            kind = str(event.__struct_config__.tag)
            if event.id in known:
                result.known += 1
                continue
            try:
                entries.append(to_entry(event)[1])
                result.new[kind] = result.new.get(kind, 0) + 1
            except InvalidInput as error:
                result.refused.append(f"{kind} event: {error}")
        engine.append(entries)
        if progress:
            progress(min(first + _CHUNK, len(events)))
    return result
