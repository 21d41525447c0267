"""The promotion of patterns to rules, and what people do to those rules."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from twiceshy.engine import Tx
from twiceshy.engine.prepare import Fact
from twiceshy.engine.views import Wanted
from twiceshy.projections import directives
from twiceshy.projections.derived import FixStated, FixWithdrawn, GateSet, LessonRuled, Occurred, RuleSet
from twiceshy.projections.extinction import (
    EXTINCTION,
    GATES,
    MAX_RULE_CHARS,
    PATTERNS,
    SPILLED_TIMES,
    Candidate,
    Gate,
    Pattern,
    Rule,
    Spill,
    as_rule,
    rule_line,
)
from twiceshy.projections.mistakes import MISTAKES, is_muted, locate
from twiceshy.projections.notices import announce
from twiceshy.regexes import regex
from twiceshy.schemas.errors import InvalidInput
from twiceshy.schemas.events import Attempt, Correction, Failure, Refutation, Resolve, RuleChanged, Success
from twiceshy.schemas.times import DAY, arrival

_MAX_TIMES = 32
_MAX_CANDIDATES = 3
_MAX_GATES = 200

_SCORES = (
    (20, regex(r"\b(?:before|verify|check|confirm|ensure|validate|run|query|read|test|log|write)\b", re.I)),
    (15, regex(r"\b(?:never|always|must|should|do\s+not|instead|first)\b", re.I)),
    (10, regex(r"\n|[.,;] +\S")),
    # One letter on each side of a dot, and then another dot, is an abbreviation such as "e.g.".
    (15, regex(r"(?!\b\w\.\w\.)\w\.(?:[a-z][a-z0-9]{0,9}|[A-Z][A-Z0-9]{0,3})\b|[a-z][0-9]*_[a-z0-9]")),
)


def quality(text: str) -> int:
    """From 0 to 100: how much a prevention text says that an agent could act on."""
    text = text.strip()
    length = min(40, max(0, len(text) - 20) // 4)
    return length + sum(points for points, cue in _SCORES if cue.search(text))


@EXTINCTION.reads(Failure, Success, Correction, Refutation, Attempt, Resolve)
def _wanted(fact: Fact, event: object) -> Iterator[Wanted]:
    if isinstance(event, Resolve):
        yield PATTERNS, event.signature
    elif fact.sighting:
        yield PATTERNS, getattr(event, "pattern", None) or fact.sighting.signature
        yield from ((PATTERNS, name) for _, trouble in fact.findings for name in trouble.obstacles)


@EXTINCTION.on(Occurred)
def _occurred(tx: Tx, one: Occurred) -> None:
    named = one.report.pattern
    _count(tx, named or one.signature, one, one.report.prevention)
    for name in one.obstacles:
        _count(tx, name, one, None)
    if named and (mistake := tx.get(MISTAKES, one.signature)) and mistake.fix:
        _offer(tx, named, mistake.fix.text)


@EXTINCTION.on(FixStated)
def _stated(tx: Tx, fix: FixStated) -> None:
    mistake = tx.get(MISTAKES, fix.signature)
    if not fix.in_force or mistake is None:
        return
    for name in _patterns_of(tx, fix.signature):
        superseded = [earlier.text for earlier in mistake.earlier_fixes[-1:] if earlier.text != fix.event.fix]
        for text in superseded:
            _retract(tx, name, text)
        _offer(tx, name, fix.event.fix)


@EXTINCTION.on(LessonRuled)
def _learned(tx: Tx, lesson: LessonRuled) -> None:
    """The sessions that agree on a lesson are its evidence, so it needs no score. A stated rule keeps its place."""
    name, text = lesson.obstacle, lesson.text and as_rule(lesson.text)
    pattern, mistake = tx.get(PATTERNS, name), tx.get(MISTAKES, name)
    if pattern is None or (text and mistake and mistake.fix):
        return
    if pattern.rule is None and text:
        pattern = _promote(pattern, tx.fact, text, tx.fact.at, _times(tx, name, pattern, tx.fact.at))
        _announce(tx, name, pattern)
    elif pattern.rule is None or (pattern.rule.text and not pattern.is_learned):
        return
    assert pattern.rule is not None
    # Each session that agrees may change a lesson's words a little, which makes no new rule of it.
    rule = pattern.rule if pattern.rule.text else _reworded(tx, pattern.rule, text)
    tx.put(PATTERNS, name, replace(pattern, rule=replace(rule, text=text, learned=True)))
    if tx.get(GATES, "") is not None and not text:
        tx.put(GATES, "", _other_gates(tx, name) or None)


@EXTINCTION.on(FixWithdrawn)
def _withdrawn(tx: Tx, fix: FixWithdrawn) -> None:
    for name in () if fix.restated else _patterns_of(tx, fix.signature):
        _retract(tx, name, fix.text)


def _patterns_of(tx: Tx, signature: str) -> tuple[str, ...]:
    mistake = tx.get(MISTAKES, signature)
    return (signature, *mistake.patterns) if mistake else ()


def _count(tx: Tx, name: str, one: Occurred, prevention: str | None) -> None:
    fact = tx.fact
    pattern = tx.get(PATTERNS, name) or Pattern(one.tool, one.signature, source=one.report.seen.source)
    if fact.event.imported and (pattern.imported_until is None or fact.at > pattern.imported_until):
        pattern = replace(pattern, imported_until=fact.at)
    half_lives = max(pattern.half_lives, tx.head.half_lives(min(fact.at, arrival(fact.position))))
    if pattern.rule is None:
        times = sorted((*pattern.times, fact.at))
        spills = pattern.spills
        if len(times) > _MAX_TIMES:
            tx.add(SPILLED_TIMES, Spill(name, spills), tuple(times[1:-1]))
            times, spills = [times[0], times[-1]], spills + 1
        pattern = replace(pattern, before=pattern.before + 1, times=tuple(times), spills=spills, half_lives=half_lives)
        if not pattern.is_due and pattern.before >= tx.policy.promote_at and _could_have_a_rule(name, one):
            pattern = replace(pattern, is_due=True)
    elif fact.at < pattern.rule.at:
        pattern = replace(pattern, before=pattern.before + 1)
    else:
        pattern = replace(pattern, after=pattern.after + 1, half_lives=half_lives)
    tx.put(PATTERNS, name, _considering(tx, name, pattern, prevention))


def _could_have_a_rule(name: str, one: Occurred) -> bool:
    """Nobody writes a rule against red tests, and a person cannot name an obstacle that is no signature."""
    trouble = one.report.trouble
    return name == one.report.pattern or (name == one.signature and not (trouble and trouble.ordinary))


def _offer(tx: Tx, name: str, prevention: str) -> None:
    if pattern := tx.get(PATTERNS, name):
        tx.put(PATTERNS, name, _considering(tx, name, pattern, prevention))


def _retract(tx: Tx, name: str, text: str) -> None:
    """A refuted fix must not live on as a rule. The promotion stands, and the next good text takes its place."""
    pattern = tx.get(PATTERNS, name)
    if pattern is None:
        return
    text = as_rule(text)
    pattern = replace(pattern, candidates=tuple(other for other in pattern.candidates if other.text != text))
    if pattern.rule and pattern.rule.text == text and not pattern.rule.by_person:
        good = _good_enough(tx, pattern)
        pattern = replace(pattern, rule=_reworded(tx, pattern.rule, good[0].text if good else None))
        # A person agreed to block calls with that text, not with whichever comes next.
        if tx.get(GATES, ""):
            tx.put(GATES, "", _other_gates(tx, name) or None)
    tx.put(PATTERNS, name, pattern)


@EXTINCTION.on(RuleChanged)
def _change(tx: Tx, event: RuleChanged) -> None:
    if tx.get(directives.BY_ID, event.pattern):
        return
    # A pattern that is named by a signature follows that signature's failures.
    fact, name = tx.fact, locate(tx, tx.grouping, event.pattern, event.anchor) or event.pattern
    pattern = tx.get(PATTERNS, name)
    if pattern is None:
        raise InvalidInput(f"no pattern is named {name!r}")
    rule = pattern.rule
    if event.text and event.action in ("replace", "block"):
        pattern = pattern if rule else _promote(pattern, fact, None, fact.at, _times(tx, name, pattern, fact.at))
        assert pattern.rule is not None
        rule = replace(_reworded(tx, pattern.rule, as_rule(event.text)), by_person=True, retired=False, learned=False)
    elif event.action == "replace":
        raise InvalidInput("replacing a rule needs the new text")
    elif rule is None or (event.action == "block" and pattern.advice is None):
        raise InvalidInput(f"the pattern {name!r} has no rule in force; give it a text of your own")
    elif event.action == "retire":
        rule = replace(rule, retired=True)
    tx.put(PATTERNS, name, replace(pattern, rule=rule))
    gates, text = _other_gates(tx, name), rule.text or ""
    if event.action == "replace":
        gates = tuple(replace(gate, text=text) if gate.pattern == name else gate for gate in tx.get(GATES, "") or ())
    elif event.action == "block":
        gates = _with_gate(gates, Gate(name, event.tool or None, event.match or None, text))
    tx.put(GATES, "", gates or None)
    tx.emit(RuleSet(name, pattern.signature, "rule", f"{event.action}: {event.text}" if event.text else event.action))


@EXTINCTION.on(GateSet)
def _gate_set(tx: Tx, rule: GateSet) -> None:
    gates = _other_gates(tx, rule.name)
    tx.put(
        GATES, "", _with_gate(gates, Gate(rule.name, rule.tool, rule.match, rule.text)) if rule.match else gates or None
    )


def _with_gate(gates: tuple[Gate, ...], gate: Gate) -> tuple[Gate, ...]:
    if len(gates) >= _MAX_GATES:
        raise InvalidInput(f"a namespace can have {_MAX_GATES} blocking rules; unblock one first")
    return (*gates, gate)


def _considering(tx: Tx, name: str, pattern: Pattern, prevention: str | None) -> Pattern:
    fact = tx.fact
    if prevention and (text := as_rule(prevention)):
        pattern = _with_candidate(pattern, Candidate(text, quality(prevention[:MAX_RULE_CHARS]), fact.at))
    if (
        not pattern.candidates
        or (pattern.rule and pattern.rule.text and not pattern.is_learned)
        or not (good := _good_enough(tx, pattern))
    ):
        return pattern
    if pattern.rule:
        return replace(pattern, rule=replace(_reworded(tx, pattern.rule, good[0].text), learned=False))
    if pattern.before < tx.policy.promote_at:
        return pattern
    # Whatever order the events came in, a rule dates from when there were both a text and enough occurrences.
    at = max(fact.at, min(candidate.at for candidate in good))
    times = _times(tx, name, pattern, at)
    if at < times[-1]:
        at = max(at, times[tx.policy.promote_at - 1])
    pattern = _promote(pattern, fact, good[0].text, at, times)
    _announce(tx, name, pattern)
    return pattern


def _announce(tx: Tx, name: str, pattern: Pattern) -> None:
    assert pattern.rule is not None
    tx.emit(RuleSet(name, pattern.signature, "promoted", pattern.rule.text or ""))
    if not is_muted(tx, pattern.signature):
        announce(tx, "promotion", name, rule_line(name, pattern.rule))


def _with_candidate(pattern: Pattern, new: Candidate) -> Pattern:
    known = {candidate.text: candidate for candidate in pattern.candidates}
    if new.text in known and known[new.text].at <= new.at:
        return pattern
    # The sort is stable, so of equal texts the one that came first stays ahead.
    best = sorted((known | {new.text: new}).values(), key=lambda candidate: -candidate.score)
    return replace(pattern, candidates=tuple(best[:_MAX_CANDIDATES]))


def _good_enough(tx: Tx, pattern: Pattern) -> list[Candidate]:
    return [candidate for candidate in pattern.candidates if candidate.score >= tx.policy.promote_score]


def _times(tx: Tx, name: str, pattern: Pattern, at: int) -> Sequence[int]:
    """Every time of occurrence if some are later than `at`; else those at hand, which have the first and last."""
    if at >= pattern.times[-1]:
        return pattern.times
    spilled = tx.get_many(SPILLED_TIMES, (Spill(name, number) for number in range(pattern.spills)))
    return sorted(chain(pattern.times, *spilled.values()))


def _promote(pattern: Pattern, fact: Fact, text: str | None, at: int, times: Sequence[int]) -> Pattern:
    earlier = bisect_right(times, at)
    later = len(times) - earlier
    days = max(1, round((times[max(0, earlier - 1)] - times[0]) / DAY))
    rule = Rule(text, at, fact.position, pattern.before - later, days)
    return replace(pattern, rule=rule, before=rule.seen, after=later, times=(), is_due=False)


def _reworded(tx: Tx, rule: Rule, text: str | None) -> Rule:
    """New words are judged from their own date, and so are old ones that come back from retirement."""
    is_new = text is not None and (text != rule.text or rule.retired) and rule.position != tx.fact.position
    return replace(rule, text=text, reworded=(max(rule.at, tx.fact.at), tx.fact.position) if is_new else rule.reworded)


def _other_gates(tx: Tx, name: str) -> tuple[Gate, ...]:
    return tuple(gate for gate in tx.get(GATES, "") or () if gate.pattern != name)
