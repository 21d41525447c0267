"""From a tool and its error to a signature."""

import traceback
import unicodedata
from functools import lru_cache
from hashlib import sha256

import msgspec

from twiceshy.fingerprint.echo import strip_echo
from twiceshy.fingerprint.masks import mask_prose
from twiceshy.fingerprint.normalise import normalise
from twiceshy.fingerprint.spelling import plainly
from twiceshy.fingerprint.tools import family
from twiceshy.redaction import redact
from twiceshy.regexes import regex
from twiceshy.schemas.clipping import clip

# Raised by every release that changes any signature, so that stored views are rebuilt.
VERSION = 2
MAX_TEXT_CHARS = 300
_MAX_REMEMBERED_CHARS = 1000
_HEAD_CHARS, _TAIL_CHARS = 170, 110
_SPACE_AT_PUNCTUATION = regex(r" (?=[,;:])|(?<=[,;:]) ")


class Fingerprint(msgspec.Struct, frozen=True):
    signature: str
    """12 hex digits of a SHA-256 over the tool and the normalised error."""
    text: str
    """The normalised error: one printable line of at most 300 characters."""


def fingerprint(tool: str, error: str | BaseException, exit_code: int | None = None) -> Fingerprint:
    """Identifies the mistake behind a failure. The exit code counts only when the output states no error."""
    return fingerprint_redacted(tool, redact(error_text(error)), exit_code)


def fingerprint_redacted(tool: str, error: str, exit_code: int | None = None) -> Fingerprint:
    """`fingerprint` for a caller that has just redacted the text, which is the larger part of the cost."""
    if len(error) <= _MAX_REMEMBERED_CHARS:
        return _remembered(tool, error, exit_code)
    return sign(tool, normalise(clip(error), exit_code).text)


# Mistakes repeat, often word for word. The keys are redacted, so no secret lingers here.
@lru_cache(maxsize=4096)
def _remembered(tool: str, error: str, exit_code: int | None) -> Fingerprint:
    return sign(tool, normalise(error, exit_code).text)


def fingerprint_prose(tool: str, text: str) -> Fingerprint:
    """Identifies a sentence that a person or a model wrote. Case, spacing and end punctuation do not count."""
    line = mask_prose(_printable(strip_echo(clip(redact(text)))))
    key = unicodedata.normalize("NFKC", line).casefold().replace("’", "'").rstrip(" .!?,;:。")
    return Fingerprint(_digest(tool + "\n" + _SPACE_AT_PUNCTUATION.sub("", key)), _bounded(line))


def sign(tool: str, text: str) -> Fingerprint:
    """The fingerprint of text that is already normalised."""
    return _signed(family(tool), _bounded(_printable(text)) or "no output")


@lru_cache(maxsize=4096)
def _signed(tool: str, text: str) -> Fingerprint:
    return Fingerprint(_digest(f"{tool}\n{plainly(text)}"), text)


def error_text(error: str | BaseException) -> str:
    """An exception as Python prints it, causes included. Text is returned as it is."""
    return error if isinstance(error, str) else "".join(traceback.format_exception(error))


def _digest(text: str) -> str:
    return sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]


def _printable(text: str) -> str:
    if not text.isprintable():
        text = "".join(char if char.isprintable() else " " for char in text)
    return " ".join(text.split()) if "  " in text else text.strip()


def _bounded(text: str) -> str:
    if len(text) <= MAX_TEXT_CHARS:
        return text
    # The digest stands in for the middle, so errors that differ only there stay apart.
    return f"{text[:_HEAD_CHARS].rstrip()} …{_digest(text)}… {text[-_TAIL_CHARS:].lstrip()}"
