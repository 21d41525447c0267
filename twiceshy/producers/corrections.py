"""Whether a user's message says that the agent got something wrong, and the event that the message becomes."""

import os
import pkgutil
import re
from collections.abc import Callable
from typing import Any, TypeAlias

from twiceshy.producers.correction_cues import has_cue
from twiceshy.schemas.errors import InvalidInput
from twiceshy.schemas.events import Correction, Request

Classifier: TypeAlias = Callable[[str], bool]

# A path such as /etc/hosts is no command.
_SLASH_COMMAND = re.compile(r"/[A-Za-z][\w:-]*(?:\s|$)")
_HOST_NOTICES = (
    "[Request interrupted by user",
    "Caveat: The messages below were generated",
    "This session is being continued from a previous conversation",
    "# AGENTS.md instructions for ",
    "Stop hook feedback:",
)
# Tags that hosts put in the user's turn. People also write tags, so these go by name.
_HOST_TAG = re.compile(
    r"\s*<((?:local-)?command-[a-z]+|bash-(?:input|stdout|stderr)|system[-_][a-z-]+|ide_[a-z_]+|[a-z-]+-hook"
    r"|task-notification|teammate-message|user-memory-input|environment_context|user_instructions|user_shell_command"
    r"|turn_aborted|subagent_notification|hook_context|session_context)(?:\s[^<>]{0,500})?>"
)
# Codex's editor extension puts the open files first.
_REQUEST_HEADING = "## My request for Codex:"


def is_correction(text: str) -> bool:
    """True if the message says that the last answer or action was wrong, or did not work."""
    return has_cue(typed_text(text))


def typed_text(text: str) -> str:
    """What the person wrote in a user turn: empty for a slash command, an interrupt or a host's own notice."""
    start = 0
    while tag := _HOST_TAG.match(text, start):
        closing = f"</{tag[1]}>"
        end = text.find(closing, tag.end())
        if end < 0:
            return ""
        start = end + len(closing)
    text = text[start:].strip()
    if text.startswith("# Context from my IDE setup"):
        text = text.partition(_REQUEST_HEADING)[2].strip()
    return "" if text.startswith(_HOST_NOTICES) or _SLASH_COMMAND.match(text) else text


def user_message(text: str, *, classifier: Classifier = is_correction, **envelope: Any) -> Correction | Request | None:
    """The event for a user turn, or None if no person asked anything. `envelope` is id, at, session and the like."""
    typed = typed_text(text)
    if not typed:
        return None
    return Correction(message=typed, **envelope) if classifier(typed) else Request(text=typed, **envelope)


def configured_classifier() -> Classifier:
    """The function that TWICESHY_CLASSIFIER names as `module:function`, else `is_correction`."""
    name = os.environ.get("TWICESHY_CLASSIFIER", "").strip()
    if not name:
        return is_correction
    advice = "Set it to module:function, with the module on Python's path, or unset it."
    try:
        classifier: Classifier = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidInput(f"TWICESHY_CLASSIFIER={name} cannot be loaded: {error}. {advice}") from error
    if not callable(classifier):
        raise InvalidInput(f"TWICESHY_CLASSIFIER={name} is not a function. {advice}")
    return classifier
