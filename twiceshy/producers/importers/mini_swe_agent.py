"""mini-swe-agent trajectories: a chat in which each reply holds one command and the next message its result."""

import re
from typing import Any

from twiceshy.producers.importers import chat
from twiceshy.producers.importers.conversation import Conversation
from twiceshy.producers.importers.outcomes import Outcome, text_of

_COMMAND = re.compile(r"```(?:bash|mswea_bash_command)[ \t]*\r?\n")
_RETURN_CODE = re.compile(r"<returncode>(-?\d{1,10})</returncode>")


def recognises(value: dict[str, Any]) -> bool:
    if not chat.recognises(value):
        return False
    if text_of(value.get("trajectory_format")).startswith("mini-swe-agent"):
        return True
    messages = value.get("messages")
    return isinstance(messages, list) and any(
        chat.is_message(message) and _RETURN_CODE.match(text_of(message.get("content"))) for message in messages
    )


def _between(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0].strip("\r\n")


def _outcome(text: str) -> Outcome | None:
    """None for a message that is no result, such as a complaint about the reply's format."""
    if text.startswith("The last command <command>"):
        return Outcome(True, "The command timed out and has been killed.")
    found = _RETURN_CODE.search(text, 0, 2000)
    if not found:
        return None
    if text[found.end() :].lstrip().startswith("<warning>"):
        output = f"{_between(text, 'output_head')}\n[...cut...]\n{_between(text, 'output_tail')}"
    else:
        output = _between(text, "output") or _between(text, "exception")
    return Outcome(int(found[1]) != 0, output, int(found[1]))


class Reader(chat.Reader):
    agent = "mini-swe-agent"
    _command: str | None = None
    _started = False

    def take(self, talk: Conversation, message: chat.Message) -> None:
        text = text_of(message.content)
        if message.role == "assistant":
            super().take(talk, message)
            opening = _COMMAND.search(text)
            self._command = text[opening.end() :].partition("\n```")[0].strip() if opening else None
            self._started = True
            talk.agent_called()
        elif message.role != "user":
            super().take(talk, message)
        elif not self._started:
            talk.user_said(_between(text, "pr_description") or text)
        elif self._command is not None and (outcome := _outcome(text)):
            talk.tool_returned(self.next_id(), "bash", {"command": self._command}, outcome)
            self._command = None

    def outcome(self, message: chat.Message) -> Outcome:
        return _outcome(text_of(message.content)) or super().outcome(message)

    def close(self, talk: Conversation, wrapper: dict[str, Any]) -> None:
        self._command, self._started = None, False
        match wrapper:
            case {"info": {"exit_status": "LimitsExceeded"}}:
                talk.ran_out(self.next_id(), "LimitsExceeded")
            case {"info": {"exit_status": "Submitted"}}:
                talk.end_turn()
