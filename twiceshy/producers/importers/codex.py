"""Codex CLI rollouts: JSON lines of {timestamp, type, payload}."""

import re
import shlex
from typing import Any

import msgspec

from twiceshy.producers.importers import ids
from twiceshy.producers.importers.conversation import Conversation
from twiceshy.producers.importers.dates import parse_time
from twiceshy.producers.importers.imported import Record, Source
from twiceshy.producers.importers.json_records import parse_embedded
from twiceshy.producers.importers.outcomes import Outcome, text_of, users_refusal

AGENT = "codex"
# Rollouts have had several names for it. Hooks have this one, as Claude Code does.
SHELL = "Bash"

_SHELL_NAMES = frozenset({SHELL, "shell", "shell_command", "exec_command", "local_shell", "container.exec"})
_STILL_RUNNING = re.compile(r"(?m)^Process running with session ID (\d{1,20})\s*?$")
_SANDBOX = re.compile(r"failed in sandbox[^\n]{0,200}?exit code: (-?\d{1,10}), stdout: ")
_EXIT_CODE = re.compile(r"(?m)^(?:Exit code:|Process exited with code) (-?\d{1,10})\s*?$")
_REFUSED = re.compile(
    r"(?i)failed (?:in sandbox|to )|(?:execution )?error\b|err: |apply_patch verification failed|unsupported call"
    r"|\w+ failed: |patch rejected|command timed out|tool call (?:error|failed)"
    r"|(?:command|tool call) blocked by PreToolUse hook"
)


class _Line(msgspec.Struct):
    type: str
    payload: dict[str, Any]
    timestamp: Any = None


def recognises(value: dict[str, Any]) -> bool:
    return value.get("type") in ("session_meta", "response_item", "event_msg", "turn_context") and "payload" in value


def call_of(tool: str, args: Any) -> tuple[str, Any]:
    """A call in the one form that both a hook and a rollout can give."""
    command = args.get("command", args.get("cmd", args.get("input"))) if isinstance(args, dict) else None
    if tool == "apply_patch" and isinstance(command, str):
        return tool, command
    if tool not in _SHELL_NAMES:
        return tool, args
    if isinstance(command, list):
        words = [text_of(word) for word in command]
        runs_a_line = len(words) == 3 and words[0].endswith("sh") and words[1] in ("-c", "-lc")
        command = words[2] if runs_a_line else shlex.join(words)
    return SHELL, {"command": command} if isinstance(command, str) else args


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
        self._call_of_process: dict[str, str] = {}
        self._awaited_echo: tuple[str, list[str]] | None = None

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
            self._calls[call_id] = call_of(text_of(payload.get("name")) or SHELL, parse_embedded(args))
            self._awaited_echo = None
            talk.agent_called()
        elif kind in ("function_call_output", "custom_tool_call_output") and call_id in self._calls:
            self._output(call_id, payload.get("output"))
        elif kind == "exec_command_end" and call_id in self._calls:
            self._command_ended(call_id, payload)
        elif kind == "user_message" or (kind == "message" and payload.get("role") == "user"):
            self._user(kind, text_of(payload.get("message", payload.get("content"))))
        elif kind == "agent_message" or (kind == "message" and payload.get("role") == "assistant"):
            self._awaited_echo = None
            talk.agent_said(text_of(payload.get("message", payload.get("content"))))
        elif kind == "task_complete":
            talk.end_turn()

    def finish(self) -> None:
        self._talk.end_file()

    def _output(self, call_id: str, output: Any) -> None:
        tool, args = self._calls[call_id]
        outcome = outcome_of(output)
        if tool == "write_stdin" and isinstance(args, dict) and outcome.exit_code is not None:
            # The exit code of a long command comes with the call that polls it.
            started_by = self._call_of_process.pop(text_of(args.get("session_id")), None)
            if started_by is not None:
                del self._calls[call_id]
                call_id = started_by
        elif tool == SHELL and (running := _STILL_RUNNING.search(text_of(output).partition("\nOutput:")[0][:500])):
            self._call_of_process[running[1]] = call_id
            return
        self._returned(call_id, outcome)

    def _command_ended(self, call_id: str, payload: dict[str, Any]) -> None:
        """Some versions write this before the call's output, in time for the hook."""
        code = payload.get("exit_code")
        streams = text_of(payload.get("aggregated_output")) or text_of([payload.get("stdout"), payload.get("stderr")])
        # With a negative code the command never ran or was stopped, and only the call's output says why.
        if isinstance(code, int) and (code == 0 or (code > 0 and streams)):
            self._returned(call_id, Outcome(code != 0, streams, code))

    def _returned(self, call_id: str, outcome: Outcome) -> None:
        if call := self._calls.pop(call_id, None):
            self._talk.tool_returned(ids.call_id(AGENT, self._talk.session, call_id), *call, outcome)

    def _user(self, kind: str, text: str) -> None:
        """A person's message is written twice, as an item and as an event, in either order."""
        text = re.sub(r"</?image\b[^<>\n]{0,100}>", "", text).strip()
        if self._awaited_echo == (kind, text.split()):
            self._awaited_echo = None
        else:
            self._awaited_echo = "message" if kind == "user_message" else "user_message", text.split()
            self._talk.user_said(text)
