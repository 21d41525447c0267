"""Codex CLI rollouts: JSON lines of {timestamp, type, payload}."""

import re
from typing import Any

import msgspec

from twiceshy.producers.importers import ids
from twiceshy.producers.importers.conversation import Conversation
from twiceshy.producers.importers.dates import parse_time
from twiceshy.producers.importers.imported import Record, Source
from twiceshy.producers.importers.json_records import parse_embedded
from twiceshy.producers.importers.outcomes import Outcome, text_of, users_refusal

AGENT = "codex"

_SANDBOX = re.compile(r"failed in sandbox[^\n]{0,200}?exit code: (-?\d{1,10}), stdout: ")
_EXIT_CODE = re.compile(r"(?m)^(?:Exit code:|Process exited with code) (-?\d{1,10})\s*?$")
_REFUSED = re.compile(
    r"(?i)failed (?:in sandbox|to )|(?:execution )?error\b|err: |apply_patch verification failed|unsupported call"
    r"|\w+ failed: |patch rejected|command timed out|tool call (?:error|failed)"
)


class _Line(msgspec.Struct):
    type: str
    payload: dict[str, Any]
    timestamp: Any = None


def recognises(value: dict[str, Any]) -> bool:
    return value.get("type") in ("session_meta", "response_item", "event_msg", "turn_context") and "payload" in value


def outcome_of(output: Any) -> Outcome:
    """Codex has no error flag. Each version has had its own way to state the exit code."""
    parsed = parse_embedded(output)
    if isinstance(parsed, dict) and isinstance(parsed.get("metadata"), dict):
        code = msgspec.convert(parsed["metadata"].get("exit_code"), int | None, strict=False)
        return Outcome(bool(code), text_of(parsed.get("output")), code)
    if isinstance(output, dict):
        return Outcome(output.get("success") is False, text_of(output.get("content")))
    text = text_of(output)
    if sandbox := _SANDBOX.match(text):
        stdout, _, stderr = text[sandbox.end() :].partition(", stderr: ")
        return Outcome(True, "\n".join(filter(None, (stdout, stderr))), int(sandbox[1]))
    header, marker, body = text.partition("\nOutput:")
    if marker and (found := _EXIT_CODE.search(header[:500])):
        return Outcome(int(found[1]) != 0, body.lstrip("\r\n"), int(found[1]))
    return Outcome(bool(_REFUSED.match(text)) or users_refusal("", text) is not None, text)


class Reader:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._talk = Conversation(source, AGENT, None)
        self._calls: dict[str, tuple[str, Any]] = {}
        self._awaited_echo: tuple[str, str] | None = None

    def read(self, record: Record) -> None:
        line = msgspec.convert(record.value, _Line)
        payload, kind = line.payload, text_of(line.payload.get("type"))
        if line.type == "session_meta":
            self._talk.end_file()
            self._talk = Conversation(self._source, AGENT, text_of(payload.get("id")))
        talk = self._talk
        with self._source.at(record.line, "kept with the time of the line before"):
            talk.now = parse_time(line.timestamp, self._source.day_first) or talk.now
        call_id = text_of(payload.get("call_id"))
        if kind in ("function_call", "custom_tool_call", "local_shell_call"):
            args = payload.get("arguments", payload.get("input", payload.get("action")))
            self._calls[call_id] = text_of(payload.get("name")) or "shell", parse_embedded(args)
            self._awaited_echo = None
            talk.agent_called()
        elif kind in ("function_call_output", "custom_tool_call_output") and call_id in self._calls:
            event_id = ids.call_id(AGENT, talk.session, call_id)
            talk.tool_returned(event_id, *self._calls.pop(call_id), outcome_of(payload.get("output")))
        elif kind == "user_message" or (kind == "message" and payload.get("role") == "user"):
            self._user(kind, text_of(payload.get("message", payload.get("content"))))
        elif kind == "agent_message" or (kind == "message" and payload.get("role") == "assistant"):
            self._awaited_echo = None
            talk.agent_said(text_of(payload.get("message", payload.get("content"))))
        elif kind == "task_complete":
            talk.end_turn()

    def finish(self) -> None:
        self._talk.end_file()

    def _user(self, kind: str, text: str) -> None:
        """A person's message is written twice, as an item and as an event, in either order."""
        text = re.sub(r"</?image\b[^<>\n]{0,100}>", "", text).strip()
        if self._awaited_echo == (kind, text):
            self._awaited_echo = None
        else:
            self._awaited_echo = "message" if kind == "user_message" else "user_message", text
            self._talk.user_said(text)
