"""Tells mistakes from failures that teach nothing."""

from twiceshy.fingerprint.echo import strip_echo
from twiceshy.fingerprint.signature import error_text


def is_mistake(tool: str, error: str | BaseException, args: object = None, exit_code: int | None = None) -> bool:
    text = error_text(error)
    if text.strip():
        return bool(strip_echo(text).strip())
    return not (exit_code in (None, 1) and "grep" in str(args))
