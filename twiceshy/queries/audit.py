"""Which events stand behind a mistake, a rule or a pair, and what a session was told."""

from collections import defaultdict
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from twiceshy.projections.batch import IDS
from twiceshy.projections.grouping import Grouping
from twiceshy.projections.history import MOMENTS, PATTERN_TIMELINE, TIMELINE
from twiceshy.projections.preferences import PAIRS
from twiceshy.projections.showings import SHOWINGS, SHOWINGS_BY_SESSION
from twiceshy.projections.tables import SEP
from twiceshy.projections.views import Views
from twiceshy.queries.mistakes import find
from twiceshy.schemas.errors import NotFound
from twiceshy.schemas.events import Merge, Unmerge, Via
from twiceshy.schemas.text import one_line
from twiceshy.schemas.times import order, to_datetime

Subject = Literal["mistake", "pattern", "pair"]


class Trail(NamedTuple):
    """`roles` says what the event at each position was to the subject, in stream order."""

    kind: Subject
    name: str
    roles: dict[str, list[str]]


class Telling(Struct, frozen=True):
    """Fixes by signature and rules by pattern, with their texts as they stood then."""

    position: str
    at: datetime
    via: Via
    fixes: dict[str, str]
    rules: dict[str, str]


def trail(views: Views, grouping: Grouping, name: str) -> Trail:
    """`name` is a pair's id, a pattern, or a signature or the start of one. It reaches back past any reset."""
    kind: Subject
    if pair := views.get(PAIRS, name):
        kind, parts = "pair", [(position, "source") for position in pair.events]
        if pair.status == "withdrawn":
            parts[-1] = pair.events[-1], "withdrawal"
    elif entries := views.scan(PATTERN_TIMELINE, name + SEP).entries:
        kind, parts = "pattern", _parts(entries)
        # A rule's text may be the fix of any mistake in the pattern.
        moments = views.get_many(MOMENTS, (position for position, _ in parts))
        for signature in dict.fromkeys(moment.signature for moment in moments.values()):
            parts += [part for part in _of_mistake(views, signature) if part[1] in ("fix", "refuted")]
    else:
        name = name if views.scan(TIMELINE, name + SEP, limit=1).entries else _signature(views, name)
        kind, parts = "mistake", _of_mistake(views, name) + _merges(views, grouping, name)
    roles: defaultdict[str, list[str]] = defaultdict(list)
    for position, role in sorted(set(parts), key=lambda part: (order(part[0]), part[1])):
        roles[position].append(role)
    return Trail(kind, name, dict(roles))


def told(views: Views, session: str, limit: int = 0) -> list[Telling]:
    """The latest `limit`, oldest first."""
    entries = views.scan(SHOWINGS_BY_SESSION, session + SEP, limit=limit, reverse=True).entries
    showings = views.get_many(SHOWINGS, (entry.rpartition(SEP)[2] for entry in entries))
    found = [Telling(key, to_datetime(one.at), one.via, one.fixes, one.rules) for key, one in showings.items()]
    return sorted(found, key=lambda telling: (telling.at, order(telling.position)))


def _signature(views: Views, name: str) -> str:
    try:
        return find(views, name).signature
    except NotFound as error:
        if "ambiguous" in str(error):
            raise
        raise NotFound(
            f"No mistake, pattern or pair is named {one_line(name, 60)!r}. "
            "`twiceshy list --all`, `twiceshy rules` and `twiceshy preferences` show them."
        ) from None


def _of_mistake(views: Views, signature: str) -> list[tuple[str, str]]:
    return _parts(views.scan(TIMELINE, signature + SEP).entries)


def _parts(entries: list[str]) -> list[tuple[str, str]]:
    return [(key.partition("/")[0], kind) for _, _, kind, key in (entry.split(SEP, 3) for entry in entries)]


def _merges(views: Views, grouping: Grouping, signature: str) -> list[tuple[str, str]]:
    found = []
    for key, decision in grouping.decisions.items():
        if isinstance(decision, Merge | Unmerge):
            named = (decision.signature, decision.into) if isinstance(decision, Merge) else (decision.signature,)
            position = views.get(IDS, key) if decision.id else key
            if position and any(grouping.merged.get(name, name) == signature for name in named):
                found.append((position, "merge" if isinstance(decision, Merge) else "unmerge"))
    return found
