"""Make an event safe to keep: secrets redacted, long text clipped. Producers do it, and the consumer again."""

import hashlib
import re
import reprlib
from typing import Any

import msgspec

from twiceshy.schemas.clipping import clip
from twiceshy.schemas.codec import check_record, decode_event, encode_event
from twiceshy.schemas.errors import InvalidInput
from twiceshy.schemas.events import Event
from twiceshy.schemas.limits import MAX_NAME_CHARS, MAX_TEXT_BYTES
from twiceshy.schemas.redaction import may_hold_secret, redact, redact_json

_NAME_FIELDS = frozenset({"id", "session", "agent", "host", "tool", "pattern", "task", "fingerprint", "source", "name"})
_FREE_FIELDS = frozenset({"args", "avoid_args"})
_MAX_ARGS_BYTES = 4 * MAX_TEXT_BYTES
# JSON can hold these only as \u escapes, so an entry with one never takes the fast path.
_UNFIT_FOR_KEYS = re.compile(r"[\x00\x1f\ud800-\udfff]")


def to_entry(event: Event) -> tuple[Event, bytes]:
    """An event as it will be stored, and its bytes. Raises `InvalidInput` for one that the consumer would refuse."""
    try:
        raw = encode_event(event)
        if _is_clean(raw):
            return decode_event(raw), raw
    except (TypeError, ValueError, RecursionError):
        pass  # Callers hand over arbitrary objects, which the slow path turns into JSON.
    raw = _sanitized(event)
    return decode_event(raw), raw


def from_entry(raw: bytes) -> Event:
    """Decode a stream entry, which a plain XADD may have written with its secrets still in it."""
    event = decode_event(raw)
    return event if _is_clean(raw) else decode_event(_sanitized(event))


def safe_name(name: str) -> str:
    """A name that can be a key. One that had to change gains a digest, so that two names never become one."""
    safe = _UNFIT_FOR_KEYS.sub(" ", redact(name))
    if safe == name and len(name) <= MAX_NAME_CHARS:
        return name
    readable = re.sub(r"[^\w./-]+", " ", safe[:200].partition("[REDACTED]")[0]).strip()
    return f"{readable}~{hashlib.sha256(ascii(name).encode()).hexdigest()[:12]}"


def _is_clean(raw: bytes) -> bool:
    return len(raw) <= MAX_TEXT_BYTES and b"\\u" not in raw and not may_hold_secret(raw.decode())


def _sanitized(event: Event) -> bytes:
    fields: dict[str, Any] = {"type": event.__struct_config__.tag}
    for name, value in msgspec.structs.asdict(event).items():
        if value is None or (name == "v" and value == 1) or value is False:
            continue
        if name in _NAME_FIELDS and isinstance(value, str):
            fields[name] = safe_name(value)
        else:
            fields[name] = _safe_value(value, whole=name not in _FREE_FIELDS)
    return msgspec.json.encode(fields)


def _safe_value(value: Any, *, whole: bool) -> Any:
    if isinstance(value, str):
        return _clipped(redact(value))
    try:
        plain = msgspec.to_builtins(value, str_keys=True, enc_hook=repr)
        safe = _clipped(redact_json(_as_lists(plain)))
        encoded = msgspec.json.encode(safe)
        check_record(b"[" + encoded[: _MAX_ARGS_BYTES + 1] + b"]")
    except (TypeError, RecursionError, InvalidInput):
        if whole:
            raise InvalidInput(f"not a valid event: {redact(reprlib.repr(value))} cannot be stored as JSON") from None
        return redact(reprlib.repr(value))
    return safe if whole or len(encoded) <= _MAX_ARGS_BYTES else clip(encoded.decode())


def _as_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_lists(item) for key, item in value.items()}
    return [_as_lists(item) for item in value] if isinstance(value, list | tuple) else value


def _clipped(value: Any) -> Any:
    if isinstance(value, str):
        return clip(value.encode(errors="replace").decode())
    if isinstance(value, dict):
        return {_clipped(key): _clipped(item) for key, item in value.items()}
    return [_clipped(item) for item in value] if isinstance(value, list) else value
