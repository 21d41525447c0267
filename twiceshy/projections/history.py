"""What happened to each mistake, and how to find a mistake from any name it ever had. A reset leaves all of it."""

from typing import Literal

from twiceshy.projections.facts import Fact
from twiceshy.projections.grouping import Sighting
from twiceshy.projections.tables import SEP, Doc, Index, Table, sortable
from twiceshy.projections.views import Views
from twiceshy.schemas.events import FormerSignatures
from twiceshy.schemas.text import one_line

Kind = Literal["failure", "regression", "drift", "fix", "refuted", "recovered", "learned", "promoted", "rule"]


class Moment(Doc, frozen=True):
    """Occurrences are keyed by their position alone, which makes them the target of anchors."""

    signature: str
    kind: Kind
    at: int
    era: int
    session: str | None = None
    note: str | None = None
    pattern: str | None = None


class Alias(Doc, frozen=True):
    """A signature that now stands for another: merged into it, rewritten by a rule, or from an older fingerprint."""

    signature: str
    anchor: str


MOMENTS = Table("moment", Moment)
ALIASES = Table("alias", Alias)

# Entries of both timelines end in: time, kind, the moment's key.
TIMELINE = Index("t")
PATTERN_TIMELINE = Index("pt")
MEMBERS = Index("members")
# A later release reads this from this release's views, so its format never changes: signature, anchor.
SIGNATURES = Index("signatures")

OCCURRENCES = ("failure", "regression")


@MOMENTS.index(TIMELINE)
def _by_signature(key: str, moment: Moment) -> tuple[str]:
    return (f"{moment.signature}{SEP}{moment.era}{SEP}{sortable(moment.at)}{SEP}{moment.kind}{SEP}{key}",)


@MOMENTS.index(PATTERN_TIMELINE)
def _by_pattern(key: str, moment: Moment) -> tuple[str, ...]:
    if moment.pattern is None:
        return ()
    return (f"{moment.pattern}{SEP}{moment.era}{SEP}{sortable(moment.at)}{SEP}{moment.kind}{SEP}{key}",)


@ALIASES.index(MEMBERS)
def _by_target(key: str, alias: Alias) -> tuple[str]:
    return (f"{alias.signature}{SEP}{key}",)


@ALIASES.index(SIGNATURES)
def _alias_anchor(key: str, alias: Alias) -> tuple[str]:
    return (f"{key}{SEP}{alias.anchor}",)


def record_occurrence(views: Views, fact: Fact, seen: Sighting, kind: Kind, note: str | None) -> None:
    pattern = getattr(fact.event, "pattern", None) or None
    moment = Moment(seen.signature, kind, fact.at, views.head.era, fact.session, note, pattern)
    views.add(MOMENTS, fact.position, moment)
    if seen.base != seen.signature:
        for name in dict.fromkeys((seen.base, seen.own)):
            if name != seen.signature and views.get(ALIASES, name) is None:
                views.put(ALIASES, name, Alias(seen.signature, fact.position))


def record(views: Views, fact: Fact, signature: str, kind: Kind, note: str, pattern: str | None = None) -> None:
    """Add something other than an occurrence to a mistake's timeline, or to a named pattern's."""
    moment = Moment(signature, kind, fact.at, views.head.era, fact.session, one_line(note, 2000), pattern)
    views.put(MOMENTS, f"{fact.position}/{kind}/{pattern or signature}", moment)


def keep_former_signatures(views: Views, event: FormerSignatures) -> None:
    moments = views.get_many(MOMENTS, event.anchors.values())
    known = views.get_many(ALIASES, event.anchors)
    for former, anchor in event.anchors.items():
        if anchor in moments and moments[anchor].signature != former and former not in known:
            views.put(ALIASES, former, Alias(moments[anchor].signature, anchor))
