"""Whether a call that worked is a failed call put right, and what the change was."""

import re
from typing import Any

from twiceshy.projections.calls import complaints
from twiceshy.projections.calls.complaints import Complaint
from twiceshy.projections.calls.differences import (
    Change,
    Difference,
    akin,
    compare,
    differ_in_number,
    likeness,
    same_file,
    unquoted,
)
from twiceshy.projections.calls.effects import Effect, Need, words
from twiceshy.projections.calls.parsing import BODY_KEYS, ParsedCall
from twiceshy.projections.calls.remedy import Remedy, quote, swap
from twiceshy.schemas.text import args_text

_MAX_CHANGES = 2
_SHORT_CALL = 90
_ALIKE, _ALIKE_QUERIES = 0.5, 0.4
_WORD = re.compile(r"[a-z]{3,}")
_NAME = re.compile(r"[\w.-]{2,}")
_NAME_PART = re.compile(r"\w+")
# These make a failure go unseen, or turn the call into a question about the program.
_EVASIONS = words("|| | 2>/dev/null &>/dev/null ; & --help --version --dry-run --collect-only")
# These change what a run prints or which tests it takes, so a pass with them cures nothing.
_NO_CURE = words("-v -vv -q -x -s -h --verbose --quiet --tb --lf --deselect --ignore --maxfail")
_RUNNERS = words("&& sudo -m run exec npx bunx uvx bash sh node")


def between(failed: ParsedCall, worked: ParsedCall, error: str, *, directly: bool) -> Remedy | None:
    """`directly`: nothing else was tried or changed in between, so the difference must be what mattered."""
    complaint = complaints.read(error)
    if failed.tool != worked.tool or failed.language != worked.language:
        return None
    if failed.body != worked.body:
        return None if complaint.transient else _of_text(failed, worked, error, complaint, directly)
    if isinstance(failed.args, dict) and isinstance(worked.args, dict) and directly:
        return _of_fields(failed.args, worked.args, error, complaint)
    return None


def _of_text(failed: ParsedCall, worked: ParsedCall, error: str, complaint: Complaint, directly: bool) -> Remedy | None:
    lack = complaints.lack(complaint, failed)
    only_looks = worked.effect is Effect.LOOK and failed.effect is not Effect.LOOK
    if not failed.body or not worked.body or not (lack or (directly and not only_looks)):
        return None
    difference = compare(failed, worked)
    if difference is None or not (changes := difference.changes):
        return None
    if failed.language == "shell" and any(_EVASIONS.intersection(c.new).difference(c.old) for c in changes):
        return None
    if len(changes) == 1 and directly and _runs_it_as_a_module(changes[0]):
        return swap(changes[0].old_text, changes[0].new_text)
    if lack and failed.language == "sql":
        return _in_a_query(failed, worked, lack, difference, directly)
    if lack:
        return _for_a_lack(failed, worked, lack, difference, directly)
    if len(changes) > _MAX_CHANGES or not all(change.is_small for change in changes):
        return None
    named = set(_NAME.findall(error))
    explained = difference.likeness >= _ALIKE and all(_explains(c, named, complaint, failed) for c in changes)
    return _worded(failed, worked, changes) if explained or all(map(_only_prepares, changes)) else None


def _for_a_lack(
    failed: ParsedCall, worked: ParsedCall, lack: tuple[Need, str], difference: Difference, directly: bool
) -> Remedy | None:
    """The error named something missing, so the fix is whatever took its place or made it reachable."""
    (need, member), changes = lack, difference.changes
    name = member.rpartition(" ")[2] or need.name
    still_needed = need in worked.needs and worked.uses(need, member)
    if _only_prepares(changes[0]) and (len(changes) == 1 or (changes[0].before == name and not still_needed)):
        return _worded(failed, worked, changes[:1])
    if still_needed:
        return None
    for change in changes:
        if need.kind == "module" and change.is_one_for_one and change.at_start and name in worked.body:
            return swap(change.old_text, change.new_text) if "python" in change.new_text else None
        old = next((token for token in change.old if name in token), None)
        if old is None or not change.is_small:
            continue
        if need.kind == "file":
            new = next((token for token in change.new if same_file(old, token)), "")
            same_program = failed.body.split()[0] in (worked.body.split()[0], old)
            return swap(old, new) if new and same_program and change.new[0] not in ("cat", "ls") else None
        if change.new and len(change.old) == len(change.new) and akin(old, new := change.new[change.old.index(old)]):
            return swap(old, new)
        # With nothing in the spelling to go by, all the rest of the call must have stayed.
        rest_stayed = len(changes) == 1 and change.old[-1] == old and len(change.new) <= len(change.old)
        has_rest = bool(member) or (change.before[:1] not in ("", "-") or difference.likeness > 0.6)
        if directly and rest_stayed and has_rest and (failed.effect is Effect.LOOK) == (worked.effect is Effect.LOOK):
            return _worded(failed, worked, changes)
    return None


def _in_a_query(
    failed: ParsedCall, worked: ParsedCall, lack: tuple[Need, str], difference: Difference, directly: bool
) -> Remedy | None:
    (need, column), changes = lack, difference.changes
    if difference.likeness < _ALIKE_QUERIES or not worked.needs or (need in worked.needs and worked.uses(need, column)):
        return None
    missing = column.rpartition(".")[2] or need.name
    tables = [table for other in worked.needs for table in other.name.split(", ")]
    brought_in: list[str] = []
    in_its_place: list[str] = []
    for change in changes:
        old, new = ([unquoted(t).rpartition(".")[2] if column else unquoted(t) for t in side] for side in change[:2])
        if missing in old:
            brought_in += new
            in_its_place += new if change.is_one_for_one else ()
    if column:
        before = {name.rpartition(".")[2] for _, name in failed.query.columns()}
        after = {name.rpartition(".")[2] for _, name in worked.query.columns()}
        names = [name for name in brought_in if name in after and name not in before and name not in tables]
        is_plain = directly and len(changes) == 1
    else:
        names = [table for table in tables if Need("table", table) not in failed.needs]
        is_plain = len(changes) <= _MAX_CHANGES
    related = [name for name in names if akin(missing, name) or (is_plain and name in in_its_place)]
    if not related:
        return None
    best = max(related, key=lambda name: likeness(missing, name))
    what = "the column " if column else "the table "
    return swap(_as_typed(missing, failed.body), _as_typed(best, worked.body), what)


def _of_fields(failed: dict[str, Any], worked: dict[str, Any], error: str, complaint: Complaint) -> Remedy | None:
    keys = [key for key in {**failed, **worked} if args_text(failed.get(key)) != args_text(worked.get(key))]
    if not 0 < len(keys) <= _MAX_CHANGES:
        return None
    said, anchored = set(_WORD.findall(error.lower())), len(keys) < len(failed)
    old, new = [key for key in keys if key not in worked], [key for key in keys if key not in failed]
    if len(old) == len(new) == 1 and failed[old[0]] == worked[new[0]] and not complaint.transient:
        return swap(old[0], new[0], "the argument ")
    parts = []
    for key in keys:
        before, after = args_text(failed.get(key)), args_text(worked.get(key))
        blamed = not said.isdisjoint(_WORD.findall(key.lower())) or key in error
        if complaint.transient and not (blamed or "timeout" in key.lower()):
            return None
        if key in old and blamed:
            parts.append(f"leave out {quote(key)}")
        elif key in new and len(after) <= _SHORT_CALL and (blamed or complaint.transient):
            parts.append(f"add {quote(f'{key}={after}')}")
        elif key in old or key in new or key in BODY_KEYS or max(len(before), len(after)) > _SHORT_CALL:
            return None
        elif _is_corrected(before, after, error, complaint, blamed=blamed and anchored):
            parts.append(f"set {quote(key)} to {quote(after)} instead of {quote(before)}")
        else:
            return None
    text = " and ".join(parts)
    return Remedy(text, text, tuple(args_text(worked[key]) for key in keys if key in worked))


def _is_corrected(before: str, after: str, error: str, complaint: Complaint, *, blamed: bool) -> bool:
    """Asking for something else, such as the next id, corrects nothing."""
    if blamed or complaint.transient:
        return True
    if differ_in_number(before, after):
        return False
    if complaint.kind == "file" or "/" in before:
        return same_file(before, after)
    return before in error and akin(before, after)


def _as_typed(name: str, body: str) -> str:
    place = next((found for found in _NAME_PART.finditer(body) if found[0].lower() == name), None)
    return place[0] if place else name


def _runs_it_as_a_module(change: Change) -> bool:
    """`python -m shop.invoice` for `python shop/invoice.py`: the same program, with its package on the path."""
    if len(change.old) != 1 or len(change.new) != 2 or change.new[0] != "-m" or not change.old[0].endswith(".py"):
        return False
    return f".{change.new[1]}".endswith("." + change.old[0].removeprefix("./").removesuffix(".py").replace("/", "."))


def _only_prepares(change: Change) -> bool:
    """The whole call is still made, after something: `cd api &&`, `PYTHONPATH=.`, `sudo`, `uv run`, `python -m`."""
    if (
        change.old
        or not change.at_start
        or not change.is_small
        or change.new[0] in ("cat", "echo", "sed", "ls", "sleep")
    ):
        return False
    last = change.new[-1]
    return last in _RUNNERS or "=" in last or last.startswith("python")


def _explains(change: Change, named: set[str], complaint: Complaint, failed: ParsedCall) -> bool:
    """Whether this could be the cure, rather than a move to other work such as another test file."""
    old, new, in_shell = change.old_text, change.new_text, failed.language == "shell"
    if unquoted(old) == unquoted(new) or (complaint.malformed and new) or _only_prepares(change):
        return True
    if in_shell and all(token.startswith("-") for token in change.old[:1] + change.new[:1]):
        options = {token.partition("=")[0] for token in change.new if token.startswith("-")}
        selects_tests = "test" in failed.body and not options.isdisjoint(("-k", "-m", "-t"))
        return not named.isdisjoint(change.old) or (bool(options - _NO_CURE) and not selects_tests)
    if in_shell and change.at_start and change.is_one_for_one:
        return "." not in old[-4:] and akin(old.rpartition("/")[2], new.rpartition("/")[2])
    if not old:
        return not in_shell and not named.isdisjoint(change.new)
    is_a_name = change.is_one_for_one and "/" not in old and not differ_in_number(old, new)
    return is_a_name and unquoted(old) in named and (same_file(old, new) if "." in old else akin(old, new))


def _worded(failed: ParsedCall, worked: ParsedCall, changes: list[Change]) -> Remedy:
    parts = []
    for change in changes:
        old, new = change.old_text, change.new_text
        if not old and change.at_start and failed.commands and "=" not in change.before:
            joint = "\n" if "\n" in new else " "
            old, new = change.before, f"{new}{joint}{change.before}"
        if old and new:
            parts.append(f"use {quote(new)} instead of {quote(old)}")
        else:
            parts.append(f"add {quote(new)}" if new else f"leave out {quote(old)}")
    gist = text = " and ".join(parts)
    if not all(part.startswith("use") for part in parts) and len(worked.body) <= _SHORT_CALL:
        text += f", as in {quote(worked.body)}"
    return Remedy(text, gist, tuple(token for change in changes for token in change.new))
