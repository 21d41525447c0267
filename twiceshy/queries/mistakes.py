"""Listing, finding and showing mistakes."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from twiceshy.projections.history import ALIASES, MEMBERS, MOMENTS, OCCURRENCES, SIGNATURES, TIMELINE, Kind
from twiceshy.projections.mistakes import BY_COUNT, MISTAKES, SAMPLES, Mark, Mistake, State
from twiceshy.projections.tables import SEP, from_sortable
from twiceshy.projections.terms import BY_TERM, terms
from twiceshy.projections.views import Views
from twiceshy.schemas.errors import NotFound
from twiceshy.schemas.policy import Policy
from twiceshy.schemas.text import one_line
from twiceshy.schemas.times import order, to_datetime

FixKind = Literal["stated", "learned", "candidate"]
Sort = Literal["count", "last_seen", "first_seen"]

OPEN: tuple[State, ...] = ("open", "regressed")
ALL: tuple[State, ...] = ("open", "regressed", "resolved")
_SORT_FIELDS = {"count": 0, "last_seen": 1, "first_seen": 3}


class MistakeView(Struct, frozen=True):
    """`fix` is the stated fix, else the learned one. `fix_status` says why a stated fix did not hold."""

    signature: str
    tool: str
    error: str
    count: int
    drift_count: int
    session_count: int
    sessions: list[str]
    repeating: bool
    resolved: bool
    regressed: bool
    fix: str | None
    fix_kind: FixKind | None
    fix_status: Mark | None
    source: str
    first_seen: datetime
    last_seen: datetime
    tags: list[str]
    drift: str | None
    patterns: list[str]


class Page(Struct, frozen=True):
    total: int
    mistakes: list[MistakeView]


class MomentView(Struct, frozen=True):
    position: str
    at: datetime
    kind: Kind
    session: str | None
    note: str | None


class MistakeDetail(MistakeView, frozen=True):
    """`history` is oldest first and holds the latest of `moments` in all. `members` now stand for this signature."""

    sample: str
    sample_args: Any
    members: list[str]
    moments: int
    history: list[MomentView]


class Target(NamedTuple):
    """What a caller's text names: `named` may be a member of the mistake `signature`. `anchor` is a failure of it."""

    named: str
    signature: str
    anchor: str | None


def fix_kind(mistake: Mistake) -> FixKind | None:
    if mistake.fix or not mistake.learned:
        return "stated" if mistake.fix else None
    return "learned" if mistake.learned.confirmed else "candidate"


def tags(mistake: Mistake, policy: Policy) -> list[str]:
    found = ["REPEATING"] if mistake.count >= policy.repeating_at else []
    return found + ["REGRESSED"] * (mistake.state == "regressed") + ["ENV_DRIFT"] * bool(mistake.drift)


def view(signature: str, mistake: Mistake, policy: Policy) -> MistakeView:
    return MistakeView(
        signature=signature,
        tool=mistake.tool,
        error=mistake.error,
        count=mistake.count,
        drift_count=mistake.drift_count,
        session_count=mistake.session_count,
        sessions=[session for session, _ in mistake.sessions],
        repeating=mistake.count >= policy.repeating_at,
        resolved=mistake.state == "resolved",
        regressed=mistake.state == "regressed",
        fix=mistake.fix_text,
        fix_kind=fix_kind(mistake),
        fix_status=mistake.fix.mark if mistake.fix else None,
        source=mistake.source,
        first_seen=to_datetime(mistake.first_at),
        last_seen=to_datetime(mistake.last_at),
        tags=tags(mistake, policy),
        drift=mistake.drift,
        patterns=list(mistake.patterns),
    )


def page(
    views: Views,
    states: Sequence[State] = OPEN,
    *,
    limit: int = 20,
    offset: int = 0,
    sort: Sort = "count",
    search: str = "",
    min_count: int = 0,
) -> Page:
    """Largest first. Only the plain order by count reads just its page; the others read the whole index."""
    narrowed = bool(search.strip() or min_count)
    needed = offset + limit if limit and sort == "count" and not narrowed else 0
    found = views.scan_many([(BY_COUNT, state + SEP, needed) for state in states], reverse=True)
    rows = [entry.split(SEP) for result in found for entry in result.entries]
    if search.strip():
        matching = _matching(views, search)
        rows = [row for row in rows if row[2] in matching]
    if min_count:
        rows = [row for row in rows if from_sortable(row[0]) >= min_count]
    rows.sort(reverse=True)
    if sort != "count":
        rows.sort(key=lambda row: row[_SORT_FIELDS[sort]], reverse=True)
    mistakes = views.get_many(MISTAKES, [row[2] for row in rows[offset:][: limit or None]])
    total = len(rows) if narrowed else sum(result.total for result in found)
    return Page(total, [view(signature, mistake, views.policy) for signature, mistake in mistakes.items()])


def totals(views: Views) -> dict[State, int]:
    found = views.scan_many([(BY_COUNT, state + SEP, 1) for state in ALL])
    return {state: result.total for state, result in zip(ALL, found, strict=True)}


def find(views: Views, text: str) -> Target:
    """The mistake that a signature, a former signature or a prefix of either stands for."""
    wanted = text.strip().strip("[]").removeprefix("sig=").lower()
    names = [wanted]
    if len(wanted) < 12 and wanted.isalnum():
        names = [wanted + rest.partition(SEP)[0] for rest in views.scan(SIGNATURES, wanted, limit=200).entries]
    views.preload((table, name) for name in names for table in (MISTAKES, ALIASES))
    targets: dict[str, Target] = {}
    for name in names:
        if mistake := views.get(MISTAKES, name):
            targets[name] = Target(name, name, mistake.anchor)
        elif (alias := views.get(ALIASES, name)) and views.get(MISTAKES, alias.signature):
            targets.setdefault(alias.signature, Target(name, alias.signature, alias.anchor))
    if len(targets) > 1:
        raise NotFound(f"{wanted!r} is ambiguous: it fits {', '.join(list(targets)[:5])}. Give more of the signature.")
    if not targets:
        raise NotFound(f"No mistake has the signature {one_line(text, 60)!r}. `twiceshy list --all` shows them all.")
    return targets.popitem()[1]


def detail(views: Views, text: str, limit: int = 100) -> MistakeDetail:
    signature = find(views, text).signature
    mistake, sample = views.get(MISTAKES, signature), views.get(SAMPLES, signature)
    assert mistake is not None
    timeline = views.scan(TIMELINE, _timeline(views, signature), limit=limit, reverse=True)
    moments = views.get_many(MOMENTS, [entry.split(SEP, 2)[2] for entry in timeline.entries])
    history = [
        MomentView(key.partition("/")[0], to_datetime(moment.at), moment.kind, moment.session, moment.note)
        for key, moment in moments.items()
    ]
    summary = view(signature, mistake, views.policy)
    return MistakeDetail(
        **{name: getattr(summary, name) for name in summary.__struct_fields__},
        sample=sample.error if sample else "",
        sample_args=sample.args if sample else None,
        members=views.scan(MEMBERS, signature + SEP, limit=200).entries,
        moments=timeline.total,
        history=sorted(history, key=lambda moment: (moment.at, order(moment.position))),
    )


def occurrence_times(views: Views, signatures: Sequence[str], limit: int = 500) -> list[list[int]]:
    """For each signature, the times of its latest occurrences, newest first."""
    found = views.scan_many([(TIMELINE, _timeline(views, signature), limit) for signature in signatures], reverse=True)
    split = ([entry.split(SEP) for entry in result.entries] for result in found)
    return [[from_sortable(parts[0]) for parts in entries if parts[1] in OCCURRENCES] for entries in split]


def _timeline(views: Views, signature: str) -> str:
    return f"{signature}{SEP}{views.head.era}{SEP}"


def _matching(views: Views, search: str) -> set[str]:
    """Mistakes that have a word starting with each word of the search, or whose signature starts with it."""
    found = views.scan_many([(BY_TERM, word, 0) for word in terms(search, 8)])
    by_word = [{entry.partition(SEP)[2][4:] for entry in result.entries} for result in found]
    prefix = search.strip().lower()
    named = views.scan(SIGNATURES, prefix, limit=200).entries if len(prefix) >= 4 and prefix.isalnum() else []
    return (set.intersection(*by_word) if by_word else set()) | {(prefix + rest).partition(SEP)[0] for rest in named}
