"""Folds a batch of stream entries: decode, drop duplicates, fingerprint, apply."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from twiceshy.fingerprint.signature import VERSION as FINGERPRINT_VERSION
from twiceshy.projections import dead_letters, dispatch
from twiceshy.projections.facts import Fact, dated, read_event, sight
from twiceshy.projections.grouping import Decision, Grouping
from twiceshy.projections.tables import Table
from twiceshy.projections.views import Views, Wanted
from twiceshy.schemas.errors import InvalidInput, StoreError
from twiceshy.schemas.events import Forgotten, Reset
from twiceshy.schemas.storage import Changes, Entry

PROJECTION_VERSION = 1
VERSION = (PROJECTION_VERSION, FINGERPRINT_VERSION)

# The position at which each id was first applied, or `FORGOTTEN`.
IDS = Table("id", str)
FORGOTTEN = "forgotten"


class Regrouped(Exception):
    """The log holds a grouping decision that these views were not built with."""


class Unreadable(Struct, frozen=True):
    position: str
    reason: str


def read(entry: Entry, grouping: Grouping) -> Fact | Unreadable:
    position, raw = entry
    try:
        event = read_event(raw)
        return Fact(position, dated(position, event), event, sight(event, grouping))
    except Exception as error:
        return Unreadable(position, _reason(error))


def wanted(facts: Sequence[Fact | Unreadable]) -> list[Wanted]:
    found: list[Wanted] = []
    for fact in facts:
        if isinstance(fact, Fact):
            found += dispatch.wanted(fact)
            if fact.event.id:
                found.append((IDS, fact.event.id))
    return found


def fold(
    views: Views,
    grouping: Grouping,
    entries: Sequence[Entry],
    facts: Sequence[Fact | Unreadable] | None = None,
    keep: Callable[[Fact], bool] | None = None,
) -> tuple[Changes, int]:
    """Fold as many leading entries as fit in one commit. Gives their changes, and how many they were.

    Facts that `keep` refuses are passed over. If this raises, `views` must be thrown away.
    """
    facts = facts or [read(entry, grouping) for entry in entries]
    facts = facts[: _batch_end(facts, grouping, keep)]
    views.preload(wanted(facts))
    era = views.head.era
    applied = duplicates = dead = 0
    for fact, (position, raw) in zip(facts, entries, strict=False):
        if isinstance(fact, Unreadable):
            reason: str | None = fact.reason
        elif keep and not keep(fact):
            continue
        elif fact.event.id and views.get(IDS, fact.event.id):
            duplicates += 1
            continue
        else:
            reason = _apply(views, grouping, fact)
        if reason is None:
            applied += 1
        else:
            dead += 1
            dead_letters.park(views, position, raw, reason)
    views.head = views.head.advanced(facts[-1].position, applied, duplicates, dead)
    changes = views.take_changes()
    if views.head.era != era:
        views.drop_cache()
    return changes, len(facts)


def decision_id(fact: Fact) -> str:
    return fact.event.id or fact.position


def _batch_end(facts: Sequence[Fact | Unreadable], grouping: Grouping, keep: Callable[[Fact], bool] | None) -> int:
    for place, fact in enumerate(facts):
        if isinstance(fact, Unreadable) or not isinstance(fact.event, _BARRIERS) or (keep and not keep(fact)):
            continue
        if isinstance(fact.event, Reset):
            # It changes the keys of the views, so it is committed alone.
            return place or 1
        if decision_id(fact) not in grouping.decisions:
            if place == 0:
                raise Regrouped
            return place
    return len(facts)


_BARRIERS = Reset | Decision


def _apply(views: Views, grouping: Grouping, fact: Fact) -> str | None:
    """Gives the reason if the event could not be applied, having taken back whatever it wrote."""
    mark = views.mark()
    try:
        dispatch.apply(views, grouping, fact)
    except (StoreError, MemoryError):
        raise
    except Exception as error:
        views.undo(mark)
        return _reason(error)
    if fact.event.id:
        views.put(IDS, fact.event.id, fact.position)
    if isinstance(fact.event, Forgotten):
        for forgotten in filter(None, fact.event.ids):
            views.put(IDS, forgotten, FORGOTTEN)
    return None


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, InvalidInput) else f"a projection raised {type(error).__name__}: {error}"
