"""A moment as a person types it, for `--at` and its like."""

import re
from datetime import date, datetime, time

from twiceshy.schemas.errors import InvalidInput
from twiceshy.schemas.times import DAY, HOUR, MINUTE, SECOND, to_micros

_AGO = re.compile(r"(\d{1,4})\s*([smhdw])[a-z]*\s+ago")
_UNITS = {"s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}


def parse_time(value: str | datetime, now: int) -> int:
    """ISO 8601 or "3 days ago". No zone means UTC, and a bare date means the end of that day."""
    if isinstance(value, datetime):
        return to_micros(value)
    text = value.strip()
    if text.lower() == "now":
        return now
    if (ago := _AGO.fullmatch(text.lower())) and "mo" not in text.lower():
        return now - int(ago[1]) * _UNITS[ago[2]]
    try:
        if len(text) <= len("2026-04-19"):
            return to_micros(datetime.combine(date.fromisoformat(text), time.max))
        return to_micros(datetime.fromisoformat(text.upper().removesuffix(" UTC")))
    except ValueError:
        raise InvalidInput(
            f"{text[:60]!r} is not a time. Write 2026-04-19T23:00:00Z, 2026-04-19, or '3 days ago'."
        ) from None
