"""LangChain: `create_agent(model, tools, middleware=[TwiceshyMiddleware()])`."""

import asyncio
import re
import sys
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Any, NotRequired, Unpack, cast

from twiceshy.integrations import results
from twiceshy.integrations.extras import needs_extra
from twiceshy.integrations.watching import Options, Turn, Watch, checked, memory_for

with needs_extra("langchain"):
    from langchain.agents.middleware.types import (
        AgentMiddleware,
        AgentState,
        ExtendedModelResponse,
        ModelRequest,
        ModelResponse,
        PrivateStateAttr,
        ToolCallRequest,
    )
    from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
    from langgraph.errors import is_invalid_resume
    from langgraph.managed.is_last_step import RemainingStepsManager
    from langgraph.runtime import Runtime
    from langgraph.types import Command

_ToolResult = ToolMessage | Command[Any]

_KEPT = ("session", "asked", "request", "block")
_BAD_ARGUMENTS = re.compile(r"(?s)Error invoking tool '.*? with error:\n (.*)\n Please fix the error and try again\.")
_LIMIT_REACHED = re.compile(r"Model call limits exceeded: |(?:Tool|'[^']+' tool) call limit reached: ")
# The graph's steps: a model call and its tools; the last model call and `after_agent`.
_SHORTEST_LOOP = _STEPS_TO_FINISH = 2


class _State(AgentState[Any]):
    """The run is kept in the graph's state, so that it survives an interrupt and a restart."""

    twiceshy_run: NotRequired[Annotated[dict[str, str], PrivateStateAttr]]
    twiceshy_ran_out: NotRequired[Annotated[bool, PrivateStateAttr]]
    twiceshy_steps_left_before: NotRequired[Annotated[int, PrivateStateAttr]]
    twiceshy_steps_left: NotRequired[Annotated[int, PrivateStateAttr, RemainingStepsManager]]


class TwiceshyMiddleware(AgentMiddleware[_State, Any, Any]):
    """List it first, so that it sees each call as the model does. The session is the thread's id."""

    state_schema = _State

    def __init__(self, **options: Unpack[Options]) -> None:
        self._options = checked(options)
        self._memory = memory_for("langchain", options)

    def before_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any]:
        watch = Watch(self._memory, self._options, _thread(runtime))
        watch.begin([_turn(message) for message in state["messages"] if not isinstance(message, SystemMessage)])
        run = {name: getattr(watch, name) for name in _KEPT}
        return {"twiceshy_run": run, "twiceshy_ran_out": False, "twiceshy_steps_left_before": 0}

    async def abefore_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any]:
        return await asyncio.to_thread(self.before_agent, state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        return self._count_steps(request, handler(self._with_block(request)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ExtendedModelResponse[Any]:
        return await asyncio.to_thread(self._count_steps, request, await handler(self._with_block(request)))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolResult]
    ) -> _ToolResult:
        if refusal := self._refusal(request):
            return refusal
        try:
            result = handler(request)
        except Exception as error:
            if message := self._raised(request, error):
                return message
            raise
        return self._returned(request, result)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_ToolResult]]
    ) -> _ToolResult:
        if refusal := await asyncio.to_thread(self._refusal, request):
            return refusal
        try:
            result = await handler(request)
        except Exception as error:
            if message := await asyncio.to_thread(self._raised, request, error):
                return message
            raise
        return await asyncio.to_thread(self._returned, request, result)

    def after_agent(self, state: _State, runtime: Runtime[Any]) -> None:
        if state.get("twiceshy_ran_out") or not state["messages"]:
            return
        watch, last = self._watch(state), state["messages"][-1]
        if isinstance(last, AIMessage) and _LIMIT_REACHED.match(last.text):
            watch.ran_out()
        elif isinstance(last, AIMessage) and not last.tool_calls:
            watch.answered(last.text)
        else:
            watch.answered(state.get("structured_response"))

    async def aafter_agent(self, state: _State, runtime: Runtime[Any]) -> None:
        await asyncio.to_thread(self.after_agent, state, runtime)

    def _watch(self, state: Any) -> Watch:
        return Watch(self._memory, self._options, **state.get("twiceshy_run", {}))

    def _with_block(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        watch, system = self._watch(request.state), request.system_message or SystemMessage("")
        if not watch.block:
            return request
        # Content blocks may carry a provider's cache marks.
        parts = system.content
        content = watch.with_block(parts) if isinstance(parts, str) else [*parts, {"type": "text", "text": watch.block}]
        return request.override(system_message=system.model_copy(update={"content": content}))

    def _count_steps(self, request: ModelRequest[Any], response: ModelResponse[Any]) -> ExtendedModelResponse[Any]:
        """No hook sees a `GraphRecursionError`, so the last model call before it has to see it coming."""
        state: Any = request.state
        # Earlier middleware may pass on a state of its own making.
        left, before = state.get("twiceshy_steps_left", sys.maxsize), state.get("twiceshy_steps_left_before", 0)
        update = {"twiceshy_steps_left_before": left}
        calls = any(isinstance(message, AIMessage) and message.tool_calls for message in response.result)
        loop = max(before - left, _SHORTEST_LOOP) if calls and response.structured_response is None else 0
        if left < loop + _STEPS_TO_FINISH and not state.get("twiceshy_ran_out"):
            self._watch(state).ran_out()
            update["twiceshy_ran_out"] = True
        return ExtendedModelResponse(response, Command(update=update))

    def _refusal(self, request: ToolCallRequest) -> ToolMessage | None:
        objection = self._watch(request.state).objection(request.tool_call["name"], request.tool_call["args"])
        return _error_message(request, objection) if objection else None

    def _raised(self, request: ToolCallRequest, error: Exception) -> ToolMessage | None:
        if results.is_control_flow(error) or is_invalid_resume(error):
            return None
        hint = self._watch(request.state).raised(request.tool_call["name"], request.tool_call["args"], error)
        if self._options.get("raise_errors"):
            return None
        return _error_message(request, results.with_hint(results.described(error), hint))

    def _returned(self, request: ToolCallRequest, result: _ToolResult) -> _ToolResult:
        return cast(_ToolResult, self._hinted(request, result))

    def _hinted(self, request: ToolCallRequest, result: Any) -> Any:
        """A tool answers with a message, a command that holds one, or a list of those."""
        if isinstance(result, list):
            return [self._hinted(request, part) for part in result]
        if isinstance(result, Command) and isinstance(result.update, dict) and "messages" in result.update:
            messages = self._hinted(request, result.update["messages"])
            return replace(result, update=result.update | {"messages": messages})
        if not isinstance(result, ToolMessage) or result.tool_call_id != request.tool_call["id"]:
            return result
        watch, tool, args = self._watch(request.state), request.tool_call["name"], request.tool_call["args"]
        if result.status != "error":
            hint = watch.returned(tool, args, result.content)
        elif request.tool is None:
            hint = watch.ended(tool, args, results.UNKNOWN_TOOL)
        elif rejected := _BAD_ARGUMENTS.fullmatch(result.text):
            hint = watch.ended(tool, args, results.invalid_input(rejected[1].splitlines()))
        else:
            hint = watch.returned(tool, args, result.content, is_error=True)
        return result.model_copy(update={"content": results.with_hint(result.content, hint)}) if hint else result


def _thread(runtime: Runtime[Any]) -> str:
    return (runtime.execution_info and runtime.execution_info.thread_id) or ""


def _turn(message: BaseMessage) -> Turn:
    return Turn(isinstance(message, HumanMessage), "" if isinstance(message, ToolMessage) else str(message.text))


def _error_message(request: ToolCallRequest, text: str) -> ToolMessage:
    return ToolMessage(text, tool_call_id=request.tool_call["id"], name=request.tool_call["name"], status="error")
