"""What keeps getting in agents' way, and what works. An obstacle has cures, and a cure that may be told is a lesson."""

from typing import Literal, NamedTuple

from twiceshy.calls.cures.episodes import Trail
from twiceshy.calls.cures.remedy import Remedy
from twiceshy.engine import Doc, Projection
from twiceshy.projections import terms
from twiceshy.projections.derived import Example
from twiceshy.projections.sessions import expires

Status = Literal["candidate", "confirmed", "waiting", "rejected", "faded"]


class Vote(Doc, frozen=True):
    session: str
    remedy: Remedy


class Cure(Doc, frozen=True):
    """`text` is what most of the latest `votes` agree on, or a person's wording. `misses` count failures in a row."""

    id: str
    votes: tuple[Vote, ...] = ()
    sessions: tuple[str, ...] = ()
    session_count: int = 0
    at: int = 0
    text: str = ""
    risk: str = ""
    verdict: Literal["approved", "rejected"] | None = None
    misses: int = 0
    stopped_working: bool = False

    @property
    def is_waiting(self) -> bool:
        return bool(self.text and self.risk) and self.verdict is None and not self.stopped_working

    @property
    def may_be_told(self) -> bool:
        return bool(self.text) and not self.stopped_working and self.verdict != "rejected" and not self.is_waiting


class Advice(Doc, frozen=True):
    """What agents are told of an obstacle. It is `settled` once enough sessions agree, or a person approves."""

    lesson: str
    text: str
    settled: bool
    has_steps: bool


class Obstacle(Doc, frozen=True):
    """`label` is what its failed calls have in common. `kind` is `path` or `scoped` where a signature has many such.

    `doubt` is how many more sessions must meet it before it is told again, since the call was seen to work.
    `latest` numbers the last session that met it. `saved` counts its failures in sessions that could have been told.
    """

    tool: str
    label: str
    error: str
    kind: Literal["plain", "path", "scoped"]
    ordinary: bool
    # The obstacle whose lesson makes this one's needless, such as that of a missing path's folder.
    within: str = ""
    own_advice: str = ""
    signatures: tuple[str, ...] = ()
    count: int = 0
    session_count: int = 0
    is_repeating: bool = False
    # A program, module, option, table or column is missing, or a check cannot start, so the next session will meet it.
    is_lasting: bool = False
    # Sessions have only met it on their way around another obstacle, which is the one to tell of.
    is_detour: bool = False
    ended_by_edit: int = 0
    ended_by_retry: int = 0
    latest: int = 0
    saved: int = 0
    times_faded: int = 0
    sessions_since_faded: int = 0
    doubt: int = 0
    cures: tuple[Cure, ...] = ()
    advice: Advice | None = None
    has_rule: bool = False
    half_lives: float = 0.0
    words: str = ""

    @property
    def is_indexed(self) -> bool:
        """Whether it may go into a block. One-offs do not, and nor does a day's work that has no settled cure."""
        if self.advice and self.advice.settled:
            return True
        # A path that was there may only be missing from another branch or folder.
        has_recurred = self.sessions_since_faded > 1 if self.kind == "path" else self.session_count > 1
        recurs = (has_recurred or self.is_lasting) if self.advice else self.is_repeating
        return recurs and not (self.ordinary or self.doubt)

    @property
    def bonus(self) -> int:
        return 2 * bool(self.advice and self.advice.settled) - self.is_detour

    @property
    def rank(self) -> int:
        return terms.rank(self.session_count, self.half_lives, self.bonus)


class Lesson(Doc, frozen=True):
    """Where a cure is on file, and what a person said of it. One way to run the tests may cure several obstacles.

    `ruled` is the one of them whose pattern has the lesson for its rule.
    """

    obstacles: tuple[str, ...] = ()
    verdict: Literal["approved", "rejected"] | None = None
    text: str | None = None
    ruled: str | None = None


class Session(Doc, frozen=True):
    """`met` are its obstacles. `passed` is the call that got past one with no lesson, and that one's signature."""

    number: int
    trail: Trail = Trail()
    met: tuple[str, ...] = ()
    asked: tuple[str, ...] = ()
    passed: tuple[str, str] | None = None


class CureKey(NamedTuple):
    obstacle: str
    lesson: str


class ByStrength(NamedTuple):
    sessions: int
    at: int
    obstacle: str
    lesson: str


LESSONS = Projection("lessons", core=True)
OBSTACLES = LESSONS.table("obstacle", str, Obstacle, resets=True)
# By the lesson's id.
STANDINGS = LESSONS.table("lesson", str, Lesson, resets=True)
# Kept apart because calls are large and no fold reads them.
EXAMPLES = LESSONS.table("example", CureKey, Example, resets=True)
SESSIONS = LESSONS.table("trail", str, Session, resets=True)
# Under the empty key.
SESSION_COUNT = LESSONS.table("sessions", str, int, resets=True)
# The latest obstacles whose cure runs this program, has this text, or is for this signature.
CURED_BY_PROGRAM = LESSONS.table("cure-program", str, tuple[str, ...], resets=True)
CURED_BY_TEXT = LESSONS.table("cure-text", str, tuple[str, ...], resets=True)
CURED_BY_SIGNATURE = LESSONS.table("cure-signature", str, tuple[str, ...], resets=True)
BY_STRENGTH = LESSONS.index("cures", ByStrength, resets=True)
WAITING = LESSONS.index("waiting", CureKey, resets=True)
expires(LESSONS, SESSIONS)


@OBSTACLES.index(BY_STRENGTH, basis=lambda obstacle: obstacle.cures)
def _by_strength(name: str, obstacle: Obstacle) -> list[ByStrength]:
    return [ByStrength(cure.session_count, cure.at, name, cure.id) for cure in obstacle.cures if cure.text]


@OBSTACLES.index(WAITING, basis=lambda obstacle: obstacle.cures)
def _waiting(name: str, obstacle: Obstacle) -> list[CureKey]:
    return [CureKey(name, cure.id) for cure in obstacle.cures if cure.is_waiting]


@OBSTACLES.index(terms.RANKED)
def _ranked(name: str, obstacle: Obstacle) -> tuple[terms.Ranked, ...]:
    return (terms.Ranked(obstacle.rank, "l", name),) if obstacle.is_indexed else ()


def _term_basis(obstacle: Obstacle) -> tuple[str, int]:
    if not obstacle.is_indexed:
        return "", 0
    return obstacle.words, terms.tier(obstacle.session_count, obstacle.half_lives, obstacle.bonus, told=True)


@OBSTACLES.index(terms.BY_TERM, basis=_term_basis)
def _by_term(name: str, obstacle: Obstacle) -> list[terms.Posting]:
    return terms.postings("l", name, *_term_basis(obstacle))
