"""What the hosts have in common. Their hooks are modelled on Claude Code's."""

from collections.abc import Iterable
from typing import Any

from twiceshy.integrations.coding_agents.payloads import Moment, Payload
from twiceshy.producers.importers.claude_background import Ended
from twiceshy.producers.importers.outcomes import Outcome

Reply = dict[str, Any]


class Host:
    name: str
    title: str
    events = {
        "SessionStart": Moment.START,
        "UserPromptSubmit": Moment.PROMPT,
        "PreToolUse": Moment.BEFORE_CALL,
        "PostToolUse": Moment.AFTER_CALL,
        "Stop": Moment.STOP,
        "SubagentStart": Moment.START,
        "SubagentStop": Moment.STOP,
    }
    names_calls = True

    def normalised(self, payload: Payload) -> Payload:
        return payload

    def transcript(self, payload: Payload) -> str | None:
        return payload.agent_transcript_path if payload.agent_id else payload.transcript_path

    def call(self, payload: Payload) -> tuple[str, Any]:
        return payload.tool_name or "", payload.tool_input

    def folder(self, payload: Payload) -> str | None:
        """Where the call runs."""
        return payload.cwd

    def outcome(self, payload: Payload) -> Outcome | None:
        """None if the payload does not say whether the call worked."""
        raise NotImplementedError

    def guess(self, payload: Payload, *, has_transcript: bool) -> Outcome | None:
        """For a call whose outcome neither the payload nor the transcript has stated so far."""
        return None

    def was_interrupted(self, payload: Payload) -> bool:
        response = payload.tool_response
        return bool(payload.is_interrupt) or (isinstance(response, dict) and response.get("interrupted") is True)

    def task_started(self, payload: Payload) -> str | None:
        """The name of the background task in which the call goes on."""
        return None

    def tasks_ended(self, payload: Payload) -> Iterable[Ended]:
        return ()

    def prompt(self, payload: Payload) -> str:
        return payload.prompt or ""

    def answer(self, payload: Payload) -> str:
        return payload.last_assistant_message or ""

    def takes_context(self, moment: Moment) -> bool:
        # Context at a stop would prolong the turn.
        return moment is not Moment.STOP

    def needs_block(self, payload: Payload) -> bool:
        """A session that is resumed or forked has the block in its history."""
        return payload.source not in ("resume", "fork")

    def delegates(self, payload: Payload) -> bool:
        """Whether the call starts a subagent that gets no start of its own."""
        return False

    def tell(self, payload: Payload, text: str, *, matters: bool = True) -> Reply:
        """`matters` is false for a text with no advice in it."""
        return {"hookSpecificOutput": {"hookEventName": payload.hook_event_name, "additionalContext": text}}

    def deny(self, payload: Payload, reason: str) -> Reply:
        decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": payload.hook_event_name, **decision}}
