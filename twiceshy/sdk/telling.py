"""What the agent is told. A hook's text reaches the model later than a caller's, so showing is recorded apart."""

from collections.abc import Sequence

from msgspec.structs import replace

from twiceshy.engine.prepare import fact_of
from twiceshy.engine.views import Views
from twiceshy.projections.lessons import SESSIONS
from twiceshy.projections.mistakes import ENCOUNTERS, Met
from twiceshy.prompts import warning as guard
from twiceshy.prompts.block import DEFAULT_BUDGET, assemble
from twiceshy.prompts.entries import PREFERENCES_SECTION, Entry
from twiceshy.prompts.hint import Hint, after
from twiceshy.prompts.served import showing
from twiceshy.schemas.events import Failure, Shown, Success, Via
from twiceshy.schemas.sanitizing import safe_name, to_entry
from twiceshy.schemas.storage import START
from twiceshy.sdk.engine import now, prepare
from twiceshy.sdk.teller import Teller


class Telling:
    """The texts of one reply. `confirm` records that the session got them."""

    def __init__(
        self, teller: Teller, agent: str, session: str | None, listed: set[str], can_resolve: bool = False
    ) -> None:
        """`listed` holds the mistakes that the session's blocks have had. `can_resolve`: it has the tool for that."""
        self._teller, self._engine = teller, teller.engine
        self._agent, self._can_resolve = agent, can_resolve
        self._session = safe_name(session) if session else None
        self._listed, self._listing = listed, set[str]()
        self._shown: list[Shown] = []

    def hint(self, failure: Failure | Success) -> Hint | None:
        """For a call that is recorded already, if there is something worth saying. A success may hide a failure."""
        projector, recorded = self._engine.projector, to_entry(failure)[0]
        grouping = projector.grouping
        fact = fact_of(START, now(), recorded, grouping)
        if not (self._can_resolve or fact.findings):
            return None
        inherited = self._teller.inherited_fix(fact)

        def answer(views: Views) -> Hint | None:
            current = fact if projector.grouping is grouping else fact_of(START, fact.at, recorded, projector.grouping)
            found = after(views, current, can_resolve=self._can_resolve, inherited=inherited)
            if found is None or not found.worth_showing:
                return None
            self._show(views, "hint", *found.carried, text=found.text)
            return found

        return self._engine.serve(answer)[0]

    def warning(self, tool: str, args: object, cwd: str | None = None) -> guard.CallWarning | None:
        call = to_entry(Success(safe_name(tool), args, cwd=cwd, session=self._session))[0]
        assert isinstance(call, Success)

        query, wanted = self._teller.warning(call, now())

        def answer(views: Views) -> guard.CallWarning | None:
            if found := query(views):
                # Any other warning is seen only after the call ran, so its failure says nothing against the fix.
                rules = [found.pattern] if found.blocking and found.pattern else []
                self._show(views, "warning", [], rules, text=found.text, quotes=found.quotes)
            return found

        return self._engine.serve(answer, wanted, guards=True)[0]

    def block(self) -> str:
        choose, wanted = self._teller.entries(None, DEFAULT_BUDGET, self._session)
        return self._engine.serve(lambda views: self._tell(views, *choose(views)), wanted)[0] or ""

    def news(self, request: str) -> str:
        """Those entries of the request's block that the session does not know yet."""
        choose, wanted = self._teller.entries(request, DEFAULT_BUDGET, self._session)

        def answer(views: Views) -> str:
            chosen, _ = choose(views)
            found = assemble(chosen, 0, DEFAULT_BUDGET, can_resolve=self._can_resolve)
            unheard = showing(views, self._session or "", "block", found.signatures, found.patterns, found.lessons)
            advice = {*unheard.signatures, *unheard.patterns, *unheard.lessons} if unheard else set()
            return self._tell(views, [one for one in chosen if one.name in advice or self._is_unknown(views, one)], 0)

        return self._engine.serve(answer, wanted)[0] or ""

    def _tell(self, views: Views, chosen: list[Entry], omitted: int) -> str:
        found = assemble(chosen, omitted, DEFAULT_BUDGET, can_resolve=self._can_resolve)
        self._show(
            views, "block", found.signatures, found.patterns, found.lessons, text=found.text, quotes=found.quotes
        )
        self._listing.update(entry.name for entry in chosen)
        return found.text

    def confirm(self) -> None:
        self._listed |= self._listing
        if self._shown:
            self._engine.record([prepare(event) for event in self._shown])

    def _is_unknown(self, views: Views, entry: Entry) -> bool:
        """Whether it is a person's rule or a bare mistake, which the session has neither been told of nor made."""
        if entry.section == PREFERENCES_SECTION:
            return False  # The user has just said it, or it was in the first block.
        if entry.signature or entry.pattern or entry.obstacle or entry.name in self._listed:
            return False
        session = views.get(SESSIONS, self._session or "")
        return not (session and entry.name in session.met) and not views.get(
            ENCOUNTERS, Met(self._session or "", entry.name)
        )

    def _show(self, views: Views, via: Via, *carried: Sequence[str], text: str, quotes: Sequence[str] = ()) -> None:
        if self._session and text and (event := showing(views, self._session, via, *carried, text=text, quotes=quotes)):
            self._shown.append(replace(event, agent=self._agent, user=self._teller.user))
