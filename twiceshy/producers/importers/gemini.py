"""Gemini CLI sessions: one JSON document, or a header line and then a line for each state of a message."""

import re
from typing import Any

import msgspec

from twiceshy.producers.corrections import typed_text
from twiceshy.producers.importers import ids
from twiceshy.producers.importers.conversation import Conversation
from twiceshy.producers.importers.dates import parse_time
from twiceshy.producers.importers.imported import Record, Source
from twiceshy.producers.importers.outcomes import Outcome, text_of

AGENT = "gemini"

_EXIT_CODE = re.compile(r"(?m)^Exit Code: (-?\d{1,10}|\(none\))")


class _Call(msgspec.Struct):
    name: str
    args: Any = None
    status: str = ""
    result: Any = None
    timestamp: Any = None
    result_display: Any = msgspec.field(default=None, name="resultDisplay")


class _Message(msgspec.Struct, rename="camel"):
    type: str
    content: Any = None
    timestamp: Any = None
    tool_calls: list[Any] | None = None


def recognises(value: dict[str, Any]) -> bool:
    return "sessionId" in value and ("projectHash" in value or ("messages" in value and "startTime" in value))


def typed_part(prompt: str) -> str:
    """What hooks added, and the contents of files that were named with @, follow what the user typed."""
    return typed_text(prompt).partition("--- Content from referenced files")[0].partition("<hook_context>")[0]


def shell_outcome(report: str) -> Outcome:
    """A shell command "succeeds" whatever its exit code, which stands in a report around its output."""
    codes = list(_EXIT_CODE.finditer(report))
    if not codes or codes[-1][1] in ("0", "(none)"):
        return Outcome(False)
    body = report[: codes[-1].start()].rstrip()
    if start := re.search(r"(?m)^(?:Output|Stdout): ?", body):
        body = body[start.end() :]
    body = body.removesuffix("Error: (none)").rstrip().removesuffix("Stderr: (empty)").rstrip()
    return Outcome(True, body.removeprefix("(empty)").lstrip("\r\n"), int(codes[-1][1]))


def _outcome(call: _Call) -> Outcome:
    part = call.result[0] if isinstance(call.result, list) and call.result else call.result
    match part:
        case {"functionResponse": {"response": {"error": error}}} if error:
            text = text_of(error.get("message") if isinstance(error, dict) else error)
            # The prefix marks an error that the hook passed on with a hint.
            return Outcome(True, text.removeprefix("Tool result blocked: "))
        case {"functionResponse": {"response": {"output": output}}}:
            text = text_of(output)
        case _:
            text = text_of(part)
    if call.status == "error":
        return Outcome(True, text or text_of(call.result_display))
    # A file that was read may quote such a report.
    return shell_outcome(text) if "shell" in call.name else Outcome(False)


class Reader:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._talk = Conversation(source, AGENT, None)
        self._messages: dict[str | int, Record] = {}

    def read(self, record: Record) -> None:
        value = msgspec.convert(record.value, dict[str, Any])
        if "sessionId" in value:
            self.finish()
            self._talk = Conversation(self._source, AGENT, text_of(value["sessionId"]))
        for message in [value] if "type" in value else msgspec.convert(value.get("messages", []), list[Any]):
            name = text_of(message.get("id")) if isinstance(message, dict) else ""
            self._messages[name or len(self._messages)] = Record(record.line, message)

    def finish(self) -> None:
        for number, (line, value) in enumerate(self._messages.values(), 1):
            with self._source.at(line, f"message {number}"):
                message = msgspec.convert(value, _Message)
                self._talk.now = parse_time(message.timestamp, self._source.day_first) or self._talk.now
                if message.type == "user":
                    self._talk.user_said(typed_part(text_of(message.content)))
                elif message.type == "gemini":
                    self._talk.agent_said(text_of(message.content))
                for call in message.tool_calls or []:
                    with self._source.at(line, f"a call in message {number}"):
                        self._call(msgspec.convert(call, _Call))
        self._messages.clear()
        self._talk.end_file()

    def _call(self, call: _Call) -> None:
        talk = self._talk
        talk.agent_called()
        if call.status in ("success", "error"):
            talk.now = parse_time(call.timestamp, self._source.day_first) or talk.now
            outcome = _outcome(call)
            event_id = ids.unnamed_call_id(AGENT, talk.session, call.name, call.args, failed=outcome.failed)
            talk.tool_returned(self._source.repeats.numbered(event_id), call.name, call.args, outcome)
