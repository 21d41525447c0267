"""What each session had before it when it chose, kept for the few choices that may yet be rejected."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from twiceshy.calls.call import digest
from twiceshy.calls.effects import is_bookkeeping
from twiceshy.engine import Doc, Tx
from twiceshy.engine.prepare import Fact
from twiceshy.engine.views import Wanted
from twiceshy.projections.conversations import REPLIES
from twiceshy.projections.preferences import PREFERENCES, Scene, Turn
from twiceshy.projections.sessions import expires
from twiceshy.schemas.clipping import clip
from twiceshy.schemas.events import Answer, Call, Correction, Failure, Request, Success
from twiceshy.schemas.text import args_text
from twiceshy.schemas.times import order

# Together they come to about a thousand tokens, which is all that a trainer reads by default.
MAX_TURNS = 3
_REQUEST_BYTES = 2000
_ARGS_BYTES = 400
_VALUE_BYTES = 160
_RESULT_BYTES = 300

_MAX_FAILURES = 6
_PLAIN_TURNS = ["turn"] * (MAX_TURNS + 1)


class Step(Doc, frozen=True):
    """A `mistake` is a call that went wrong, and `prompt` the one that it named in place of the session's request.

    A request `follows` an earlier one, by digest. An `answer` only marks its place.
    """

    kind: Literal["request", "turn", "mistake", "answer"]
    position: str
    turn: Turn
    prompt: str = ""
    follows: str = ""


# By session: the steps behind its next choice, its last answer and its latest mistakes, each of them once.
STEPS = PREFERENCES.table("steps", str, tuple[Step, ...])
expires(PREFERENCES, STEPS)


def before_call(tx: Tx, session: str | None, position: str) -> Scene | None:
    """For a mistake that is no longer among the latest, only the request, and only if no other has come since."""
    steps = _steps(tx, session)
    for place, step in enumerate(steps):
        if step.position == position and step.kind == "mistake":
            return Scene(step.prompt) if step.prompt else _scene(steps, place)
    request = _request(steps)
    return Scene(request.turn.text) if request and order(request.position) < order(position) else None


def before_answer(tx: Tx, session: str, prompt: str) -> Scene:
    """For the session's last answer. If that was not to this prompt, nothing that the session saw belongs to it."""
    steps = _steps(tx, session)
    scenes = [_scene(steps, place) for place, step in enumerate(steps) if step.kind == "answer"]
    return Scene(prompt, scenes[-1].history if scenes and scenes[-1].request == _bounded(prompt) else ())


def present(tx: Tx, session: str | None) -> Scene:
    steps = _steps(tx, session)
    return _scene(steps, len(steps))


def question_id(tx: Tx, session: str, prompt: str) -> str:
    """Names a prompt with the one before it: "Yes, go ahead" asks for something else in each conversation."""
    steps = _steps(tx, session)
    asked = (step for step in reversed(steps) if step.kind == "request" and step.turn.text == _bounded(prompt))
    return digest(next((step.follows for step in asked), ""), prompt.strip())


@PREFERENCES.reads(Failure, Success, Request, Answer, Correction)
def _wanted(fact: Fact, _: object) -> Iterator[Wanted]:
    if fact.session:
        yield STEPS, fact.session


@PREFERENCES.on(Failure, Success)
def _called(tx: Tx, event: Failure | Success) -> None:
    fact, outcome = tx.fact, tx.fact.outcome
    if not event.session or outcome is None or outcome.void or getattr(event, "source", "tool") != "tool":
        return
    if is_bookkeeping(event.tool) and not fact.findings:
        return
    args = event.args if outcome.call.size <= _ARGS_BYTES // 2 else _excerpt(event.args)
    turn = Turn(clip(outcome.output or "", _RESULT_BYTES).strip(), Call(event.tool, args), not outcome.ok)
    own = _bounded(event.prompt or "") if isinstance(event, Failure) else ""
    own = "" if own and own == present(tx, event.session).request else own
    _add(tx, Step("mistake" if fact.findings else "turn", fact.position, turn, own))


@PREFERENCES.on(Request)
def _asked(tx: Tx, event: Request) -> None:
    text, last = _bounded(event.text), _request(_steps(tx, event.session))
    follows = "" if last is None else last.follows if last.turn.text == text else digest(last.turn.text)
    _add(tx, Step("request", tx.fact.position, Turn(text), follows=follows))


@PREFERENCES.on(Correction)
def _corrected(tx: Tx, event: Correction) -> None:
    _add(tx, Step("turn", tx.fact.position, Turn(clip(event.message, _REQUEST_BYTES // 2))))


@PREFERENCES.on(Answer)
def _answered(tx: Tx, event: Answer) -> None:
    reply = tx.get(REPLIES, event.session) if event.session else None
    # A second try is for the same scene as the first: the correction between them is no part of the question.
    if reply is None or reply.is_retry:
        return
    if event.prompt and _bounded(event.prompt) != present(tx, event.session).request:
        _add(tx, Step("request", tx.fact.position, Turn(_bounded(event.prompt))))
    _add(tx, Step("answer", tx.fact.position, Turn("")))


def _steps(tx: Tx, session: str | None) -> tuple[Step, ...]:
    return (tx.get(STEPS, session) if session else None) or ()


def _add(tx: Tx, step: Step) -> None:
    if not (session := tx.fact.session):
        return
    steps = (*_steps(tx, session), step)
    latest = steps[-MAX_TURNS - 1 :]
    if [one.kind for one in latest] == _PLAIN_TURNS:
        # The usual case: no choice has come since the turn that is now too far back.
        tx.put(STEPS, session, steps[: -MAX_TURNS - 1] + latest[1:])
        return
    mistakes = [place for place, one in enumerate(steps) if one.kind == "mistake"]
    answers = [place for place, one in enumerate(steps) if one.kind == "answer"]
    choices = (*mistakes[-_MAX_FAILURES:], *answers[-1:])
    kept = {*choices, *(place for choice in (*choices, len(steps)) for place in _behind(steps, choice))}
    # A mistake that stays only as history has lost its own.
    tx.put(
        STEPS, session, tuple(steps[place] if place in choices else _as_history(steps[place]) for place in sorted(kept))
    )


def _as_history(step: Step) -> Step:
    return Step("turn", step.position, step.turn) if step.kind == "mistake" else step


def _behind(steps: Sequence[Step], choice: int) -> list[int]:
    """The places of the latest turns before a choice, back to its request, and of that request."""
    found: list[int] = []
    for place in range(choice - 1, -1, -1):
        if steps[place].kind == "request":
            return [*found, place]
        if steps[place].kind != "answer" and len(found) < MAX_TURNS:
            found.append(place)
    return found


def _scene(steps: Sequence[Step], choice: int) -> Scene:
    behind = [steps[place] for place in reversed(_behind(steps, choice))]
    request = _request(behind)
    return Scene(request.turn.text if request else "", tuple(step.turn for step in behind if step is not request))


def _request(steps: Sequence[Step]) -> Step | None:
    return next((step for step in reversed(steps) if step.kind == "request"), None)


def _bounded(request: str) -> str:
    return clip(request, _REQUEST_BYTES)


def _excerpt(args: Any) -> Any:
    """Arguments keep their names, as far as that is short enough, so that the call still fits its tool."""
    if isinstance(args, dict) and len(args_text(args)) > _ARGS_BYTES:
        args = {name: _shortened(value, _VALUE_BYTES) for name, value in args.items()}
        return _shortened(args, 2 * _ARGS_BYTES)
    return _shortened(args, _ARGS_BYTES)


def _shortened(value: Any, limit: int) -> Any:
    text = args_text(value)
    return value if len(text) <= limit else clip(text, limit)
