"""twiceshy's own events, as JSON Lines."""

import json
from typing import Any, get_args

import msgspec

from twiceshy.producers.importers import ids
from twiceshy.producers.importers.imported import Record, Source
from twiceshy.schemas.codec import decode_event
from twiceshy.schemas.events import Event
from twiceshy.schemas.times import to_micros

_TYPES = tuple(struct.__struct_config__.tag for struct in get_args(Event))


def recognises(value: dict[str, Any]) -> bool:
    # A flat step may have a "type" of its own.
    return value.get("type") in _TYPES and "ok" not in value


def to_event(value: Any) -> Event:
    return decode_event(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace"))


class Reader:
    def __init__(self, source: Source) -> None:
        self._source = source

    def read(self, record: Record) -> None:
        event = to_event(record.value)
        if not event.id:
            content = msgspec.to_builtins(event) | {"at": event.at and to_micros(event.at)}
            event_id = self._source.repeats.numbered(f"event:{ids.digest(content)}")
            event = msgspec.structs.replace(event, id=event_id)
        self._source.events.append(event)

    def finish(self) -> None:
        """Each line stands alone."""
