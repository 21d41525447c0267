"""Stated fixes: resolving a mistake, and refuting the fix again."""

import hashlib
from functools import lru_cache

from msgspec.structs import replace

from twiceshy.projections import history, patterns, preferences, regressions
from twiceshy.projections.conversations import REQUESTS
from twiceshy.projections.facts import Fact
from twiceshy.projections.mistakes import ENCOUNTERS, MISTAKES, SAMPLES, Fix, Mistake, encounter_key, with_words
from twiceshy.projections.preferences import Action, Shape, calling
from twiceshy.projections.tables import SEP, Table
from twiceshy.projections.terms import terms
from twiceshy.projections.views import Views
from twiceshy.schemas.events import Call, Resolve
from twiceshy.schemas.text import args_text

_MAX_EARLIER_FIXES = 5
_MAX_SHARING = 20
MAX_RELATIVES = 6

# The mistakes that a text was given for, so that refuting the bare text finds them.
FIXED_BY_TEXT = Table("fixed-by", tuple[str, ...], resets=True)
# The latest fixed mistakes of a tool that contain a word: where a new mistake looks for a close relative.
RELATIVES = Table("relatives", tuple[str, ...], resets=True)


# A hint asks twice: to fetch them with its event, and to read them.
@lru_cache(maxsize=1)
def relative_keys(tool: str, error: str) -> tuple[str, ...]:
    return tuple(f"{tool}{SEP}{word}" for word in sorted(terms(error, 20), key=len)[-4:])


def resolve(views: Views, fact: Fact, signature: str, event: Resolve) -> None:
    mistake = views.get(MISTAKES, signature)
    assert mistake is not None
    fix = Fix(event.fix, fact.at, fact.position, fact.session, pair=_enter_pair(views, fact, signature, mistake, event))
    history.record(views, fact, signature, "fix", event.fix)
    if mistake.fix and mistake.fix.at > fact.at:
        mistake = replace(mistake, earlier_fixes=(*mistake.earlier_fixes, fix)[-_MAX_EARLIER_FIXES:])
    else:
        earlier = (*mistake.earlier_fixes, mistake.fix)[-_MAX_EARLIER_FIXES:] if mistake.fix else mistake.earlier_fixes
        mistake = with_words(replace(mistake, state="resolved", fix=fix, earlier_fixes=earlier), event.fix, 16)
        # A fix can be delivered after failures that are dated later than it.
        for session, at in (*mistake.sessions, (None, mistake.last_anonymous_at)):
            if at is not None and at > fact.at:
                mistake = regressions.judge(views, fact, signature, mistake, session, at)
    views.put(MISTAKES, signature, mistake)
    _remember(views, FIXED_BY_TEXT, _text_key(event.fix), signature, _MAX_SHARING)
    for key in relative_keys(mistake.tool, mistake.error):
        _remember(views, RELATIVES, key, signature, MAX_RELATIVES)
    for name in (signature, *mistake.patterns):
        patterns.offer(views, fact, name, event.fix)


def refute(views: Views, fact: Fact, signature: str | None, claim: str, evidence: str | None) -> bool:
    """Withdraw the fix that a claim stands for. Says whether there was one."""
    claimed = _text_key(claim)
    withdrew = False
    for found in [signature] if signature else views.get(FIXED_BY_TEXT, claimed) or ():
        mistake = views.get(MISTAKES, found)
        assert mistake is not None
        fixes = [*mistake.earlier_fixes, mistake.fix] if mistake.fix else mistake.earlier_fixes
        refuted = [fix for fix in fixes if fix.at <= fact.at and _text_key(fix.text) == claimed]
        if not refuted and signature and mistake.fix and (in_force := mistake.fix_at(fact.at)):
            refuted = [in_force]
        for fix in refuted:
            withdrew = True
            preferences.withdraw(views, fact, fix.pair, "its fix was refuted")
            history.record(views, fact, found, "refuted", f"{fix.text} ({evidence})" if evidence else fix.text)
            if not (mistake.fix and mistake.fix.at > fact.at and mistake.fix.text == fix.text):
                for name in (found, *mistake.patterns):
                    patterns.retract(views, name, fix.text)
            if fix == mistake.fix:
                earlier = (*mistake.earlier_fixes, fix)[-_MAX_EARLIER_FIXES:]
                views.put(MISTAKES, found, replace(mistake, state="open", fix=None, earlier_fixes=earlier))
    return withdrew


def _enter_pair(views: Views, fact: Fact, signature: str, mistake: Mistake, event: Resolve) -> str | None:
    sample = views.get(SAMPLES, signature)
    assert sample is not None
    request = views.get(REQUESTS, fact.session) if fact.session else None
    own = views.get(ENCOUNTERS, encounter_key(fact.session, signature)) if fact.session else None
    sampled = views.get(history.MOMENTS, sample.position) if own else None
    if own and sampled and sampled.session != fact.session:
        # The fix answers this session's call and prompt, whoever else has failed since.
        sample = replace(sample, args=own.args, prompt=own.prompt, position=own.position)
    rejected = Action(sample.error) if sample.args is None else calling(Call(mistake.tool, sample.args))
    strategy = f"Strategy: {event.strategy}" if event.strategy else ""
    shape: Shape = "trajectory"
    if isinstance(event.trace, list) and event.trace:
        chosen = calling(*event.trace, preface=strategy)
    elif isinstance(event.trace, str) and event.trace.strip():
        # Text is the arguments of a call only for a tool that is known to take text.
        chosen = calling(Call(mistake.tool, event.trace), preface=strategy)
        chosen = chosen if isinstance(sample.args, str) else Action(chosen.text)
    else:
        avoid = "" if event.avoid_args is None else f"Avoid: {args_text(event.avoid_args)}\n"
        shape, chosen = "prose", Action(avoid + event.fix)
    return preferences.enter(
        views,
        fact,
        source="resolve",
        shape=shape,
        prompt=sample.prompt or request or f"{mistake.tool}: {mistake.error}",
        chosen=chosen,
        rejected=rejected,
        earlier=(sample.position,),
        signature=signature,
    )


def _text_key(text: str) -> str:
    return hashlib.sha256(" ".join(text.casefold().split()).rstrip(".").encode()).hexdigest()[:16]


def _remember(views: Views, table: Table[tuple[str, ...]], key: str, signature: str, limit: int) -> None:
    others = [other for other in views.get(table, key) or () if other != signature]
    views.put(table, key, (*others, signature)[-limit:])
