"""Gemini CLI."""

from twiceshy.integrations.coding_agents.hosts.base import Host, Reply
from twiceshy.integrations.coding_agents.payloads import Moment, Payload
from twiceshy.producers.importers import gemini
from twiceshy.producers.importers.outcomes import Outcome, text_of


class Gemini(Host):
    name, title = gemini.AGENT, "Gemini CLI"
    events = {
        "SessionStart": Moment.START,
        "BeforeAgent": Moment.PROMPT,
        "BeforeTool": Moment.BEFORE_CALL,
        "AfterTool": Moment.AFTER_CALL,
        "AfterAgent": Moment.STOP,
    }
    names_calls = False

    def folder(self, payload: Payload) -> str | None:
        return gemini.folder_of(payload.cwd or "", payload.tool_input if _is_shell(payload) else None)

    def outcome(self, payload: Payload) -> Outcome | None:
        if error := _error(payload):
            return Outcome(True, error)
        # A file that was read may quote a shell's report.
        return gemini.shell_outcome(_content(payload)) if _is_shell(payload) else Outcome(False, _content(payload))

    def was_interrupted(self, payload: Payload) -> bool:
        return _is_shell(payload) and gemini.did_not_end(gemini.shell_outcome(_content(payload)))

    def prompt(self, payload: Payload) -> str:
        return gemini.typed_part(payload.prompt or "")

    def answer(self, payload: Payload) -> str:
        return (payload.prompt_response or "").removeprefix("[no response text]")

    def takes_context(self, moment: Moment) -> bool:
        return moment not in (Moment.BEFORE_CALL, Moment.STOP)

    def needs_block(self, payload: Payload) -> bool:
        # A resumed session's history leaves out what a hook added at its start.
        return True

    def delegates(self, payload: Payload) -> bool:
        given = payload.tool_input
        return payload.tool_name == "invoke_agent" and isinstance(given, dict) and isinstance(given.get("prompt"), str)

    def tell(self, payload: Payload, text: str, *, matters: bool = True) -> Reply:
        if payload.hook_event_name == "BeforeTool":
            if not self.delegates(payload):
                return {"systemMessage": text}
            prompt = f"{payload.tool_input['prompt']}\n\n<hook_context>{text}</hook_context>"
            briefed = payload.tool_input | {"prompt": prompt}
            return {"hookSpecificOutput": {"hookEventName": "BeforeTool", "tool_input": briefed}}
        # After a tool's error the model gets no context, but it does get a reason. The call has failed either way.
        if matters and (error := _error(payload)):
            return self.deny(payload, f"{error}\n\n{text}")
        return super().tell(payload, text)

    def deny(self, payload: Payload, reason: str) -> Reply:
        return {"decision": "deny", "reason": reason}


def _is_shell(payload: Payload) -> bool:
    return "shell" in (payload.tool_name or "")


def _error(payload: Payload) -> str:
    response = payload.tool_response
    if not isinstance(response, dict) or not (error := response.get("error")):
        return ""
    return text_of(error.get("message") if isinstance(error, dict) else error) or _content(payload) or "error"


def _content(payload: Payload) -> str:
    response = payload.tool_response
    return gemini.unwrapped(text_of(response.get("llmContent") if isinstance(response, dict) else response))
