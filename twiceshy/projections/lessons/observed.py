"""The cures that were observed rather than stated, whatever their standing."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct

from twiceshy.engine import Views
from twiceshy.projections.lessons import (
    BY_STRENGTH,
    CURED_BY_SIGNATURE,
    EXAMPLES,
    LESSONS,
    OBSTACLES,
    STANDINGS,
    WAITING,
    Cure,
    CureKey,
    Obstacle,
    Status,
    wording,
)
from twiceshy.projections.lessons.curing import is_settled
from twiceshy.projections.mistakes import MISTAKES, is_muted
from twiceshy.schemas.errors import NotFound
from twiceshy.schemas.events import Call
from twiceshy.schemas.times import to_datetime


class LearnedFixView(Struct, frozen=True):
    """`working` ends with the call that worked, after any steps that it needed. `in_use`: hints carry this one.

    `trouble` names the call and its error. `risk` says why it needs a person's approval, and `rule` names its pattern.
    """

    signature: str
    tool: str
    error: str
    text: str
    status: Status
    in_use: bool
    session_count: int
    sessions: list[str]
    failing: Call
    working: list[Call]
    events: list[str]
    learned_at: datetime
    id: str = ""
    trouble: str = ""
    signatures: list[str] = []
    risk: str | None = None
    rule: str | None = None
    kind: Literal["cure"] = "cure"


@LESSONS.query
def learned_fixes(views: Views, signature: str | None = None, limit: int = 0) -> list[LearnedFixView]:
    """The cures in force for one mistake or for all, those that most sessions agree on first."""
    if signature is None:
        keys = [CureKey(row.obstacle, row.lesson) for row in views.rows(BY_STRENGTH, reverse=True).rows]
    else:
        obstacles = views.get_many(OBSTACLES, views.get(CURED_BY_SIGNATURE, signature) or ())
        keys = [CureKey(name, cure.id) for name, obstacle in obstacles.items() for cure in obstacle.cures]
    found: dict[tuple[str, str], LearnedFixView] = {}
    for view in _views(views, keys):
        if view.status in ("candidate", "confirmed") and (signature or not is_muted(views, view.signature)):
            # One cure may be on file both for an error and for the wider trouble that it is a case of.
            known = found.setdefault((view.id, view.signature), view)
            found[view.id, view.signature] = max(known, view, key=lambda one: one.session_count)
    return list(found.values())[: limit or None]


@LESSONS.query
def risky_cures(views: Views) -> list[LearnedFixView]:
    """The cures that wait for a person, those that most sessions found first."""
    found = sorted(_views(views, views.rows(WAITING).rows), key=lambda view: view.session_count)
    return list({view.id: view for view in found if not is_muted(views, view.signature)}.values())[::-1]


@LESSONS.query
def lesson(views: Views, id: str) -> LearnedFixView:
    """One learned lesson, whatever its status."""
    standing = views.get(STANDINGS, id)
    found = _views(views, [CureKey(name, id) for name in standing.obstacles] if standing else ())
    if not found:
        raise NotFound(f"No lesson has the id {id[:60]!r}. `twiceshy review` and `twiceshy learned` list the ids.")
    return found[0]


def _views(views: Views, keys: Iterable[CureKey]) -> list[LearnedFixView]:
    examples = views.get_many(EXAMPLES, keys)
    obstacles = views.get_many(OBSTACLES, (key.obstacle for key in examples))
    mistakes = views.get_many(MISTAKES, (obstacle.signatures[0] for obstacle in obstacles.values()))
    found = []
    for key, example in examples.items():
        obstacle = obstacles[key.obstacle]
        cure, signature = next(cure for cure in obstacle.cures if cure.id == key.lesson), obstacle.signatures[0]
        is_advice = obstacle.advice is not None and obstacle.advice.lesson == cure.id
        view = LearnedFixView(
            signature=signature,
            tool=obstacle.tool,
            error=obstacle.error or mistakes[signature].error,
            text=cure.text,
            status=_status(views, obstacle, cure),
            in_use=is_advice and mistakes[signature].fix is None,
            session_count=cure.session_count,
            sessions=list(cure.sessions),
            failing=example.failing,
            working=list(example.working),
            events=list(example.events),
            learned_at=to_datetime(cure.at),
            id=cure.id,
            trouble=wording.trouble(obstacle),
            signatures=list(obstacle.signatures),
            risk=cure.risk or None,
            rule=key.obstacle if is_advice and obstacle.has_rule else None,
        )
        found += [view] if cure.text else []
    return found


def _status(views: Views, obstacle: Obstacle, cure: Cure) -> Status:
    if cure.verdict == "rejected":
        return "rejected"
    if cure.is_waiting:
        return "waiting"
    if cure.stopped_working or obstacle.doubt:
        return "faded"
    return "confirmed" if is_settled(cure, views.policy) else "candidate"
