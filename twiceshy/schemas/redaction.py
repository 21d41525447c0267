"""Take secrets out of text and JSON. Standard library only and cheap to import, because the hook uses it too."""

from __future__ import annotations

import re

from twiceshy.schemas.escapes import uncovered
from twiceshy.schemas.secret_names import MAYBE_SECRET, SECRET, looks_generated, secrecy
from twiceshy.schemas.secret_shapes import ATTACHED_ONLY, PROGRAM_FLAGS, RULES, takes_secret
from twiceshy.schemas.secret_values import REDACTED, is_placeholder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = ["REDACTED", "may_hold_secret", "redact", "redact_json"]

_COMMONEST_FIRST = " eta0123456789oinrlcdm.:fsuphvgby_-wxk="
# One replacement can uncover another. Real text settles in the second pass.
_MAX_PASSES = 6


def _cue_pattern() -> str:
    """Any cue, entered at its rarest character: the regex engine skips all other characters at full speed."""
    branches: dict[str, list[str]] = {}
    for cue in sorted({cue for cues, _ in RULES for cue in cues}):
        rarest = max(cue, key=lambda char: _COMMONEST_FIRST.find(char) % 100)
        head, _, tail = cue.partition(rarest)
        branches.setdefault(rarest, []).append(re.escape(tail) + (f"(?<={re.escape(cue)})" if head else ""))
    return "|".join(f"{re.escape(char)}(?:{'|'.join(tails)})" for char, tails in branches.items())


_find_cue = re.compile(_cue_pattern()).search


def may_hold_secret(text: str) -> bool:
    """False only if there is nothing to redact in this text, or in the JSON it spells without \\u escapes."""
    return "\x1b" in text or _find_cue(text.lower()) is not None


def redact(text: str) -> str:
    """Each secret becomes `[REDACTED]`. A text with none is returned as the same object."""
    if "\x1b" not in text and "\\u00" not in text:
        return _redact_as_written(text)
    # A colour code between a name and its value would hide the secret. The text loses its codes only if one did.
    as_written, plain = _redact_as_written(text), uncovered(text)
    hidden = _redact_as_written(plain)
    return as_written if hidden in (plain, uncovered(as_written)) else hidden


def _redact_as_written(text: str) -> str:
    if _find_cue(text.lower()) is None:
        return text
    for _ in range(_MAX_PASSES):
        changed, lowered = text, text.lower()
        for cues, hide in RULES:
            for cue in cues:
                if cue in lowered:
                    changed = hide(changed)
                    break
        if changed == text:
            break
        text = changed
    return text


def redact_json(value: Any) -> Any:
    """Redact every string and key, and whatever a key or flag names as a secret. The input is never changed."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, dict):
        return _redact_object(value)
    if isinstance(value, list | tuple):
        return _same_or(value, _redact_argv([redact_json(item) for item in value]))
    return value


def _redact_object(mapping: dict[Any, Any]) -> dict[Any, Any]:
    result, changed = {}, False
    for key, value in mapping.items():
        # Kubernetes and HAR files spell a variable or header as {"name": ..., "value": ...}.
        name = mapping.get("name", mapping.get("key")) if key == "value" else key
        new_key, new_value = redact_json(key), _redact_named(name, value)
        changed = changed or new_key is not key or new_value is not value
        result[new_key] = new_value
    return result if changed else mapping


def _redact_named(name: Any, value: Any) -> Any:
    if isinstance(name, str) and may_hold_secret(name) and "=" not in name and name.count(" ") < 4:
        level = secrecy(name)
        is_folder = name.lower().endswith("pwd") and isinstance(value, str) and value.startswith("/")
        if level == SECRET and not is_folder:
            return _blank(value)
        if level == MAYBE_SECRET and isinstance(value, str) and looks_generated(value):
            return REDACTED
        if name == "auth" and isinstance(value, list | tuple) and len(value) == 2:
            return _same_or(value, [redact_json(value[0]), _blank(value[1])])
    return redact_json(value)


def _blank(value: Any) -> Any:
    if isinstance(value, dict):
        blanked = {redact_json(key): _blank(item) for key, item in value.items()}
        return value if blanked == value else blanked
    if isinstance(value, list | tuple):
        return _same_or(value, [_blank(item) for item in value])
    if value is None or isinstance(value, bool):
        return value
    return redact(value) if isinstance(value, str) and is_placeholder(value) else REDACTED


def _redact_argv(items: list[Any]) -> list[Any]:
    program = ""
    for index, item in enumerate(items):
        if not isinstance(item, str):
            continue
        following = items[index + 1] if index + 1 < len(items) else None
        if not item.startswith("-"):
            if may_hold_secret(item) and not (index and items[index - 1] in ("-name", "-iname")):
                command = item.rpartition("/")[2].removeprefix("un")
                program = next((name for name in PROGRAM_FLAGS if command.startswith(name)), program)
                if len(items) == 2 and item.lower().startswith(("x-", "authorization", "cookie")) and index == 0:
                    items[1] = _redact_named(item, following)
        elif item in PROGRAM_FLAGS.get(program, ()):
            if program not in ATTACHED_ONLY and following is not None and takes_secret(program, str(following)):
                items[index + 1] = _blank(following)
            program = "" if program == "sshpass" else program
        elif item[:2] in PROGRAM_FLAGS.get(program, ()) and takes_secret(program, item[2:]):
            items[index] = item if is_placeholder(item[2:]) else item[:2] + REDACTED
        elif following is not None and "=" not in item and not str(following).startswith("--"):
            items[index + 1] = _redact_named(item, following) if may_hold_secret(item) else following
    return items


def _same_or(original: list[Any] | tuple[Any, ...], items: list[Any]) -> Any:
    return original if all(new is old for new, old in zip(items, original, strict=True)) else items
