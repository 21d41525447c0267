"""Times inside the views are whole microseconds since 1970, which compare and encode exactly."""

from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def to_micros(moment: datetime) -> int:
    """A time with no zone is UTC, so that every machine reads it alike."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND


def to_datetime(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def arrival(position: str) -> int:
    """When the store accepted the entry at this position."""
    return int(position.partition("-")[0]) * 1000


def order(position: str) -> tuple[int, int]:
    """A position as a value that sorts in stream order."""
    millis, _, sequence = position.partition("-")
    return int(millis), int(sequence)
