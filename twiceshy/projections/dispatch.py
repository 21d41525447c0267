"""Offers each event to the projections that it concerns, in the order in which they depend on each other."""

from typing import assert_never

from msgspec.structs import replace

from twiceshy.projections import (
    activity,
    conversations,
    dead_letters,
    drift,
    fixes,
    guard,
    history,
    learning,
    mistakes,
    occurrences,
    patterns,
    preferences,
    regressions,
    showings,
    tasks,
)
from twiceshy.projections.facts import Fact
from twiceshy.projections.grouping import ANSWER_TOOL, Grouping
from twiceshy.projections.mistakes import ENCOUNTERS, MISTAKES, encounter_key, locate
from twiceshy.projections.preferences import Action
from twiceshy.projections.views import Views, Wanted
from twiceshy.schemas import events
from twiceshy.schemas.errors import InvalidInput
from twiceshy.schemas.text import one_line
from twiceshy.schemas.times import arrival


def wanted(fact: Fact) -> list[Wanted]:
    """What folding this fact will probably read, to fetch a whole batch's at once. A miss only costs a round trip."""
    event, seen, session = fact.event, fact.sighting, fact.event.session
    found: list[Wanted] = []
    if seen:
        signature = seen.signature
        found += (
            (MISTAKES, signature),
            (patterns.PATTERNS, getattr(event, "pattern", None) or signature),
            (activity.DAYS, activity.day_key(fact.at)),
        )
        if session:
            found += ((ENCOUNTERS, encounter_key(session, signature)), (conversations.REQUESTS, session))
    if isinstance(event, events.Failure | events.Success):
        found += learning.wanted(fact, event)
        found += guard.wanted(fact, event)
        found += drift.wanted(fact, event)
        if session:
            found.append((activity.USAGE, activity.usage_key(event.tool, session)))
        if session and isinstance(event, events.Success):
            found.append((regressions.REOPENED, session))
    elif isinstance(event, events.Shown):
        found += [(history.MOMENTS, anchor) for anchor in event.anchors.values()]
        for signature in event.signatures:
            found += ((MISTAKES, signature), (showings.TOLD, showings.fix_key(event.session, signature)))
        for name in event.patterns:
            found += ((patterns.PATTERNS, name), (showings.TOLD, showings.rule_key(event.session, name)))
    elif isinstance(event, events.Resolve):
        found += ((table, event.signature) for table in (MISTAKES, mistakes.SAMPLES, patterns.PATTERNS))
    return found


def apply(views: Views, grouping: Grouping, fact: Fact) -> None:
    """Fold one event. Raises `InvalidInput` for one that makes no sense against the views."""
    event, session = fact.event, fact.session
    match event:
        case events.Failure():
            _failure(views, fact, event)
        case events.Success():
            _success(views, fact, event)
        case events.Shown():
            _shown(views, grouping, fact, event)
        case events.Request():
            if session:
                conversations.request(views, session, event.text)
        case events.Answer():
            conversations.answer(views, fact, event)
            if session:
                activity.use(views, ANSWER_TOOL, session, fact.at)
        case events.Correction():
            _correction(views, grouping, fact, conversations.in_context(views, event))
        case events.Resolve():
            fixes.resolve(views, fact, _known(views, grouping, event.signature, event.anchor), event)
        case events.Refutation():
            _refutation(views, grouping, fact, event)
        case events.Preference():
            chosen, rejected = Action(event.chosen), Action(event.rejected)
            preferences.enter(
                views,
                fact,
                source=event.source,
                shape=event.shape,
                prompt=event.prompt,
                chosen=chosen,
                rejected=rejected,
            )
        case events.Attempt():
            tasks.on_attempt(views, grouping, fact, event)
        case events.TaskClosed():
            tasks.on_close(views, grouping, fact, event)
        case events.Environment():
            drift.on_environment(views, fact, event)
        case events.RuleChanged():
            patterns.change(views, fact, _pattern(views, grouping, event.pattern, event.anchor), event)
        case events.PolicyChanged():
            _policy(views, fact, event)
        case events.Reset():
            views.head = replace(views.head, era=views.head.era + 1)
        case events.FormerSignatures():
            history.keep_former_signatures(views, event)
        case events.Retried():
            dead_letters.mark_retried(views, event.position)
        case events.Merge() | events.Unmerge() | events.GroupingRule() | events.Anchor() | events.Forgotten():
            pass  # The grouping that this generation started with has them already.
        case events.Purged():
            pass
        case _:
            assert_never(event)


def _failure(views: Views, fact: Fact, event: events.Failure) -> None:
    session = fact.session
    if session:
        activity.use(views, event.tool, session, fact.at)
    if fact.sighting:
        prompt = event.prompt or (views.get(conversations.REQUESTS, session) if session else None)
        cause = drift.cause(views, fact, event, fact.sighting)
        occurrences.record(views, fact, fact.sighting, prompt, event.pattern, event.should_have, cause)
    learning.on_failure(views, fact, event)
    guard.on_failure(views, fact, event)


def _success(views: Views, fact: Fact, event: events.Success) -> None:
    if session := fact.session:
        activity.use(views, event.tool, session, fact.at)
        regressions.recover(views, fact, event, session)
    drift.on_success(views, fact, event)
    learning.on_success(views, fact, event)
    guard.on_success(views, fact, event)


def _correction(views: Views, grouping: Grouping, fact: Fact, event: events.Correction) -> None:
    seen = grouping.sight(event)
    assert seen is not None
    occurrences.record(views, fact, seen, event.prompt, event.pattern, event.should_have)
    conversations.correct(views, fact, event, seen.signature, f"{seen.tool}: {seen.text}")
    if fact.session:
        activity.use(views, seen.tool, fact.session, fact.at)


def _refutation(views: Views, grouping: Grouping, fact: Fact, event: events.Refutation) -> None:
    seen = fact.sighting
    assert seen is not None
    signature = _known(views, grouping, event.signature, event.anchor) if event.signature else None
    was_a_fix = fixes.refute(views, fact, signature, event.claim, event.evidence)
    was_a_fix |= learning.on_refutation(views, fact, signature, event.claim, stated=was_a_fix)
    request = views.get(conversations.REQUESTS, fact.session) if fact.session else None
    occurrences.record(views, fact, seen, request, None, event.truth)
    if was_a_fix and (mistake := views.get(MISTAKES, seen.signature)):
        views.put(MISTAKES, seen.signature, replace(mistake, quiet=True))
    about = (views.get(MISTAKES, signature) if signature else None) or views.get(MISTAKES, seen.signature)
    assert about is not None
    preferences.enter(
        views,
        fact,
        source="refutation",
        shape="answer",
        prompt=request or f"{about.tool}: {about.error}",
        chosen=Action(event.truth or ""),
        rejected=Action(event.claim),
        signature=seen.signature,
    )


def _shown(views: Views, grouping: Grouping, fact: Fact, event: events.Shown) -> None:
    fix_texts, rule_texts = {}, {}
    for named in event.signatures:
        signature = locate(views, grouping, named, event.anchors.get(named))
        mistake = views.get(MISTAKES, signature) if signature else None
        if not (signature and mistake and mistake.fix_id):
            continue
        if event.at and mistake.fix and mistake.fix.at > fact.at:
            # It was delivered late, and says nothing about today's fix.
            if former := mistake.fix_at(fact.at):
                fix_texts[signature] = one_line(former.text, 400)
            continue
        showings.tell(views, showings.fix_key(event.session, signature), mistake.fix_id, fact.at, event.via)
        fix_texts[signature] = one_line(mistake.fix_text or "", 400)
        if event.at:
            regressions.judge_again(views, fact, signature, mistake, event.session)
    for named in event.patterns:
        name = _pattern(views, grouping, named, event.anchors.get(named))
        pattern = views.get(patterns.PATTERNS, name)
        if pattern and pattern.advice:
            showings.tell(views, showings.rule_key(event.session, name), pattern.advice_id, fact.at, event.via)
            rule_texts[name] = pattern.advice
    showing = showings.Showing(event.session, fact.at, event.via, fix_texts, rule_texts)
    views.add(showings.SHOWINGS, fact.position, showing)


def _policy(views: Views, fact: Fact, event: events.PolicyChanged) -> None:
    head = views.head
    policy = head.policy.changed(event.settings)
    if policy.half_life_days != head.policy.half_life_days:
        since = min(fact.at, arrival(fact.position))
        head = replace(head, half_life_since=since, half_lives_before=head.half_lives(since))
    if policy.holdout != head.policy.holdout:
        head = replace(head, holdout_since=fact.at)
    views.head = replace(head, policy=policy)
    preferences.admit_held(views)


def _known(views: Views, grouping: Grouping, signature: str, anchor: str | None) -> str:
    found = locate(views, grouping, signature, anchor)
    if found is None:
        raise InvalidInput(f"no mistake has the signature {signature!r}")
    return found


def _pattern(views: Views, grouping: Grouping, name: str, anchor: str | None) -> str:
    """A pattern that is named by a signature follows that signature's failures."""
    return locate(views, grouping, name, anchor) or name
