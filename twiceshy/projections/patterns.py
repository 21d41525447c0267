"""Patterns, their promotion to rules, and what people do to those rules."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import chain
from zlib import crc32

from msgspec.structs import replace

from twiceshy.projections import history, terms
from twiceshy.projections.facts import Fact
from twiceshy.projections.notices import announce
from twiceshy.projections.tables import SEP, Doc, Index, Table
from twiceshy.projections.views import Views
from twiceshy.schemas.errors import InvalidInput
from twiceshy.schemas.events import RuleChanged
from twiceshy.schemas.limits import MAX_NAME_CHARS
from twiceshy.schemas.text import one_line
from twiceshy.schemas.times import DAY, arrival

PRIORITY = 93
CATEGORY = "boundary"

_RULE_BONUS = 4
_MAX_TEXT = 1000
_MAX_TIMES = 32
_MAX_CANDIDATES = 3
_MAX_GATES = 200

_SCORES = (
    (20, re.compile(r"\b(?:before|verify|check|confirm|ensure|validate|run|query|read|test|log|write)\b", re.I)),
    (15, re.compile(r"\b(?:never|always|must|should|do\s+not|instead|first)\b", re.I)),
    (10, re.compile(r"\n|[.,;] +\S")),
    # One letter on each side of a dot, and then another dot, is an abbreviation such as "e.g.".
    (15, re.compile(r"(?!\b\w\.\w\.)\w\.(?:[a-z][a-z0-9]{0,9}|[A-Z][A-Z0-9]{0,3})\b|[a-z][0-9]*_[a-z0-9]")),
)


class Rule(Doc, frozen=True):
    """`seen` and `days` are as they stood at promotion. `text` is None while a refuted text awaits a better one."""

    text: str | None
    at: int
    position: str
    seen: int
    days: int
    by_person: bool = False
    retired: bool = False


class Candidate(Doc, frozen=True):
    """A prevention text, and the earliest date at which it was offered."""

    text: str
    score: int
    at: int


class Pattern(Doc, frozen=True):
    tool: str
    # Of its first occurrence. A pattern that no event named has this for its name.
    signature: str
    before: int = 0
    after: int = 0
    # Until promotion, times of occurrence in order: the earliest, the latest, and any that are not spilled yet.
    times: tuple[int, ...] = ()
    spills: int = 0
    # Best first. The others stand by in case it is refuted.
    candidates: tuple[Candidate, ...] = ()
    rule: Rule | None = None
    # The date of its latest imported occurrence. Up to then there is no record of what was shown.
    imported_until: int | None = None
    half_lives: float = 0.0

    @property
    def advice(self) -> str | None:
        return self.rule.text if self.rule and not self.rule.retired else None

    @property
    def imported(self) -> bool:
        return self.imported_until is not None

    def has_rule_text(self, text: str) -> bool:
        return self.rule is not None and self.rule.text == _as_rule(text)

    @property
    def advice_id(self) -> str:
        return f"{crc32((self.advice or '').encode()):x}"

    @property
    def rank(self) -> int:
        return terms.rank(self.before + self.after, self.half_lives, _RULE_BONUS)


class Gate(Doc, frozen=True):
    """A blocking rule. With no `match`, it stops the calls that made the pattern's mistakes."""

    pattern: str
    tool: str | None
    match: str | None


PATTERNS = Table("pattern", Pattern, resets=True)
# Read only when an event that arrives late promotes a pattern, and must be placed among its occurrences.
SPILLED_TIMES = Table("spilled-times", tuple[int, ...], resets=True)
GATES = Table("gates", tuple[Gate, ...], resets=True)
PROMOTED = Index("promoted", resets=True)


@PATTERNS.index(PROMOTED, basis=lambda pattern: pattern.rule is None)
def _promoted(name: str, pattern: Pattern) -> tuple[str, ...]:
    return (name,) if pattern.rule else ()


@PATTERNS.index(terms.RANKED, basis=lambda pattern: pattern.rule and pattern.advice and pattern.rank)
def _ranked(name: str, pattern: Pattern) -> tuple[str, ...]:
    return (terms.ranked_entry("r" + name, pattern.rank),) if pattern.advice else ()


def _term_basis(pattern: Pattern) -> tuple[str, int] | None:
    if pattern.rule is None or pattern.advice is None:
        return None
    return pattern.advice, terms.tier(pattern.before + pattern.after, pattern.half_lives, _RULE_BONUS)


@PATTERNS.index(terms.BY_TERM, basis=_term_basis)
def _by_term(name: str, pattern: Pattern) -> list[str]:
    basis = _term_basis(pattern)
    return terms.term_entries("r" + name, " ".join(terms.terms(f"{name} {basis[0]}", 32)), basis[1]) if basis else []


def quality(text: str) -> int:
    """From 0 to 100: how much a prevention text says that an agent could act on."""
    text = text.strip()
    length = min(40, max(0, len(text) - 20) // 4)
    return length + sum(points for points, cue in _SCORES if cue.search(text))


def rule_line(name: str, rule: Rule) -> str:
    name = one_line(name, MAX_NAME_CHARS)
    if rule.by_person:
        return f"[RULE:{name}] {rule.text}"
    return f"[AUTO:{name}] RECURRING MISTAKE ({rule.seen}x over {rule.days}d): {rule.text}"


def count(views: Views, fact: Fact, name: str, tool: str, signature: str, prevention: str | None) -> None:
    pattern = views.get(PATTERNS, name) or Pattern(tool, signature)
    if fact.event.imported and (pattern.imported_until is None or fact.at > pattern.imported_until):
        pattern = replace(pattern, imported_until=fact.at)
    half_lives = max(pattern.half_lives, views.head.half_lives(min(fact.at, arrival(fact.position))))
    if pattern.rule is None:
        times = sorted((*pattern.times, fact.at))
        spills = pattern.spills
        if len(times) > _MAX_TIMES:
            views.add(SPILLED_TIMES, f"{name}{SEP}{spills}", tuple(times[1:-1]))
            times, spills = [times[0], times[-1]], spills + 1
        pattern = replace(pattern, before=pattern.before + 1, times=tuple(times), spills=spills, half_lives=half_lives)
    elif fact.at < pattern.rule.at:
        pattern = replace(pattern, before=pattern.before + 1)
    else:
        pattern = replace(pattern, after=pattern.after + 1, half_lives=half_lives)
    views.put(PATTERNS, name, _considering(views, fact, name, pattern, prevention))


def offer(views: Views, fact: Fact, name: str, prevention: str) -> None:
    if pattern := views.get(PATTERNS, name):
        views.put(PATTERNS, name, _considering(views, fact, name, pattern, prevention))


def retract(views: Views, name: str, text: str) -> None:
    """A refuted fix must not live on as a rule. The promotion stands, and the next good text takes its place."""
    pattern = views.get(PATTERNS, name)
    if pattern is None:
        return
    text = _as_rule(text)
    pattern = replace(pattern, candidates=tuple(other for other in pattern.candidates if other.text != text))
    if pattern.rule and pattern.rule.text == text and not pattern.rule.by_person:
        good = _good_enough(views, pattern)
        pattern = replace(pattern, rule=replace(pattern.rule, text=good[0].text if good else None))
        # A person agreed to block calls with that text, not with whichever comes next.
        if views.get(GATES, ""):
            views.put(GATES, "", _other_gates(views, name) or None)
    views.put(PATTERNS, name, pattern)


def change(views: Views, fact: Fact, name: str, event: RuleChanged) -> None:
    pattern = views.get(PATTERNS, name)
    if pattern is None:
        raise InvalidInput(f"no pattern is named {name!r}")
    rule = pattern.rule
    if event.text and event.action in ("replace", "block"):
        pattern = pattern if rule else _promote(pattern, fact, None, fact.at, _times(views, name, pattern, fact.at))
        assert pattern.rule is not None
        rule = replace(pattern.rule, text=_as_rule(event.text), by_person=True, retired=False)
    elif event.action == "replace":
        raise InvalidInput("replacing a rule needs the new text")
    elif rule is None or (event.action == "block" and pattern.advice is None):
        raise InvalidInput(f"the pattern {name!r} has no rule in force; give it a text of your own")
    elif event.action == "retire":
        rule = replace(rule, retired=True)
    views.put(PATTERNS, name, replace(pattern, rule=rule))
    if event.action != "replace":
        gates = _other_gates(views, name)
        if event.action == "block":
            if len(gates) >= _MAX_GATES:
                raise InvalidInput(f"a namespace can have {_MAX_GATES} blocking rules; unblock one first")
            gates += (Gate(name, event.tool or None, event.match or None),)
        views.put(GATES, "", gates or None)
    _record(views, fact, name, pattern, "rule", f"{event.action}: {event.text}" if event.text else event.action)


def _considering(views: Views, fact: Fact, name: str, pattern: Pattern, prevention: str | None) -> Pattern:
    if prevention and (text := _as_rule(prevention)):
        pattern = _with_candidate(pattern, Candidate(text, quality(prevention[:_MAX_TEXT]), fact.at))
    if not pattern.candidates or (pattern.rule and pattern.rule.text) or not (good := _good_enough(views, pattern)):
        return pattern
    if pattern.rule:
        return replace(pattern, rule=replace(pattern.rule, text=good[0].text))
    if pattern.before < views.policy.promote_at:
        return pattern
    # Whatever order the events came in, a rule dates from when there were both a text and enough occurrences.
    at = max(fact.at, min(candidate.at for candidate in good))
    times = _times(views, name, pattern, at)
    if at < times[-1]:
        at = max(at, times[views.policy.promote_at - 1])
    pattern = _promote(pattern, fact, good[0].text, at, times)
    assert pattern.rule is not None
    _record(views, fact, name, pattern, "promoted", good[0].text)
    announce(views, fact, "promotion", name, rule_line(name, pattern.rule))
    return pattern


def _with_candidate(pattern: Pattern, new: Candidate) -> Pattern:
    known = {candidate.text: candidate for candidate in pattern.candidates}
    if new.text in known and known[new.text].at <= new.at:
        return pattern
    # The sort is stable, so of equal texts the one that came first stays ahead.
    best = sorted((known | {new.text: new}).values(), key=lambda candidate: -candidate.score)
    return replace(pattern, candidates=tuple(best[:_MAX_CANDIDATES]))


def _good_enough(views: Views, pattern: Pattern) -> list[Candidate]:
    return [candidate for candidate in pattern.candidates if candidate.score >= views.policy.promote_score]


def _times(views: Views, name: str, pattern: Pattern, at: int) -> Sequence[int]:
    """Every time of occurrence if some are later than `at`; else those at hand, which have the first and last."""
    if at >= pattern.times[-1]:
        return pattern.times
    spilled = views.get_many(SPILLED_TIMES, (f"{name}{SEP}{number}" for number in range(pattern.spills)))
    return sorted(chain(pattern.times, *spilled.values()))


def _promote(pattern: Pattern, fact: Fact, text: str | None, at: int, times: Sequence[int]) -> Pattern:
    earlier = bisect_right(times, at)
    later = len(times) - earlier
    days = max(1, round((times[max(0, earlier - 1)] - times[0]) / DAY))
    rule = Rule(text, at, fact.position, pattern.before - later, days)
    return replace(pattern, rule=rule, before=rule.seen, after=later, times=())


def _other_gates(views: Views, name: str) -> tuple[Gate, ...]:
    return tuple(gate for gate in views.get(GATES, "") or () if gate.pattern != name)


def _as_rule(text: str) -> str:
    return one_line(text.strip(), _MAX_TEXT)


def _record(views: Views, fact: Fact, name: str, pattern: Pattern, kind: history.Kind, note: str) -> None:
    history.record(views, fact, pattern.signature, kind, note, None if name == pattern.signature else name)
