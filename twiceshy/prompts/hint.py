"""The hint that follows a failed call."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from twiceshy.calls import complaints, programs
from twiceshy.calls.call import ParsedCall
from twiceshy.calls.troubles import Trouble
from twiceshy.engine.grouping import Sighting
from twiceshy.engine.prepare import Fact
from twiceshy.engine.views import Views, Wanted
from twiceshy.fingerprint.similar import CLOSE, similarity
from twiceshy.projections.directives import SHARED_FOR
from twiceshy.projections.extinction import MAX_RULE_CHARS
from twiceshy.projections.guard import FAILED_CALLS, NOTHING_YET, SITUATIONS
from twiceshy.projections.lessons import CURED_BY_SIGNATURE, OBSTACLES, SESSIONS
from twiceshy.projections.mistakes import ENCOUNTERS, MISTAKES, Met, Mistake
from twiceshy.projections.mistakes.fixes import MAX_RELATIVES, RELATIVES, relative_keys
from twiceshy.projections.mistakes.queries import FixKind
from twiceshy.prompts import directed
from twiceshy.prompts.served import RESOLVE_TOOL, Offer, is_withheld, offer, wanted_to_offer
from twiceshy.schemas.quoting import quoted

_BAN = "[twiceshy] REPEATED FAILURE. Do not send the same call again: it keeps failing this way."


class SimilarFix(Struct, frozen=True):
    signature: str
    error: str
    fix: str


class Hint(Struct, frozen=True):
    """`text` is for the agent to read. `stale` says that the views could not be brought up to date in time.

    It is not `worth_showing` when all that it says is that the mistake is new. `lessons` are its fixes' obstacles.
    """

    signature: str
    count: int = 0
    repeating: bool = False
    regressed: bool = False
    fix: str | None = None
    text: str = ""
    fix_kind: FixKind | None = None
    similar: SimilarFix | None = None
    patterns: tuple[str, ...] = ()
    drift: str | None = None
    stale: bool = False
    worth_showing: bool = False
    lessons: tuple[str, ...] = ()

    @property
    def carried(self) -> tuple[Sequence[str], ...]:
        """Its stated fixes, rules and lessons, for the record of showing."""
        return [self.signature] if self.fix_kind == "stated" else [], self.patterns, self.lessons

    def __str__(self) -> str:
        return self.text


def wanted(seen: Sighting, session: str | None, trouble: Trouble | None = None) -> list[Wanted]:
    obstacles = trouble.obstacles if trouble else ()
    found: list[Wanted] = [(RELATIVES, key) for key in relative_keys(seen.tool, seen.text)]
    found += [(SHARED_FOR, name) for name in (seen.signature, *obstacles)]
    return found + wanted_to_offer(session, seen.signature, obstacles)


def after(views: Views, fact: Fact, *, can_resolve: bool = False, inherited: str | None = None) -> Hint | None:
    """For a call that was recorded: its first mistake's hint with the lines of the others, or a request for a fix."""
    assert fact.outcome is not None
    call = fact.outcome.call
    hints = [hint(views, seen.signature, fact.session, trouble, call, inherited) for seen, trouble in fact.findings]
    if not hints:
        return _request_for_a_fix(views, fact.session, call) if can_resolve else None
    telling = [one for one in hints if one.worth_showing] or hints[:1]
    lines = dict.fromkeys(line for one in telling for line in one.text.split("\n") if line)
    return replace(
        telling[0],
        text="\n".join(lines),
        patterns=tuple(name for one in telling for name in one.patterns),
        lessons=tuple(name for one in telling for name in one.lessons),
    )


def hint(
    views: Views,
    signature: str,
    session: str | None,
    trouble: Trouble | None = None,
    call: ParsedCall | None = None,
    inherited: str | None = None,
) -> Hint:
    """Without the failure's own `trouble`, a lesson that holds for one path or table only is not given."""
    mistake = views.get(MISTAKES, signature)
    if mistake is None:
        return Hint(signature)
    if mistake.muted:
        return Hint(signature, mistake.count)
    found = offer(views, session, signature, mistake, trouble.obstacles if trouble else _obstacles(views, signature))
    keys = (signature, *(trouble.obstacles if trouble else ()))
    if found.kind in (None, "candidate") and (shared := directed.shared_fix(views, keys) or inherited):
        found = Offer(shared, "stated", parts=(f"KNOWN FIX (shared): {quoted(shared, MAX_RULE_CHARS)}",))
    is_open = not found.fix and not is_withheld(views, session, signature, mistake)
    similar = _similar(views, signature, mistake, session) if is_open else None
    repeating, regressed = mistake.count >= views.policy.repeating_at, mistake.state == "regressed"

    seen = f"{mistake.count}× across {mistake.session_count} session(s)"
    parts = [f"[twiceshy] seen {seen if mistake.count else f'{mistake.drift_count}× as drift'}, sig={signature}"]
    if mistake.drift:
        parts.append(f"ENV_DRIFT: this worked here before {quoted(mistake.drift, 200)}")
    if regressed:
        parts.append("REGRESSED")
    if similar:
        parts.append(f"fix of a SIMILAR mistake [{similar.signature}]: {quoted(similar.fix, MAX_RULE_CHARS)}")
    parts += found.parts
    lines = [" | ".join(parts)]
    if not (mistake.drift or complaints.read(mistake.error).transient or _is_polling(views, session, call)):
        if repeating and _is_futile(views, session, mistake, trouble, call):
            lines.insert(0, _BAN)
        met = views.get(ENCOUNTERS, Met(session, signature)) if session else None
        # While there is a fix to try, that is the advice.
        if met and met.times > (views.policy.attempt_budget if found.fix else 1):
            lines.append(f"[twiceshy] {_escalation(met.times, views.policy.attempt_budget)}")
    return Hint(
        signature,
        mistake.count,
        repeating,
        regressed,
        found.fix,
        "\n".join(lines),
        found.kind,
        similar,
        found.patterns,
        mistake.drift,
        worth_showing=mistake.count > 1 or len(parts) > 1,
        lessons=found.lessons,
    )


def _obstacles(views: Views, signature: str) -> Sequence[str]:
    found = views.get_many(OBSTACLES, views.get(CURED_BY_SIGNATURE, signature) or ())
    return [name for name, obstacle in found.items() if obstacle.kind == "plain"]


def _is_polling(views: Views, session: str | None, call: ParsedCall | None) -> bool:
    return call is not None and (call.waits or (views.get(SITUATIONS, session or "") or NOTHING_YET).is_waiting)


def _is_futile(
    views: Views, session: str | None, mistake: Mistake, trouble: Trouble | None, call: ParsedCall | None
) -> bool:
    """Whether the fault is in the call itself, so that no edit, install or other step will make it work."""
    if trouble and trouble.complaint.asks_for_a_look:
        return False
    if trouble is None or call is None or call.args is None:
        return not mistake.ordinary
    stuck = (views.get(SITUATIONS, session or "") or NOTHING_YET).stuck
    in_a_row = next((one.times for one in stuck if one.call == call.id and not one.may_pass), 0)
    record, obstacle = views.get(FAILED_CALLS, call.id), views.get(OBSTACLES, trouble.obstacle)
    if obstacle and obstacle.kind != "plain" and obstacle.count < views.policy.repeating_at:
        return False
    if advice := next(
        (one.advice for one in views.get_many(OBSTACLES, trouble.obstacles).values() if one.advice), None
    ):
        return not advice.has_steps and not trouble.ordinary
    met = views.get(ENCOUNTERS, Met(session, trouble.signature)) if session else None
    is_after_a_change = (
        met is not None and met.times > in_a_row and trouble.lack is None and trouble.command is not None
    )
    if (
        trouble.ordinary
        or is_after_a_change
        or (record and record.has_worked)
        or (obstacle and obstacle.ended_by_retry)
    ):
        return in_a_row >= views.policy.repeating_at
    if trouble.command is None or (trouble.lack and trouble.lack.kind != "file"):
        return call.language != "code"
    runs_the_project = programs.script(trouble.command) or trouble.activity or trouble.command.program == "cd"
    return in_a_row >= views.policy.repeating_at or not runs_the_project


def _request_for_a_fix(views: Views, session: str | None, call: ParsedCall) -> Hint | None:
    known = views.get(SESSIONS, session) if session else None
    if known is None or known.passed is None or known.passed[0] != call.id:
        return None
    signature = known.passed[1]
    mistake = views.get(MISTAKES, signature)
    if mistake is None or mistake.fix:
        return None
    text = (
        f"[twiceshy] You got past a mistake that keeps coming back ({quoted(mistake.error, 80)}). "
        f"Call {RESOLVE_TOOL} with signature {signature} and one line on what fixed it."
    )
    return Hint(signature, mistake.count, text=text, worth_showing=True)


def _escalation(times: int, budget: int) -> str:
    """A task's tiers for an agent that logs no attempts: one failure opens the task, each repeat is an attempt."""
    said = f"This session has had the same error {times} times."
    if times > budget:
        return f"{said} Stop, and report what was tried and what is still unknown."
    if times >= 5:
        return f"{said} Investigate before changing more: log the value, isolate the case, or bisect the input."
    if times == 4:
        return f"{said} Switch approach. One more like it means that the problem is misunderstood."
    return f"{said} A retry did not help, so switch approach."


def _similar(views: Views, signature: str, mistake: Mistake, session: str | None) -> SimilarFix | None:
    keys = relative_keys(mistake.tool, mistake.error)
    by_word = views.get_many(RELATIVES, keys).values()
    # A word that many fixed mistakes have, such as "command", counts only if no word of this error is new to them.
    found = {name for names in by_word if len(names) < MAX_RELATIVES or len(by_word) == len(keys) for name in names}
    if not found:
        return None
    names = sorted(found - {signature})
    offers = [
        (similarity(mistake.error, other.error), SimilarFix(name, other.error, other.fix.text))
        for name, other in views.get_many(MISTAKES, names).items()
        if other.fix
        and not other.muted
        and other.fix.mark != "insufficient"
        and not is_withheld(views, session, name, other)
    ]
    score, best = max(offers, key=lambda offer: offer[0], default=(0.0, None))
    return best if score >= CLOSE else None
