"""Pairs from lessons: the call that failed against what worked, for each episode that follows a confirmed lesson."""

import re

from msgspec.structs import replace

from twiceshy.calls.call import ParsedCall, digest
from twiceshy.calls.effects import Effect
from twiceshy.engine import Doc, Tx
from twiceshy.projections.derived import Cured, Example, FixUnlearned
from twiceshy.projections.preferences import PREFERENCES, Action, Origin, Scene, calling
from twiceshy.projections.preferences.ledger import enter, withdraw
from twiceshy.projections.preferences.scenes import before_call
from twiceshy.schemas.events import Call, Reviewed
from twiceshy.schemas.text import args_text

MAX_PER_LESSON = 20
MAX_ALIKE = 3
_MAX_WAITING = 3
_SHORT_CALL_WORDS = 10
_WORD = re.compile(r"[^\W\d_]+")
_UNIMPORTANT = re.compile(r"[\d\s]+")


class Episode(Doc, frozen=True):
    scene: Scene
    chosen: Action
    rejected: Action
    origin: Origin


class Taught(Doc, frozen=True):
    """A lesson's pairs, each with what its near-copies share, and the episodes that wait for it to be confirmed."""

    pairs: dict[str, str] = {}
    waiting: tuple[Episode, ...] = ()


# By the lesson's id.
TAUGHT = PREFERENCES.table("taught", str, Taught)


@PREFERENCES.on(Cured)
def _cured(tx: Tx, cure: Cured) -> None:
    episode = _episode(tx, cure)
    taught = tx.get(TAUGHT, cure.lesson) or Taught()
    taught = replace(taught, waiting=(*taught.waiting, episode)[-_MAX_WAITING:]) if episode else taught
    if taught.waiting:
        tx.put(TAUGHT, cure.lesson, _entered(tx, taught) if cure.settled else taught)


@PREFERENCES.on(Reviewed)
def _reviewed(tx: Tx, event: Reviewed) -> None:
    if event.verdict == "approved" and (taught := tx.get(TAUGHT, event.lesson)):
        tx.put(TAUGHT, event.lesson, _entered(tx, taught))


@PREFERENCES.on(FixUnlearned)
def _unlearned(tx: Tx, fix: FixUnlearned) -> None:
    if taught := tx.get(TAUGHT, fix.key):
        for key in taught.pairs:
            withdraw(tx, key, "its fix was refuted" if fix.refuted else "the learned fix stopped working")
        tx.put(TAUGHT, fix.key, None)


def _episode(tx: Tx, cure: Cured) -> Episode | None:
    example, session = cure.example, tx.fact.session
    if not (session and cure.effective) or cure.muddied:
        return None
    chosen = _better_choice(example)
    # Arguments that were abridged or too large to keep are None.
    if not chosen or any(call.args is None for call in (example.failing, *chosen)):
        return None
    scene = before_call(tx, session, example.events[0])
    if scene is None or not scene.as_text() or _hangs_on_the_unseen(scene, example.failing, chosen[-1]):
        return None
    origin = Origin(example.events, (session,), cure.signature, cure.lesson)
    return Episode(scene, calling(*chosen), calling(example.failing), origin)


def _better_choice(example: Example) -> tuple[Call, ...]:
    """The calls that the agent could have sent in place of the one that failed, if any are for the same job."""
    for place, step in enumerate(example.working[:-1]):
        if ParsedCall(step.tool, step.args).effect is Effect.LOOK:
            # What came next rests on what this look showed, which the prompt does not have.
            return example.working[: place + 1]
    return example.working if _is_same_job(example.failing, example.working[-1]) else ()


def _hangs_on_the_unseen(scene: Scene, failing: Call, chosen: Call) -> bool:
    """A prompt shows neither where the shell stood, nor why a file that was just read needs reading again."""
    failed, better = ParsedCall(failing.tool, failing.args), ParsedCall(chosen.tool, chosen.args)
    if failed.body.startswith("cd ") and not better.body.startswith("cd "):
        return True
    if failed.effect is not Effect.WRITE or better.effect is not Effect.LOOK or not better.path:
        return False
    earlier = (ParsedCall(turn.call.tool, turn.call.args) for turn in scene.history if turn.call)
    return [call.effect for call in earlier if call.path == better.path][-1:] == [Effect.LOOK]


def _is_same_job(failed: Call, worked: Call) -> bool:
    """Long calls with few words in common differ in much besides the cure. Short ones may share none."""
    before, after = (set(_WORD.findall(_gist(call))) for call in (failed, worked))
    most = max(len(before), len(after))
    return most <= _SHORT_CALL_WORDS or 2 * len(before & after) >= most


def _entered(tx: Tx, taught: Taught) -> Taught:
    pairs = dict(taught.pairs)
    for one in taught.waiting:
        likeness = _likeness(one)
        if len(pairs) >= MAX_PER_LESSON or list(pairs.values()).count(likeness) >= MAX_ALIKE:
            continue
        if key := enter(
            tx,
            source="learned",
            shape="trajectory",
            scene=one.scene,
            chosen=one.chosen,
            rejected=one.rejected,
            origin=one.origin,
        ):
            pairs[key] = likeness
    return Taught(pairs)


def _likeness(episode: Episode) -> str:
    """The same for episodes whose calls differ only in numbers, spacing and the agent's remarks."""
    calls = (*episode.rejected.calls, *episode.chosen.calls)
    return digest(*(_UNIMPORTANT.sub("", _gist(call)) for call in calls))


def _gist(call: Call) -> str:
    parsed = ParsedCall(call.tool, call.args)
    return parsed.body if parsed.commands else args_text(parsed.args)
