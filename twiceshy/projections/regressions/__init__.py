"""When a mistake comes back after its fix, and whether that says anything against the fix."""

from twiceshy.engine import Doc, Projection
from twiceshy.projections.sessions import expires


class Reopened(Doc, frozen=True):
    """A call with which a session reopened a mistake whose fix it had not seen."""

    signature: str
    tool: str
    call: str
    at: int


REGRESSIONS = Projection("regressions", core=True)
# By session.
REOPENED = REGRESSIONS.table("reopened", str, tuple[Reopened, ...], resets=True)
expires(REGRESSIONS, REOPENED)
