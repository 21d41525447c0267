"""What the evidence is made from: each pattern's occurrences, and the sessions that could have made them."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from twiceshy.engine.grouping import ASSUMPTION_TOOL, LOOP_TOOL, TASK_TOOL
from twiceshy.engine.views import Views
from twiceshy.fingerprint.tools import family
from twiceshy.projections import history
from twiceshy.projections.activity import USAGE, Usage
from twiceshy.projections.history import MOMENTS, Moment, MomentKey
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
    found = views.rows_many((index, (name, views.head.era), 0) for name, index in scans)
    positions: dict[str, dict[MomentKey, None]] = {name: {} for name in names}
    for (name, _), timeline in zip(scans, found, strict=True):
        positions[name] |= dict.fromkeys(row.key for row in timeline.rows if row.kind in history.OCCURRENCES)
    moments = views.get_many(MOMENTS, (key for own in positions.values() for key in own))
    return {
        name: sorted(
            Occurrence(moment.at, order(key.position), moment)
            for key in own
            # A signature's timeline also holds the occurrences that named a pattern of their own.
            if (moment := moments.get(key)) and name in (moment.pattern or moment.signature, *moment.obstacles)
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
    """The users of each set of tools, reading the sessions once."""
    distinct = set(toolsets)
    by_tool: defaultdict[str, list[tuple[str, Usage]]] = defaultdict(list)
    for session, used in views.items(USAGE).items() if distinct else ():
        for tool, usage in used.items():
            by_tool[tool].append((session, usage))
    families = {tools: sorted(by_tool if tools & _NEVER_CALLED else map(family, tools)) for tools in distinct}
    return {tools: Users(user for tool in own for user in by_tool.get(tool, ())) for tools, own in families.items()}
