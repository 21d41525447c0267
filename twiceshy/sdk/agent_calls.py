"""The calls that an agent makes while it works. None of them waits past the deadline or fails with the store."""

from collections.abc import Collection, Sequence
from typing import Any, Literal, SupportsFloat

from msgspec.structs import replace

from twiceshy.engine.grouping import LOOP_TOOL
from twiceshy.engine.prepare import fact_of
from twiceshy.engine.views import Views
from twiceshy.producers.corrections import user_message
from twiceshy.producers.snapshot import collect_facts
from twiceshy.producers.tool_schemas import tool_schemas
from twiceshy.projections import batch
from twiceshy.projections.conversations import REPLIES
from twiceshy.projections.directives.wishes import to_remember
from twiceshy.projections.ids import known as known_among
from twiceshy.projections.mistakes.queries import ALL, OPEN, MistakeView, fit_for, page
from twiceshy.prompts import hint
from twiceshy.prompts import warning as guard
from twiceshy.prompts.block import DEFAULT_BUDGET, assemble, can_resolve_with
from twiceshy.prompts.served import showing
from twiceshy.redaction import redact_json
from twiceshy.schemas import events
from twiceshy.schemas.errors import InvalidInput
from twiceshy.schemas.events import Via
from twiceshy.schemas.plain import as_json, as_text
from twiceshy.schemas.sanitizing import safe_name, to_entry
from twiceshy.schemas.storage import START
from twiceshy.schemas.text import one_line
from twiceshy.sdk.engine import Time, moment, now
from twiceshy.sdk.fixing import Fixing, as_error
from twiceshy.sdk.teller import Teller
from twiceshy.sdk.telling import Telling


class Context(str):
    """The prompt block. `stale` says that the views could not be brought up to date in time."""

    stale = False


class AgentCalls(Fixing):
    def record_failure(
        self,
        /,
        tool: str,
        error: str | BaseException | None = "",
        *,
        args: Any = None,
        exit_code: int | None = None,
        session: str | None = None,
        source: Literal["tool", "loop", "model"] = "tool",
        prompt: str | None = None,
        pattern: str | None = None,
        should_have: str | None = None,
        fingerprint: str | None = None,
        cwd: str | None = None,
        **envelope: Any,
    ) -> hint.Hint:
        """Record a failed call, and get the hint to show the agent. `envelope` takes id, at, agent and host."""
        text = "" if error is None else as_error(error)
        fields = self._envelope(session, envelope)
        return self.hint_after(
            events.Failure(
                tool, text, args, exit_code, source, prompt, pattern, should_have, fingerprint, cwd, **fields
            )
        )

    def hint_after(self, failure: events.Failure) -> hint.Hint:
        """`record_failure` for a ready-made event."""
        return self._after(failure, can_resolve=False) or hint.Hint("")

    def record_exhausted(
        self, reason: str = "ran out of iterations", *, prompt: str | None = None, session: str | None = None
    ) -> hint.Hint:
        """Record that an agent's loop used up its budget."""
        return self.record_failure(LOOP_TOOL, reason, source="loop", prompt=prompt, session=session)

    def record_success(
        self,
        /,
        tool: str,
        args: Any = None,
        output: str | None = None,
        cwd: str | None = None,
        *,
        session: str | None = None,
        can_resolve: bool = False,
        **envelope: Any,
    ) -> hint.Hint | None:
        """Record a call that worked. Long arguments and output are abridged, unless a lesson may need them.

        Gives a hint if the output hides a failure, as behind `| tail`. An agent that `can_resolve`, since it has the
        tool `mistakes_resolve`, may instead be asked to state how it got past a mistake.
        """
        return self._after(events.Success(tool, args, output, cwd, **self._envelope(session, envelope)), can_resolve)

    def record_answer(
        self, /, text: str, prompt: str | None = None, *, session: str | None = None, **envelope: Any
    ) -> None:
        self.record(events.Answer(text, prompt, **self._envelope(session, envelope)))

    def record_score(
        self, /, value: float, session: str | None = None, comment: str | None = None, **envelope: Any
    ) -> None:
        """Rate the session's last answer from 0 to 1, as a thumb, a test or a reward does. Below 0.5, it failed."""
        if not (isinstance(value, SupportsFloat) and 0 <= value <= 1):
            raise InvalidInput(f"A score is a number from 0 to 1, and {one_line(as_text(value), 40)!r} is not one.")
        self.record(events.Score(float(value), comment, **self._envelope(session, envelope)))

    def record_tools(self, tools: Sequence[dict[str, Any]], *, session: str | None = None) -> None:
        """Record tools' schemas for the exports, as they go to a model's API. Those just recorded are passed over."""
        new = [one for one in tool_schemas(as_json(tools)) if self._tool_schemas.get(one.name) != one]
        if new:
            self.record(events.Toolset(new, **self._envelope(session, {})))
            self._tool_schemas.update((one.name, one) for one in new)

    def record_user_message(self, /, text: str, *, session: str | None = None, **envelope: Any) -> bool:
        """Record a correction if the message is one, else the session's request. Says whether it was a correction."""
        event = user_message(as_text(text), classifier=self.classifier, **self._envelope(session, envelope))
        if isinstance(event, events.Correction) or (event and (session or to_remember(event.text))):
            self.record(event)
        return isinstance(event, events.Correction)

    def check(
        self,
        tool: str,
        args: Any = None,
        *,
        session: str | None = None,
        at: Time = None,
        known_at: Time = None,
        cwd: str | None = None,
    ) -> guard.CallWarning | None:
        """A warning if this call is very likely to fail, or a blocking rule forbids it."""
        self._require_read()
        # The views know calls only as they were stored.
        call = to_entry(events.Success(tool, args, cwd=cwd, session=session or None))[0]
        assert isinstance(call, events.Success)
        query, wanted = self._teller().warning(call, moment(at, known_at), at, known_at)
        if at or known_at:
            return self.engine.read(query, at, known_at)

        def answer(views: Views) -> guard.CallWarning | None:
            if found := query(views):
                self._show(views, call.session, "warning", *found.carried, text=found.text, quotes=found.quotes)
            return found

        warning, stale = self.engine.serve(answer, wanted, scans=False, guards=True)
        return replace(warning, stale=True) if warning and stale else warning

    def context(
        self,
        request: str | None = None,
        budget: int = DEFAULT_BUDGET,
        tools: Collection[str] | None = None,
        *,
        session: str | None = None,
        preview: bool = False,
        at: Time = None,
        known_at: Time = None,
    ) -> Context:
        """The prompt block, at most `budget` characters. A preview or a past time leaves no record of showing.

        With `tools`, the names of the agent's tools, it has only what concerns those.
        """
        self._require_read()
        name = safe_name(session) if session else None
        request = None if request is None else as_text(request)
        tools = None if tools is None else [tools] if isinstance(tools, str) else list(map(as_text, tools))
        choose, wanted = self._teller().entries(request, budget, name, tools, at, known_at)

        def answer(views: Views) -> str:
            found = assemble(*choose(views), budget, can_resolve=can_resolve_with(tools))
            if not (preview or at or known_at):
                carried = found.signatures, found.patterns, found.lessons
                self._show(views, name, "block", *carried, text=found.text, quotes=found.quotes)
            return found.text

        if at or known_at:
            return Context(self.engine.read(answer, at, known_at))
        text, stale = self.engine.serve(answer, wanted)
        result = Context(text or "")
        result.stale = stale
        return result

    def mistakes(
        self, limit: int = 20, *, all: bool = False, at: Time = None, known_at: Time = None
    ) -> list[MistakeView]:
        """Open mistakes by count; `all` adds the resolved and muted ones. A limit of 0 means no limit.

        A memory with a user leaves out other people's corrections.
        """
        self._require_read()

        def answer(views: Views) -> list[MistakeView]:
            found = page(views, ALL if all else OPEN, limit=max(0, limit)).mistakes
            return fit_for(safe_name(self.user), found) if self.user else found

        return self.engine.read(answer, at, known_at) if at or known_at else self.engine.serve(answer)[0] or []

    def snapshot(self, /, **own_facts: Any) -> dict[str, Any]:
        """Record this host's toolchain facts and the caller's own, such as devices and targets."""
        facts: dict[str, Any] = redact_json(as_json(collect_facts() | own_facts))
        self.record(events.Environment(facts, **self._envelope(None, {})))
        return facts

    def telling(self, agent: str, session: str | None, listed: set[str], can_resolve: bool = False) -> Telling:
        """Blocks, hints and warnings for a reply that may never arrive: they count as shown once it is confirmed."""
        self._require_read()
        return Telling(self._teller(), agent, session, listed, can_resolve)

    def known_ids(self, ids: Sequence[str]) -> set[str]:
        """Those of these event ids that were recorded before. None are known while the store is down."""
        return self.engine.serve(lambda views: known_among(views, map(as_text, ids)))[0] or set()

    def last_answer(self, session: str) -> tuple[str | None, str | None]:
        """The session's latest answer and its prompt, as far as they are known."""
        self._require_read()
        reply = self.engine.serve(lambda views: views.get(REPLIES, safe_name(session)))[0]
        return (reply.text, reply.prompt) if reply else (None, None)

    def _after(self, call: events.Failure | events.Success, can_resolve: bool) -> hint.Hint | None:
        event, raw, how = self._prepared_and_read(call)
        prepared = event, raw
        projector = self.engine.projector
        grouping = projector.grouping
        fact = fact_of(START, now(), event, grouping, how)
        if not self.may_read or not (fact.sighting or (can_resolve and event.session)):
            self.engine.record([prepared])
            return None
        inherited = self._teller().inherited_fix(fact) if self.inherit else None

        def answer(views: Views) -> hint.Hint | None:
            current = fact if projector.grouping is grouping else fact_of(START, fact.at, event, projector.grouping)
            found = hint.after(views, current, can_resolve=can_resolve, inherited=inherited)
            # A bare count is the failure's own echo. Recording it would double the log for nothing.
            if found and (found.fix or found.similar or found.patterns or found.drift or not current.findings):
                self._show(views, event.session, "hint", *found.carried, text=found.text)
            return found

        projector.expect(raw, fact, grouping)
        wanted = batch.wanted([fact], projector.registry, projector.views.head)
        wanted += [one for found in fact.findings for one in hint.wanted(found.seen, event.session, found.trouble)]
        found, stale = self.engine.serve(answer, wanted, prepared, scans=False)
        if fact.sighting and (stale or found is None):
            return replace(found or hint.Hint(fact.sighting.signature), stale=True)
        return found

    def _teller(self) -> Teller:
        return Teller(self.engine, safe_name(self.user) if self.user else None, self.inherit, self._named_host)

    def _show(
        self,
        views: Views,
        session: str | None,
        via: Via,
        *carried: Sequence[str],
        text: str,
        quotes: Sequence[str] = (),
    ) -> None:
        if (
            self.may_write
            and session
            and text
            and (event := showing(views, session, via, *carried, text=text, quotes=quotes))
        ):
            self.engine.record_behind(self._stamped(replace(event, agent=self.agent)))
