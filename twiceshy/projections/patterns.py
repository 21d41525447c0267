"""Patterns, their promotion to rules, and what people do to those rules."""

import re
from bisect import bisect_right
from zlib import crc32

from msgspec.structs import replace

from twiceshy.projections import history, terms
from twiceshy.projections.facts import Fact
from twiceshy.projections.notices import announce
from twiceshy.projections.tables import Doc, Index, Table
from twiceshy.projections.views import Views
from twiceshy.schemas.errors import InvalidInput
from twiceshy.schemas.events import RuleChanged
from twiceshy.schemas.text import one_line
from twiceshy.schemas.times import DAY, arrival

PRIORITY = 93
CATEGORY = "boundary"

_RULE_BONUS = 4
_MAX_TEXT = 1000
_MAX_TIMES = 64
_MAX_GATES = 200

_SCORES = (
    (20, re.compile(r"\b(?:before|verify|check|confirm|ensure|validate|run|query|read|test|log|write)\b", re.I)),
    (15, re.compile(r"\b(?:never|always|must|should|do\s+not|instead|first)\b", re.I)),
    (10, re.compile(r"\n|[.,;] +\S")),
    (15, re.compile(r"\w\w\.[A-Za-z][A-Za-z0-9]{0,5}\b|[a-z0-9]_[a-z0-9]")),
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


class Pattern(Doc, frozen=True):
    tool: str
    # Of its first occurrence. A pattern that no event named has this for its name.
    signature: str
    before: int = 0
    after: int = 0
    # Until promotion, the earliest and latest times of occurrence, since events may come out of order.
    times: tuple[int, ...] = ()
    best_text: str | None = None
    best_score: int = 0
    best_at: int = 0
    rule: Rule | None = None
    # The date of its latest imported occurrence. Up to then there is no record of what was shown.
    imported_until: int | None = None
    half_lives: float = 0.0

    @property
    def advice(self) -> str | None:
        return self.rule.text if self.rule and not self.rule.retired else None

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
        if len(times) > _MAX_TIMES:
            del times[_MAX_TIMES // 4]
        pattern = replace(pattern, before=pattern.before + 1, times=tuple(times), half_lives=half_lives)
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
    if pattern.best_text == text:
        pattern = replace(pattern, best_text=None, best_score=0)
    if pattern.rule and pattern.rule.text == text and not pattern.rule.by_person:
        pattern = replace(pattern, rule=replace(pattern.rule, text=None))
    views.put(PATTERNS, name, pattern)


def change(views: Views, fact: Fact, name: str, event: RuleChanged) -> None:
    pattern = views.get(PATTERNS, name)
    if pattern is None:
        raise InvalidInput(f"no pattern is named {name!r}")
    rule = pattern.rule
    if event.text and event.action in ("replace", "block"):
        pattern = pattern if rule else _promote(pattern, fact, fact.at)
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
        gates = tuple(gate for gate in views.get(GATES, "") or () if gate.pattern != name)
        if event.action == "block":
            if len(gates) >= _MAX_GATES:
                raise InvalidInput(f"a namespace can have {_MAX_GATES} blocking rules; unblock one first")
            gates += (Gate(name, event.tool or None, event.match or None),)
        views.put(GATES, "", gates or None)
    _record(views, fact, name, pattern, "rule", f"{event.action}: {event.text}" if event.text else event.action)


def _considering(views: Views, fact: Fact, name: str, pattern: Pattern, prevention: str | None) -> Pattern:
    if prevention and (score := quality(prevention[:_MAX_TEXT])) > pattern.best_score:
        text = _as_rule(prevention)
        # The earliest text that was good enough dates the promotion.
        good_since = pattern.best_at if pattern.best_score >= views.policy.promote_score else fact.at
        pattern = replace(pattern, best_text=text, best_score=score, best_at=min(good_since, fact.at))
    if pattern.best_text is None:
        return pattern
    policy = views.policy
    if pattern.best_score < policy.promote_score:
        return pattern
    if pattern.rule:
        return pattern if pattern.rule.text else replace(pattern, rule=replace(pattern.rule, text=pattern.best_text))
    if pattern.before < policy.promote_at:
        return pattern
    recurring_since = pattern.times[policy.promote_at - 1] if policy.promote_at <= _MAX_TIMES // 4 else fact.at
    pattern = _promote(pattern, fact, max(recurring_since, pattern.best_at, fact.at))
    assert pattern.rule is not None
    _record(views, fact, name, pattern, "promoted", pattern.best_text or "")
    announce(views, fact, "promotion", name, rule_line(name, pattern.rule))
    return pattern


def _promote(pattern: Pattern, fact: Fact, at: int) -> Pattern:
    later = len(pattern.times) - bisect_right(pattern.times, at)
    before = pattern.before - later
    days = max(1, round((at - pattern.times[0]) / DAY))
    rule = Rule(pattern.best_text, at, fact.position, before, days)
    return replace(pattern, rule=rule, before=before, after=later, times=())


def _as_rule(text: str) -> str:
    return one_line(text.strip(), _MAX_TEXT)


def _record(views: Views, fact: Fact, name: str, pattern: Pattern, kind: history.Kind, note: str) -> None:
    history.record(views, fact, pattern.signature, kind, note, None if name == pattern.signature else name)
