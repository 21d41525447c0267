"""The read model: one document for each signature."""

from typing import Any, Literal
from zlib import crc32

from msgspec.structs import replace

from twiceshy.projections import terms
from twiceshy.projections.facts import Fact
from twiceshy.projections.grouping import Grouping, Sighting
from twiceshy.projections.history import ALIASES, MOMENTS, SIGNATURES
from twiceshy.projections.tables import SEP, Doc, Index, Table, sortable
from twiceshy.projections.views import Views
from twiceshy.schemas.clipping import clip
from twiceshy.schemas.events import Correction, Failure, Refutation
from twiceshy.schemas.text import args_text, one_line
from twiceshy.schemas.times import arrival

Mark = Literal["insufficient", "not seen"]
State = Literal["open", "regressed", "resolved"]

RECENT_SESSIONS = 10
_MAX_PATTERNS = 8
_SAMPLE_BYTES = 4000


class Fix(Doc, frozen=True):
    """A stated fix. `mark` says why the mistake came back after it."""

    text: str
    at: int
    position: str
    session: str | None = None
    mark: Mark | None = None
    pair: str | None = None


class LearnedFix(Doc, frozen=True):
    """The best fix that was observed rather than stated."""

    text: str
    confirmed: bool


class Mistake(Doc, frozen=True):
    tool: str
    error: str
    source: str
    first_at: int
    last_at: int
    anchor: str | None = None
    count: int = 0
    drift_count: int = 0
    session_count: int = 0
    # The latest sessions, each with the time of its last occurrence, oldest first.
    sessions: tuple[tuple[str, int], ...] = ()
    last_anonymous_at: int | None = None
    state: State = "open"
    fix: Fix | None = None
    earlier_fixes: tuple[Fix, ...] = ()
    learned: LearnedFix | None = None
    instead: str | None = None
    drift: str | None = None
    patterns: tuple[str, ...] = ()
    # The refutation of a fix is on record, but telling agents of it would only repeat the bad advice.
    quiet: bool = False
    sample_id: int = 0
    half_lives: float = 0.0
    words: str = ""

    @property
    def fix_text(self) -> str | None:
        return self.fix.text if self.fix else self.learned.text if self.learned else None

    @property
    def fix_id(self) -> str | None:
        """Changes whenever sessions have a different fix to be told."""
        return self.fix.position if self.fix else f"{crc32(self.learned.text.encode()):x}" if self.learned else None

    def fix_at(self, at: int) -> Fix | None:
        """The stated fix that was the latest at that time."""
        fixes = (self.fix, *reversed(self.earlier_fixes))
        return max((fix for fix in fixes if fix and fix.at <= at), key=lambda fix: fix.at, default=None)

    @property
    def bonus(self) -> int:
        return 3 if self.state == "regressed" else 1 if self.fix or (self.learned and self.learned.confirmed) else 0

    @property
    def rank(self) -> int:
        return terms.rank(self.count, self.half_lives, self.bonus)


class Sample(Doc, frozen=True):
    """A recent occurrence, kept apart because it is large and agents' queries never need it."""

    error: str
    args: Any
    prompt: str | None
    position: str


class Encounter(Doc, frozen=True):
    """How often one session made one mistake, and its own latest call, for the pair if that session resolves it."""

    times: int
    position: str
    args: Any
    prompt: str | None


MISTAKES = Table("mistake", Mistake, resets=True)
SAMPLES = Table("sample", Sample, resets=True)
ENCOUNTERS = Table("met", Encounter, resets=True)

# Entries: state, count, last time, signature, first time.
BY_COUNT = Index("count", resets=True)
# Entries: state, first time, signature.
BY_FIRST = Index("first", resets=True)


def count_row(signature: str, mistake: Mistake) -> str:
    count, last, first = sortable(mistake.count), sortable(mistake.last_at), sortable(mistake.first_at)
    return f"{count}{SEP}{last}{SEP}{signature}{SEP}{first}"


@MISTAKES.index(BY_COUNT)
def _by_count(signature: str, mistake: Mistake) -> tuple[str]:
    return (f"{mistake.state}{SEP}{count_row(signature, mistake)}",)


@MISTAKES.index(BY_FIRST, basis=lambda mistake: (mistake.state, mistake.first_at))
def _by_first(signature: str, mistake: Mistake) -> tuple[str]:
    return (f"{mistake.state}{SEP}{sortable(mistake.first_at)}{SEP}{signature}",)


@MISTAKES.index(SIGNATURES, basis=lambda mistake: mistake.anchor)
def _anchor(signature: str, mistake: Mistake) -> tuple[str, ...]:
    return (f"{signature}{SEP}{mistake.anchor}",) if mistake.anchor else ()


@MISTAKES.index(terms.RANKED)
def _ranked(signature: str, mistake: Mistake) -> tuple[str, ...]:
    return () if mistake.quiet else (terms.ranked_entry("m" + signature, mistake.rank),)


def _term_basis(mistake: Mistake) -> tuple[str, int]:
    return "" if mistake.quiet else mistake.words, terms.tier(mistake.count, mistake.half_lives, mistake.bonus)


@MISTAKES.index(terms.BY_TERM, basis=_term_basis)
def _by_term(signature: str, mistake: Mistake) -> list[str]:
    return terms.term_entries("m" + signature, *_term_basis(mistake))


def encounter_key(session: str, signature: str) -> str:
    return f"{session}{SEP}{signature}"


def with_words(mistake: Mistake, text: str, limit: int) -> Mistake:
    """Let requests find the mistake by up to `limit` more words."""
    words = dict.fromkeys((*mistake.words.split()[:48], *terms.terms(text[:1000], limit)))
    return replace(mistake, words=" ".join(words))


def locate(views: Views, grouping: Grouping, signature: str, anchor: str | None) -> str | None:
    """The mistake that an event means by this signature, under today's grouping."""
    position = anchor or grouping.anchors.get(signature)
    moment = views.get(MOMENTS, position) if position else None
    if moment:
        return moment.signature if views.get(MISTAKES, moment.signature) else None
    if views.get(MISTAKES, signature):
        return signature
    alias = views.get(ALIASES, signature)
    return alias.signature if alias and views.get(MISTAKES, alias.signature) else None


def count(views: Views, fact: Fact, seen: Sighting, prompt: str | None, drift: str | None) -> Mistake:
    """The mistake with one more occurrence. The caller stores it, once the regression rules have had their say."""
    event, at, session = fact.event, fact.at, fact.session
    args = event.args if isinstance(event, Failure) else None
    call = args_text(args)
    mistake = views.get(MISTAKES, seen.signature) or _first(seen, at, call, prompt)
    if mistake.anchor is None and seen.own == seen.signature:
        mistake = replace(mistake, anchor=fact.position, tool=seen.tool, error=seen.text)
    if isinstance(event, Refutation):
        mistake = _with_advice(mistake, event.truth, None)
    elif isinstance(event, Failure | Correction) and (event.should_have or event.pattern):
        mistake = _with_advice(mistake, event.should_have, event.pattern)

    sample_id = crc32(f"{call}{SEP}{prompt}".encode()) + 1
    if sample_id != mistake.sample_id and at >= mistake.last_at:
        views.put(SAMPLES, seen.signature, Sample(clip(seen.raw, _SAMPLE_BYTES), args, prompt, fact.position))
    else:
        sample_id = mistake.sample_id
    # A clock that runs ahead must not pin its mistakes to the top of every prompt.
    half_lives = views.head.half_lives(min(at, arrival(fact.position)))
    if drift:
        return replace(
            mistake,
            drift_count=mistake.drift_count + 1,
            drift=drift,
            sample_id=sample_id,
            last_at=mistake.last_at if mistake.count else max(at, mistake.last_at),
            half_lives=max(half_lives, mistake.half_lives),
        )

    sessions, session_count, anonymous_at = mistake.sessions, mistake.session_count, mistake.last_anonymous_at
    if session:
        key = encounter_key(session, seen.signature)
        times = met.times if (met := views.get(ENCOUNTERS, key)) else 0
        views.put(ENCOUNTERS, key, Encounter(times + 1, fact.position, args, getattr(event, "prompt", None)))
        sessions, session_count = _with_session(sessions, session, at), session_count + (not times)
    elif anonymous_at is None or at > anonymous_at:
        anonymous_at = at
    return replace(
        mistake,
        count=mistake.count + 1,
        first_at=min(at, mistake.first_at),
        last_at=max(at, mistake.last_at) if mistake.count else at,
        sessions=sessions,
        session_count=session_count,
        last_anonymous_at=anonymous_at,
        drift=None,
        sample_id=sample_id,
        half_lives=max(half_lives, mistake.half_lives),
    )


def _first(seen: Sighting, at: int, call: str, prompt: str | None) -> Mistake:
    words = terms.terms(f"{seen.tool} {seen.text}", 20)
    if call or prompt:
        words = tuple(dict.fromkeys(words + terms.terms(call[:200], 8) + terms.terms((prompt or "")[:200], 8)))
    return Mistake(seen.tool, seen.text, seen.source, at, at, words=" ".join(words))


def _with_advice(mistake: Mistake, instead: str | None, pattern: str | None) -> Mistake:
    if instead and len(instead := one_line(instead, 400)) > len(mistake.instead or ""):
        mistake = with_words(replace(mistake, instead=instead), instead, 12)
    if pattern and pattern not in mistake.patterns and len(mistake.patterns) < _MAX_PATTERNS:
        mistake = with_words(replace(mistake, patterns=(*mistake.patterns, pattern)), pattern, 6)
    return mistake


def _with_session(sessions: tuple[tuple[str, int], ...], session: str, at: int) -> tuple[tuple[str, int], ...]:
    latest = dict(sessions)
    latest[session] = max(at, latest.pop(session, at))
    if sessions and at < sessions[-1][1]:
        return tuple(sorted(latest.items(), key=lambda item: item[1]))[-RECENT_SESSIONS:]
    return tuple(latest.items())[-RECENT_SESSIONS:]
