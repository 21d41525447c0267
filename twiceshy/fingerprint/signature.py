"""From a tool and its error to a signature."""

import hashlib
import re
import traceback

import msgspec

from twiceshy.fingerprint.echo import strip_echo

VERSION = 1


class Fingerprint(msgspec.Struct, frozen=True):
    signature: str
    text: str


def sign(tool: str, text: str) -> Fingerprint:
    digest = hashlib.sha256(f"{tool}\n{text}".encode(errors="replace")).hexdigest()
    return Fingerprint(digest[:12], text[:300])


def error_text(error: str | BaseException) -> str:
    return error if isinstance(error, str) else "".join(traceback.format_exception(error))


def fingerprint(tool: str, error: str | BaseException, exit_code: int | None = None) -> Fingerprint:
    lines = [line for line in strip_echo(error_text(error)).splitlines() if line.strip()]
    if not lines:
        return sign(tool, "no output" if exit_code is None else f"exit code {exit_code}, no output")
    return sign(tool, " ".join(re.sub(r"\b\d{4,}\b", "N", lines[-1]).split()))


def fingerprint_prose(tool: str, text: str) -> Fingerprint:
    text = " ".join(text.split())
    return Fingerprint(sign(tool, text.casefold().rstrip(".!?")).signature, text[:300])
