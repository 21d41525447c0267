"""The fixes on file that were observed rather than stated: sighted, confirmed, dropped and refuted."""

from hashlib import sha256
from typing import Literal

from msgspec.structs import replace

from twiceshy.projections import history, preferences
from twiceshy.projections.calls.remedy import MAX_TEXT, Remedy
from twiceshy.projections.facts import Fact
from twiceshy.projections.mistakes import MISTAKES, LearnedFix, with_words
from twiceshy.projections.preferences import calling
from twiceshy.projections.tables import SEP, Doc, Index, Table, sortable
from twiceshy.projections.views import Views
from twiceshy.schemas.events import Call
from twiceshy.schemas.text import one_line

_MAX_FIXES = 5
_MAX_SESSIONS = 20
_MAX_CALLS = 8
_MAX_SHARING = 8
_MAX_REFUTED = 20


class Example(Doc, frozen=True):
    """One sighting. `working` ends with the call that worked, after any steps that it needed."""

    failing: Call
    working: tuple[Call, ...]
    events: tuple[str, ...]
    prompt: str


class Learned(Doc, frozen=True):
    """`added`, `steps` and `marks` tell whether a later call applied the fix.

    A mark is the id of a call that worked, or the key of a program that the fix brought in.
    """

    key: str
    text: str
    added: tuple[str, ...]
    steps: tuple[str, ...]
    at: int
    confirmed: bool = False
    session_count: int = 0
    sessions: tuple[str, ...] = ()
    failing_ids: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    pair: str | None = None

    @property
    def is_rewrite(self) -> bool:
        return not self.steps


# By signature, best first.
LEARNED = Table("learned", tuple[Learned, ...], resets=True)
# By `example_key`. Kept apart because calls are large and no fold reads them.
EXAMPLES = Table("example", Example, resets=True)
# The mistakes whose fix has this mark, and those whose fix has this text.
FIXED_BY_CALL = Table("learned-call", tuple[str, ...], resets=True)
FIXED_BY_TEXT = Table("learned-text", tuple[str, ...], resets=True)
# By signature: the keys of the fixes that may not be learned again.
REFUTED = Table("unlearned", tuple[str, ...], resets=True)

# Entries: whether confirmed, sessions, time, signature, the fix's key.
BY_STRENGTH = Index("learned", resets=True)


@LEARNED.index(BY_STRENGTH)
def _by_strength(signature: str, fixes: tuple[Learned, ...]) -> list[str]:
    return [SEP.join((*map(sortable, _strength(fix)), signature, fix.key)) for fix in fixes]


def example_key(signature: str, key: str) -> str:
    return f"{signature}{SEP}{key}"


def sight(
    views: Views, fact: Fact, signature: str, remedy: Remedy, example: Example, failing_id: str, marks: tuple[str, ...]
) -> None:
    """A session got a failed call to work."""
    key, text, session = _text_key(remedy.gist), one_line(remedy.text, MAX_TEXT), fact.session or ""
    views.preload(
        [(LEARNED, signature), (REFUTED, signature), (MISTAKES, signature), *[(FIXED_BY_CALL, mark) for mark in marks]]
    )
    if key in (views.get(REFUTED, signature) or ()):
        return
    fixes = views.get(LEARNED, signature) or ()
    known = next((fix for fix in fixes if fix.key == key), None)
    fix = known or Learned(key, text, remedy.added, remedy.steps, fact.at)
    sessions = fix.session_count + (session not in fix.sessions)
    fix = replace(
        fix,
        at=max(fact.at, fix.at),
        confirmed=fix.confirmed or sessions >= views.policy.confirm_sessions,
        session_count=sessions,
        sessions=_with(fix.sessions, session, _MAX_SESSIONS),
        failing_ids=_with(fix.failing_ids, failing_id, _MAX_CALLS),
        marks=tuple(dict.fromkeys((*marks, *fix.marks)))[: 2 * _MAX_CALLS],
    )
    if known is None or fix.confirmed != known.confirmed:
        history.record(views, fact, signature, "learned", f"{status(fix)}: {fix.text}")
        views.put(EXAMPLES, example_key(signature, fix.key), example)
        _remember(views, FIXED_BY_TEXT, _text_key(fix.text), signature)
        if fix.confirmed and fix.is_rewrite:
            fix = replace(fix, pair=_enter_pair(views, fact, signature, example))
    for mark in marks if fix.is_rewrite else ():
        _remember(views, FIXED_BY_CALL, mark, signature)
    ranked = sorted((*(other for other in fixes if other.key != key), fix), key=_strength, reverse=True)
    if len(ranked) > _MAX_FIXES:
        # The newcomer stays, or it could never be confirmed.
        weakest = ranked.pop(-2 if ranked[-1] is fix else -1)
        views.put(EXAMPLES, example_key(signature, weakest.key), None)
    _store(views, signature, tuple(ranked))


def drop(views: Views, fact: Fact, signature: str, fix: Learned) -> None:
    history.record(views, fact, signature, "learned", f"dropped, since it stopped working: {fix.text}")
    _remove(views, fact, signature, fix, "the learned fix stopped working")


def refute(views: Views, fact: Fact, signature: str | None, claim: str, *, stated: bool) -> bool:
    """Withdraw the learned fix that a claim stands for. Says whether there was one."""
    claimed, withdrew = _text_key(claim), False
    for found in [signature] if signature else views.get(FIXED_BY_TEXT, claimed) or ():
        fixes, mistake = views.get(LEARNED, found) or (), views.get(MISTAKES, found)
        refuted = [fix for fix in fixes if _text_key(fix.text) == claimed]
        if not refuted and signature and not stated and mistake and not mistake.fix:
            refuted = [fix for fix in fixes[:1] if fix.at <= fact.at]
        for fix in refuted:
            withdrew = True
            if not stated:
                history.record(views, fact, found, "refuted", fix.text)
            views.put(REFUTED, found, _with(views.get(REFUTED, found) or (), fix.key, _MAX_REFUTED))
            _remove(views, fact, found, fix, "its fix was refuted")
    return withdrew


def status(fix: Learned) -> Literal["candidate", "confirmed"]:
    return "confirmed" if fix.confirmed else "candidate"


def _remove(views: Views, fact: Fact, signature: str, fix: Learned, reason: str) -> None:
    preferences.withdraw(views, fact, fix.pair, reason)
    views.put(EXAMPLES, example_key(signature, fix.key), None)
    _store(views, signature, tuple(other for other in views.get(LEARNED, signature) or () if other.key != fix.key))


def _store(views: Views, signature: str, fixes: tuple[Learned, ...]) -> None:
    views.put(LEARNED, signature, fixes or None)
    mistake = views.get(MISTAKES, signature)
    best = LearnedFix(fixes[0].text, fixes[0].confirmed) if fixes else None
    if mistake and mistake.learned != best:
        mistake = replace(mistake, learned=best)
        views.put(MISTAKES, signature, with_words(mistake, best.text, 10) if best else mistake)


def _enter_pair(views: Views, fact: Fact, signature: str, example: Example) -> str | None:
    return preferences.enter(
        views,
        fact,
        source="learned",
        shape="trajectory",
        prompt=example.prompt,
        chosen=calling(*example.working),
        rejected=calling(example.failing),
        earlier=example.events[:-1],
        signature=signature,
    )


def _strength(fix: Learned) -> tuple[int, int, int]:
    return fix.confirmed, fix.session_count, fix.at


def _text_key(text: str) -> str:
    """A claim may leave out the fix's quotation marks."""
    return sha256(" ".join(text.replace("`", "").split()).rstrip(".").encode()).hexdigest()[:12]


def _with(items: tuple[str, ...], item: str, limit: int) -> tuple[str, ...]:
    return items if item in items else (*items, item)[-limit:]


def _remember(views: Views, table: Table[tuple[str, ...]], key: str, signature: str) -> None:
    signatures = views.get(table, key) or ()
    if signature not in signatures:
        views.put(table, key, _with(signatures, signature, _MAX_SHARING))
