"""What the evidence is made from: each pattern's occurrences, and the sessions that could have made them."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable
from typing import NamedTuple

from twiceshy.projections import history
from twiceshy.projections.activity import USAGE, USERS_OF_TOOL, Usage
from twiceshy.projections.grouping import ASSUMPTION_TOOL, LOOP_TOOL, TASK_TOOL
from twiceshy.projections.history import MOMENTS, Moment
from twiceshy.projections.tables import SEP
from twiceshy.projections.views import Views
from twiceshy.schemas.times import order

# These appear only when something goes wrong, so their users would be just the sessions that failed.
_NEVER_CALLED = frozenset({ASSUMPTION_TOOL, LOOP_TOOL, TASK_TOOL, "self_report"})


class Occurrence(NamedTuple):
    at: int
    order: tuple[int, int]
    moment: Moment


def occurrences(views: Views, names: Collection[str]) -> dict[str, list[Occurrence]]:
    """Each pattern's occurrences since the last reset, oldest first."""
    scans = [(name, index) for name in names for index in (history.TIMELINE, history.PATTERN_TIMELINE)]
    found = views.scan_many((index, f"{name}{SEP}{views.head.era}{SEP}", 0) for name, index in scans) if scans else []
    positions: dict[str, dict[str, None]] = {name: {} for name in names}
    for (name, _), timeline in zip(scans, found, strict=True):
        for entry in timeline.entries:
            _, kind, position = entry.split(SEP, 2)
            if kind in history.OCCURRENCES:
                positions[name][position] = None
    moments = views.get_many(MOMENTS, (position for own in positions.values() for position in own))
    return {
        name: sorted(
            Occurrence(moment.at, order(position), moment)
            for position in own
            # A signature's timeline also holds the occurrences that named a pattern of their own.
            if (moment := moments.get(position)) and (moment.pattern or moment.signature) == name
        )
        for name, own in positions.items()
    }


class Users:
    """The sessions that used any of some tools, ordered so that a count for one pattern needs no pass over them."""

    def __init__(self, usage: Iterable[tuple[str, Usage]]) -> None:
        self.spans: dict[str, Usage] = {}
        for session, span in usage:
            known = self.spans.get(session, span)
            self.spans[session] = Usage(min(known.first_at, span.first_at), max(known.last_at, span.last_at))
        self._by_start = sorted(self.spans, key=lambda session: self.spans[session].first_at)
        self._starts = [self.spans[session].first_at for session in self._by_start]
        self._ends = sorted(span.last_at for span in self.spans.values())

    def count_started_by(self, at: int) -> int:
        return bisect_right(self._starts, at)

    def count_ended_before(self, at: int) -> int:
        return bisect_left(self._ends, at)

    def count_active_after(self, at: int) -> int:
        return len(self._ends) - bisect_right(self._ends, at)

    def started_after(self, at: int) -> list[str]:
        return self._by_start[self.count_started_by(at) :]


def users_of(views: Views, toolsets: Iterable[frozenset[str]]) -> dict[frozenset[str], Users]:
    """The users of each set of tools, reading each tool's sessions once."""
    prefixes = {
        tools: [""] if tools & _NEVER_CALLED else [tool + SEP for tool in sorted(tools)] for tools in set(toolsets)
    }
    distinct = sorted({prefix for own in prefixes.values() for prefix in own})
    found = views.scan_many((USERS_OF_TOOL, prefix, 0) for prefix in distinct) if distinct else []
    keys = {prefix: [prefix + entry for entry in users.entries] for prefix, users in zip(distinct, found, strict=True)}
    usage = views.get_many(USAGE, (key for own in keys.values() for key in own))
    return {
        tools: Users((key.partition(SEP)[2], usage[key]) for prefix in own for key in keys[prefix] if key in usage)
        for tools, own in prefixes.items()
    }
