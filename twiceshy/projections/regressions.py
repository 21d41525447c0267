"""When a mistake comes back after its fix, and whether that says anything against the fix."""

from difflib import SequenceMatcher
from typing import Any

from msgspec.structs import replace

from twiceshy.projections import history, preferences
from twiceshy.projections.facts import Fact
from twiceshy.projections.mistakes import MISTAKES, Mistake
from twiceshy.projections.notices import announce
from twiceshy.projections.showings import TOLD, fix_key
from twiceshy.projections.tables import Doc, Table
from twiceshy.projections.views import Views
from twiceshy.schemas.events import Failure, Success
from twiceshy.schemas.text import args_text, one_line

_MAX_WATCHED = 10
_SAME_CALL = 0.6


class Reopened(Doc, frozen=True):
    """A call with which a session reopened a mistake whose fix it had not seen."""

    signature: str
    tool: str
    call: str
    at: int


REOPENED = Table("reopened", tuple[Reopened, ...], resets=True)


def judge(views: Views, fact: Fact, signature: str, mistake: Mistake, session: str | None, at: int) -> Mistake:
    """The mistake after an occurrence in `session` that is dated later than its fix."""
    fix = mistake.fix
    assert fix is not None
    told = views.get(TOLD, fix_key(session, signature)) if session else None
    if told and (told.text_id != fix.position or told.at > at):
        told = None
    known_plainly = not session or session == fix.session or bool(told and (told.plainly_at or at + 1) <= at)
    if known_plainly:
        preferences.withdraw(views, fact, fix.pair, "the mistake came back where its fix was known")
    fix = replace(fix, mark="insufficient" if known_plainly or told or fix.mark == "insufficient" else "not seen")
    if mistake.state != "regressed":
        text = f"{mistake.tool}: {mistake.error} - last fix ({fix.mark}): {one_line(fix.text, 400)}"
        announce(views, fact, "regression", signature, text)
    if session and fix.mark == "not seen" and isinstance(fact.event, Failure):
        others = [item for item in views.get(REOPENED, session) or () if item.signature != signature]
        watched = Reopened(signature, fact.event.tool, _call(fact.event.args), at)
        views.put(REOPENED, session, (*others, watched)[-_MAX_WATCHED:])
    return replace(mistake, state="regressed", fix=fix)


def judge_again(views: Views, fact: Fact, signature: str, mistake: Mistake, session: str) -> None:
    """A showing can be delivered after a failure that is dated later than it."""
    failed_at = dict(mistake.sessions).get(session)
    if mistake.state == "regressed" and failed_at is not None and failed_at > fact.at:
        views.put(MISTAKES, signature, judge(views, fact, signature, mistake, session, failed_at))


def recover(views: Views, fact: Fact, success: Success, session: str) -> None:
    """Close a `not seen` regression when the session, given the hint, gets the call to work."""
    watched = views.get(REOPENED, session) or ()
    for item in watched:
        if item.tool != success.tool or fact.at < item.at:
            continue
        mistake = views.get(MISTAKES, item.signature)
        told = views.get(TOLD, fix_key(session, item.signature))
        if not (mistake and mistake.fix and mistake.fix.mark == "not seen" and told):
            continue
        if told.text_id == mistake.fix.position and _same_call(item.call, _call(success.args), mistake.fix.text):
            views.put(MISTAKES, item.signature, replace(mistake, state="resolved", fix=replace(mistake.fix, mark=None)))
            history.record(views, fact, item.signature, "recovered", "the call worked once the session had the fix")
            watched = tuple(other for other in watched if other is not item)
            views.put(REOPENED, session, watched or None)


def _call(args: Any) -> str:
    # Keys are the same in every call to a tool, and would make any two look alike.
    values = args.values() if isinstance(args, dict) else [args]
    return " ".join(map(args_text, values))[:300]


def _same_call(failed: str, worked: str, fix: str) -> bool:
    if not failed or failed in worked or SequenceMatcher(None, failed, worked, False).ratio() >= _SAME_CALL:
        return True
    return len(worked) > 8 and worked in fix and bool(set(worked.split()) & set(failed.split()))
