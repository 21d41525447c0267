"""What one caller is told: from its own namespace, for its user, and from the namespaces that it inherits."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeVar

from twiceshy.calls.call import ParsedCall
from twiceshy.engine import Views
from twiceshy.engine.prepare import Fact
from twiceshy.engine.views import Wanted
from twiceshy.projections.directives import queries as directives
from twiceshy.projections.showings import TOLD, block_key
from twiceshy.prompts import block, inherited, warning
from twiceshy.prompts.entries import Entry
from twiceshy.prompts.warning import CallWarning
from twiceshy.schemas.events import Success
from twiceshy.sdk.engine import Engine, Time

T = TypeVar("T")


class Teller(NamedTuple):
    """Inherited namespaces are asked at once. What is left to ask of its own is a function of the views."""

    engine: Engine
    user: str | None = None
    inherit: Sequence[str] = ()
    host: str | None = None

    def entries(
        self,
        request: str | None,
        budget: int,
        session: str | None,
        tools: Collection[str] | None = None,
        at: Time = None,
        known_at: Time = None,
    ) -> tuple[Callable[[Views], tuple[list[Entry], int]], list[Wanted]]:
        given: list[Entry] = []
        for found in self._of_parents(lambda views: inherited.entries(views, request, budget, tools), at, known_at):
            given += found
        return (
            lambda views: block.choose(views, request, budget, session, tools, self.user, given),
            [*directives.wanted(self.user), *([(TOLD, block_key(session))] if session else [])],
        )

    def warning(
        self, call: Success, now: int, at: Time = None, known_at: Time = None
    ) -> tuple[Callable[[Views], CallWarning | None], list[Wanted]]:
        rules = self._of_parents(lambda views: inherited.warning(views, call), at, known_at)
        parsed = ParsedCall(call.tool, call.args, call.cwd)

        def answer(views: Views) -> CallWarning | None:
            own = warning.against(views, parsed, call.session, now, self.host, self.user)
            return max(filter(None, (own, *rules)), key=lambda one: one.blocking, default=None)

        return answer, warning.wanted_for(parsed, call.session, self.user)

    def inherited_fix(self, fact: Fact) -> str | None:
        fixes = self._of_parents(lambda views: inherited.fix(views, fact)) if fact.findings else []
        return fixes[0] if fixes else None

    def _of_parents(self, query: Callable[[Views], T | None], at: Time = None, known_at: Time = None) -> list[T]:
        parents = [self.engine.sibling(name) for name in self.inherit if name != self.engine.namespace]
        answers = (
            one.read(query, at, known_at) if at or known_at else one.serve(query, guards=True)[0] for one in parents
        )
        return list(filter(None, answers))
