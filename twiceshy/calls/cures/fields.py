"""What changed in the arguments of a tool. It teaches their names and forms, since values are one session's own."""

import re
from collections.abc import Iterator
from typing import Any

from twiceshy.calls.call import BODY_KEYS, PATH_KEYS, REMARKS, ParsedCall
from twiceshy.calls.cures import risks
from twiceshy.calls.cures.names import akin, swapped_word
from twiceshy.calls.cures.remedy import Part, Remedy, is_own, quote, said
from twiceshy.calls.effects import name_parts
from twiceshy.calls.troubles import Trouble
from twiceshy.regexes import regex
from twiceshy.schemas.events import Call
from twiceshy.schemas.text import args_text

_MAX_CHANGES = 4
_MAX_FIELDS = 100
_MAX_VALUE = 60

_WIDER = "with more context around it"
_PATIENCE = regex(r"(?i)timeout|background")
_AMBIGUOUS = regex(r"(?i)context|unique|multiple|matches|occurrences")
_WORD = regex(r"[a-z]{3,}")
_CHOICE = regex(r"[A-Za-z][A-Za-z_:/-]{0,30}")
_PERSONAL = {
    "id",
    "ids",
    "name",
    "user",
    "email",
    "address",
    "city",
    "amount",
    "price",
    "total",
    "token",
    "key",
    "password",
}
_DATES = {
    r"\d{4}-\d\d-\d\d": "YYYY-MM-DD",
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ": "YYYY-MM-DDTHH:MM:SSZ",
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d": "YYYY-MM-DDTHH:MM:SS",
    r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d": "YYYY-MM-DD HH:MM:SS",
    r"\d{4}/\d\d/\d\d": "YYYY/MM/DD",
    r"\d\d:\d\d": "HH:MM",
}
_TYPES = {bool: "true or false", int: "a number", float: "a number", str: "a string", list: "a list", dict: "an object"}


def between(trouble: Trouble, failed: dict[str, Any], worked: dict[str, Any]) -> Remedy | None:
    old, new = dict(_fields(failed, worked)), dict(_fields(worked, failed))
    changed = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    gone, come = [key for key in changed if key not in new], [key for key in changed if key not in old]
    if len(gone) == len(come) == 1 and old[gone[0]] == new[come[0]] and not trouble.complaint.transient:
        text = f"use the argument {quote(come[0])} instead of {quote(gone[0])}"
        return Remedy(parts=(Part(come[0], text, risk=risks.of_name(come[0], new[come[0]])),))
    error = f"{trouble.error} {trouble.advice}"
    if trouble.complaint.asks_for_a_look:
        return None
    named = set(_WORD.findall(error.lower()))
    parts = []
    for key in changed if len(changed) <= _MAX_CHANGES else ():
        is_blamed = key in error or named.issuperset(
            part for part in name_parts(key.rpartition(".")[2]) if len(part) > 2
        )
        if trouble.complaint.transient and not _PATIENCE.search(key):
            continue
        is_blamed |= trouble.complaint.transient
        if part := _change(key, old.get(key), new.get(key), trouble, is_blamed, len(changed) == 1):
            parts.append(part)
            # The text that replaces it grew with it.
            if part.text.endswith(_WIDER):
                break
    return Remedy(parts=tuple(parts)) if parts else None


def of_other_tool(trouble: Trouble, failed: Call, worked: ParsedCall) -> Remedy | None:
    """The tool that the error sent the agent to, in the place of the one that failed."""
    error = f"{trouble.error} {trouble.advice}"
    is_sent_there = worked.tool in error and re.search(r"(?i)instead|deprecated|did you mean|renamed", error)
    if trouble.command or worked.tool == failed.tool or not is_sent_there:
        return None
    return said(f"call {quote(worked.tool)} instead of {quote(failed.tool)}", risk=risks.of_name(worked.tool))


def keeps_its_values(failed: Any, worked: Any) -> bool:
    """Whether it asks for the same thing, if perhaps with more said."""
    return (
        isinstance(failed, dict) and isinstance(worked, dict) and all(worked.get(key) == failed[key] for key in failed)
    )


def _fields(args: dict[str, Any], other: dict[str, Any], within: str = "") -> Iterator[tuple[str, Any]]:
    """Objects that both calls have are compared field by field, and lists of them by their first item."""
    for key, value in list(args.items())[:_MAX_FIELDS]:
        pair = [item[0] if isinstance(item, list) and item else item for item in (value, other.get(key))]
        if isinstance(pair[0], dict) and isinstance(pair[1], dict) and type(value) is type(other[key]) and not within:
            yield from _fields(pair[0], pair[1], f"{key}.")
        elif key not in (*BODY_KEYS, *REMARKS):
            yield within + key, value


def _change(key: str, old: Any, new: Any, trouble: Trouble, is_blamed: bool, is_alone: bool) -> Part | None:
    name = quote(key)
    if {args_text(old), args_text(new)} == {"", "false"} and not (new is False and risks.of_name(key, new)):
        return None
    if new is None:
        return Part(key, f"leave out {name}", shy=not is_blamed) if is_blamed or is_alone else None
    risk = risks.of_name(key, new) if isinstance(new, bool | str) else ""
    if isinstance(new, bool) and (old is None or isinstance(old, bool)):
        return (
            Part(key, f"set {name} to {args_text(new)}", shy=not is_blamed, risk=risk)
            if is_blamed or is_alone
            else None
        )
    if isinstance(old, str) and isinstance(new, str) and old.strip() in new and _AMBIGUOUS.search(trouble.error):
        return Part(f"{key} form", f"give {name} {_WIDER}")
    if old is not None and (form := form_of(old, new, is_blamed or is_alone)):
        return Part(f"{key} form", f"give {name} {form}")
    if trouble.complaint.transient:
        return Part(key, f"allow a longer {name}")
    if isinstance(old, str) and isinstance(new, str) and "/" in old and key not in PATH_KEYS:
        pair = swapped_word(old, new)
        if pair and pair[0] in trouble.error.split() and not is_own(pair[1]):
            return Part(f"{key} {pair[1]}", f"use {quote(pair[1])} instead of {quote(pair[0])} in {name}", shy=True)
    is_blamed |= isinstance(old, str) and len(old) > 2 and old in trouble.error
    is_a_choice = isinstance(new, str) and _CHOICE.fullmatch(new) and _PERSONAL.isdisjoint(name_parts(key))
    if old is None and (is_blamed or is_alone):
        vague = f"add the argument {name}"
        return Part(
            key, f"add {quote(f'{key}={new}')}" if is_a_choice else vague, vague if is_blamed else "", True, risk
        )
    if is_a_choice and isinstance(old, str) and is_blamed and key not in PATH_KEYS:
        text = f"set {name} to {quote(new)} instead of {quote(old)}"
        return Part(f"{key} {old} {new}", text, shy=not akin(old, new), risk=risk) if _CHOICE.fullmatch(old) else None
    return None


def form_of(old: Any, new: Any, is_blamed: bool) -> str:
    """How the same value was written differently."""
    if _TYPES.get(type(old)) != _TYPES.get(type(new)):
        is_the_same = _letters(args_text(old)) == _letters(args_text(new))
        return f"as {_TYPES[type(new)]}" if is_the_same or is_blamed else ""
    if not isinstance(old, str):
        return ""
    if max(len(old), len(new)) > _MAX_VALUE or "\n" in new:
        return ""
    for pattern, form in _DATES.items():
        if re.fullmatch(pattern, new):
            return "" if re.fullmatch(pattern, old) else f"as {quote(form)}"
    if old.lower() == new.lower() and (new.isupper() or new.islower()):
        return "in capitals" if new.isupper() else "in lower case"
    if not re.search(r"\d", new) or _shape(old) == _shape(new):
        return ""
    if new.endswith(old) and not re.search(r"[\d\s]", prefix := new.removesuffix(old)):
        return f"with {quote(prefix)} in front"
    is_the_same = _letters(old) in _letters(new) or sorted(re.findall(r"\d", old)) == sorted(re.findall(r"\d", new))
    return f"in the form {quote(_shape(new))}" if is_the_same and not re.search("[a-z]{2}", new) else ""


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def _shape(text: str) -> str:
    return re.sub(r"\d", "N", re.sub(r"[A-Z]", "A", text))
