"""OpenAI chat messages: a bare list, {"messages": ...}, tau-bench's {"traj": ...}, or JSON Lines of any of them."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec

from twiceshy.producers.importers import ids
from twiceshy.producers.importers.conversation import Conversation
from twiceshy.producers.importers.dates import parse_time
from twiceshy.producers.importers.imported import Record, Source
from twiceshy.producers.importers.json_records import parse_embedded
from twiceshy.producers.importers.outcomes import Outcome, failed_with, text_of, users_refusal
from twiceshy.schemas.errors import InvalidInput

_ROLES = ("system", "developer", "user", "assistant", "tool", "function", "exit")
_NAMING_KEYS = ("session_id", "conversation_id", "instance_id", "id", "task_id", "trial")
_ERROR_OPENING = re.compile(
    r"\s*(?:Error(?![a-z])|ERROR\b|error:|Traceback \(most recent|[\w.]{0,80}(?:Error|Exception):"
    r"|An error occurred|Exit code:? -?[1-9]|<tool_use_error>)"
)


class _Function(msgspec.Struct):
    name: str
    arguments: Any = None


class _ToolCall(msgspec.Struct):
    function: _Function
    id: str | None = None


class Message(msgspec.Struct):
    role: str
    content: Any = None
    name: str | None = None
    tool_calls: list[_ToolCall] | None = None
    function_call: _Function | None = None
    tool_call_id: str | None = None
    is_error: bool | None = None
    status: Any = None
    timestamp: Any = None
    extra: Any = None


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and "role" in value and ("content" in value or "tool_calls" in value)


def recognises(value: dict[str, Any]) -> bool:
    messages = value.get("messages", value.get("traj"))
    return is_message(value) or (isinstance(messages, list) and any(map(is_message, messages)))


class Reader:
    """A chat has no ids of its own, so each event's id is a hash of the chat up to it, which growing leaves alone."""

    agent = "openai-chat"

    def __init__(self, source: Source) -> None:
        self.source = source
        self.calls: dict[str | None, _Function] = {}
        self._loose: list[Record] = []
        self._so_far = ""

    def read(self, record: Record) -> None:
        line, value = record
        if isinstance(value, dict) and "role" in value:
            self._loose.append(record)
            return
        wrapper = value if isinstance(value, dict) else {"messages": value}
        messages = wrapper.get("messages", wrapper.get("traj"))
        if not isinstance(messages, list):
            raise InvalidInput('expected a message, a list of messages or an object with "messages"')
        self._chat(wrapper, [Record(line, message) for message in messages])

    def finish(self) -> None:
        self._chat({}, self._loose)

    def _chat(self, wrapper: dict[str, Any], records: list[Record]) -> None:
        messages = list(self._valid(records))
        if not messages:
            return
        name = "-".join(text_of(wrapper[key]) for key in _NAMING_KEYS if wrapper.get(key) is not None)
        first_reply = next((index for index, (*_, m) in enumerate(messages) if m.role == "assistant"), len(messages))
        opening = ids.digest([_essence(message, at) for _, at, message in messages[: first_reply + 1]])[:12]
        session = self.source.repeats.numbered(f"{name}/{opening}" if name else opening)
        talk = Conversation(self.source, self.agent, session)
        talk.now = next((at for _, at, _ in messages if at), None)
        self.calls, self._so_far = {}, name
        for number, (line, at, message) in enumerate(messages, 1):
            with self.source.at(line, f"message {number}"):
                talk.now = at or talk.now
                self._so_far = ids.digest(self._so_far, _essence(message, at))
                self.take(talk, message)
        self.close(talk, wrapper)

    def _valid(self, records: list[Record]) -> Iterator[tuple[int, datetime | None, Message]]:
        for number, (line, value) in enumerate(records, 1):
            with self.source.at(line, f"message {number}"):
                message = msgspec.convert(value, Message)
                message.role = message.role.strip().lower()
                if message.role not in _ROLES:
                    raise InvalidInput(f"its role is none of {', '.join(_ROLES)}")
                yield line, parse_time(_time_of(message), self.source.day_first), message

    def next_id(self) -> str:
        return self.source.repeats.numbered(f"{self.agent}:call:{self._so_far}")

    def take(self, talk: Conversation, message: Message) -> None:
        if message.role == "assistant":
            talk.agent_said(text_of(message.content))
            for call in _calls_in(message):
                # Ids repeat within a run, so a result answers the latest call that has its id.
                self.calls[call.id] = call.function
                talk.agent_called()
        elif message.role in ("tool", "function"):
            self._result(talk, message)
        elif results := _blocks(message, "tool_result"):
            for block in results:
                named = {"role": "tool", "tool_call_id": block.get("tool_use_id")}
                self._result(talk, msgspec.convert(block | named, Message))
        elif message.role == "user":
            talk.user_said(text_of(message.content))

    def close(self, talk: Conversation, wrapper: dict[str, Any]) -> None:
        talk.end_file()

    def outcome(self, message: Message) -> Outcome:
        return result_outcome(message.content, True if message.status == "error" else message.is_error)

    def _result(self, talk: Conversation, message: Message) -> None:
        call = self.calls.get(message.tool_call_id) or (_Function(message.name) if message.name else None)
        if call is None:
            raise InvalidInput("the result answers no call and names no tool")
        talk.tool_returned(self.next_id(), call.name, parse_embedded(call.arguments), self.outcome(message))


def result_outcome(content: Any, is_error: bool | None = None) -> Outcome:
    """Whether a tool's result reports an error. Its wording counts only if `is_error` does not say."""
    text = json.dumps(content, ensure_ascii=False) if isinstance(content, dict) else text_of(content)
    result = parse_embedded(text)
    if isinstance(result, dict):
        code = result.get("exit_code", result.get("returncode"))
        if isinstance(code, int) and code:
            streams = (result.get(key) for key in ("output", "stdout", "stderr", "error"))
            return Outcome(True, text_of(list(streams)), code)
        if result.get("error") or result.get("success") is False or result.get("status") == "error":
            return Outcome(True, text)
    if is_error or (is_error is None and _ERROR_OPENING.match(text)):
        return failed_with(text)
    return Outcome(users_refusal("", text) is not None, text)


def _calls_in(message: Message) -> list[_ToolCall]:
    calls = list(message.tool_calls or [])
    if message.function_call:
        calls.append(_ToolCall(message.function_call))
    for block in _blocks(message, "tool_use"):
        calls.append(_ToolCall(_Function(text_of(block.get("name")), block.get("input")), text_of(block.get("id"))))
    return calls


def _blocks(message: Message, kind: str) -> list[dict[str, Any]]:
    """Anthropic's messages look the same from outside, and keep calls and results in their content."""
    parts = message.content if isinstance(message.content, list) else []
    return [part for part in parts if isinstance(part, dict) and part.get("type") == kind]


def _essence(message: Message, at: datetime | None) -> list[Any]:
    calls = [(call.id, call.function.name, call.function.arguments) for call in _calls_in(message)]
    return [message.role, message.content or "", calls, str(at)]


def _time_of(message: Message) -> Any:
    match message.extra:
        case {"timestamp": moment} | {"response": {"created": moment}} if moment:
            return moment
    return message.timestamp
