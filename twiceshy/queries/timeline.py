"""When things happened, read from the timeline index alone: the stuff of charts and of a mistake's story."""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct

from twiceshy.projections.history import MOMENTS, OCCURRENCES, TIMELINE
from twiceshy.projections.tables import SEP, from_sortable
from twiceshy.projections.views import Views
from twiceshy.schemas.times import order, to_datetime


class Point(NamedTuple):
    """Points sort as they happened. `key` is the moment's, which for an occurrence is its position."""

    at: int
    order: tuple[int, int]
    kind: str
    signature: str
    key: str


class Timeline(NamedTuple):
    """The latest points, oldest first, and how many `earlier` ones were not read."""

    points: list[Point]
    earlier: int


class Step(Struct, frozen=True):
    """One milestone, or a run of `count` failures with none between them. `session` is that of the last."""

    kind: str
    count: int
    first_at: datetime
    last_at: datetime
    session: str | None
    note: str | None


def timelines(views: Views, signatures: Sequence[str], limit: int) -> dict[str, Timeline]:
    scans = [(TIMELINE, f"{signature}{SEP}{views.head.era}{SEP}", limit) for signature in signatures]
    return {
        signature: Timeline(
            sorted(_point(signature, *entry.split(SEP, 2)) for entry in found.entries), found.total - len(found.entries)
        )
        for signature, found in zip(signatures, views.scan_many(scans, reverse=True), strict=True)
    }


def is_readable(views: Views, most: int) -> bool:
    return views.scan(TIMELINE, limit=1).total <= most


def all_occurrences(views: Views, most: int) -> list[Point] | None:
    """Every occurrence since the last reset, oldest first; None where that would mean reading over `most` entries."""
    if not is_readable(views, most):
        return None
    era, rows = str(views.head.era), (entry.split(SEP, 4) for entry in views.scan(TIMELINE).entries)
    return sorted(
        _point(signature, at, kind, key) for signature, own, at, kind, key in rows if own == era and kind in OCCURRENCES
    )


def story(views: Views, points: Sequence[Point], limit: int) -> list[Step]:
    """A mistake's latest steps, newest first. Runs of failures are folded, so that none buries a fix."""
    grouped = groupby(points, lambda one: one.kind if one.kind in (*OCCURRENCES, "drift") else one)
    runs = [list(run) for _, run in grouped][-limit:]
    moments = views.get_many(MOMENTS, (run[-1].key for run in runs))
    return [
        Step(
            kind=moment.kind,
            count=len(run),
            first_at=to_datetime(run[0].at),
            last_at=to_datetime(moment.at),
            session=moment.session,
            note=moment.note,
        )
        for run in reversed(runs)
        if (moment := moments.get(run[-1].key))
    ]


def _point(signature: str, at: str, kind: str, key: str) -> Point:
    return Point(from_sortable(at), order(key.partition("/")[0]), kind, signature, key)
