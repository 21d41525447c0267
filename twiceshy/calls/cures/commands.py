"""Whether a command that got through is a failed one put right, and what the change was."""

import re
from collections.abc import Collection

from msgspec.structs import replace

from twiceshy.calls import paths, programs
from twiceshy.calls.cures import fields, purposes, risks
from twiceshy.calls.cures.names import akin, differ_in_number, likeness, swapped_word
from twiceshy.calls.cures.remedy import UNKNOWN, Part, Remedy, is_own, quote, said
from twiceshy.calls.effects import Effect
from twiceshy.calls.results import ran_tests
from twiceshy.calls.shell import Command
from twiceshy.calls.troubles import Trouble
from twiceshy.regexes import regex

_MAX_CHANGES = 3
_GLOB = regex(r"[*?\[]")


def between(
    trouble: Trouble, worked: Command, output: str | None, made: Collection[str], *, edited: bool
) -> Remedy | None:
    """`made` are the files that the session wrote. After it has `edited`, only what the error blames gets credit."""
    failed = trouble.command
    assert failed is not None
    if habit := _habit(trouble, failed, worked):
        return habit
    if purposes.is_sibling(trouble, failed, worked):
        is_evident = akin(failed.words[len(programs.head(failed)) - 1], programs.head(worked)[-1])
        return _of_lead(trouble, failed, worked, made, shy=not is_evident and not purposes.has_same_job(failed, worked))
    if programs.is_fixer(worked) and not programs.is_fixer(failed):
        return None
    if not purposes.pursues(failed, worked) or trouble.complaint.transient or _is_scratch(worked, failed, made):
        return None
    given = programs.operands(failed)
    has_same_operands = given == programs.operands(worked)[: len(given)]
    if trouble.ordinary and (edited or not has_same_operands):
        return None
    if purposes.is_run_alike(failed, worked):
        return _of_arguments(trouble, failed, worked, edited)
    if purposes.is_same_program(failed, worked):
        needs_no_edit = not edited or trouble.complaint.kind or worked.env != failed.env
        is_about_the_program = trouble.complaint.kind in ("command", "module", "option") or trouble.activity
        is_the_same_work = has_same_operands or (is_about_the_program and not trouble.missing_path)
        return _of_lead(trouble, failed, worked, made) if needs_no_edit and is_the_same_work else None
    is_misspelt = failed.name != worked.name and akin(failed.name, worked.name)
    is_evident = is_misspelt or purposes.has_same_job(failed, worked) or failed.words[1:] == worked.words[1:] != ()
    is_replaced = _replaces(trouble, failed, worked, output, edited)
    return _of_lead(trouble, failed, worked, made, shy=not is_evident) if is_replaced else None


def _replaces(trouble: Trouble, failed: Command, worked: Command, output: str | None, edited: bool) -> bool:
    """Whether another program did the failed one's job."""
    if trouble.missing_path and trouble.missing_path != programs.script(failed).removeprefix("./"):
        return False
    activity, its_activity = programs.activity(failed), programs.activity(worked)
    if activity == "test" and programs.script(worked) in programs.operands(failed):
        # A file of tests that is run as a script mostly defines them and ends.
        return ran_tests(output)
    if trouble.ordinary:
        return activity != "test" and failed.program == worked.program and purposes.on_the_same(failed, worked)
    if activity == its_activity == "test":
        return output != ""
    if purposes.has_same_job(failed, worked) or purposes.has_same_name(failed, worked):
        return bool(trouble.complaint.kind) or not edited
    if trouble.lack and activity:
        return not its_activity and akin(failed.name, worked.name)
    return bool(trouble.lack) or (not edited and failed.program == worked.program)


def _of_lead(
    trouble: Trouble, failed: Command, worked: Command, made: Collection[str], *, shy: bool = False
) -> Remedy | None:
    """Something else is run, or it is run in another way: behind a runner, with a variable, in another folder."""
    if not worked.words or not failed.words:
        return None
    old, new = list(programs.head(failed)), list(programs.head(worked))
    same_setting = (failed.env, failed.wrappers, failed.folder) == (worked.env, worked.wrappers, worked.folder)
    if purposes.runs(failed, worked):
        old = list(failed.words[: failed.words.index(worked.program) + 1])
        new = new[:1] if same_setting else new
    elif purposes.runs(worked, failed):
        new = list(worked.words[: worked.words.index(failed.program) + (1 if same_setting else len(old))])
        old = old[:1] if same_setting else old
    is_any_use = programs.script(failed) or (trouble.lack and trouble.lack.kind == "command")
    if is_any_use and same_setting and failed.words[1:] == worked.words[1:]:
        old, new = old[:1], new[:1]
    while is_any_use and same_setting and min(len(old), len(new)) > 1 and old[-1] == new[-1] and old[0] != new[0]:
        old, new = old[:-1], new[:-1]
    if len(old) > 1 and old[-1] == new[-1] and programs.located(failed, old[-1]) in made:
        old, new = old[:-1], new[:-1]
    if any(map(is_own, (*new, worked.folder))) or programs.is_inline(worked) != programs.is_inline(failed):
        return None
    setting = [Part("cd", f"cd {worked.folder} &&")] if worked.folder and worked.folder != failed.folder else []
    setting += [*map(_variable, worked.env), *(Part(word, word) for word in worked.wrappers if not is_own(word))]
    dropped = [word for word in (*failed.env, *failed.wrappers) if word not in (*worked.env, *worked.wrappers)]
    if old == new and not setting and trouble.lack and trouble.lack.name in dropped:
        return replace(
            said(f"leave out {quote(trouble.lack.name)}"), uses=(worked.program,), drops=(trouble.lack.name,)
        )
    if old == new and not setting and not dropped:
        is_back = not worked.folder and not failed.folder.startswith(("/", "..")) and not trouble.ordinary
        return said("run it from the project's root folder", shy=True) if is_back else None
    # Where `..` or an absolute path leads depends on where that session was.
    shy |= worked.folder != failed.folder and worked.folder.startswith(("..", "/"))
    is_respelt = programs.purpose(failed) == programs.purpose(worked) and same_setting
    name = " ".join(new) if is_respelt or len(new) != len(programs.head(worked)) else programs.purpose(worked)
    program = Part(name, " ".join(new), shy=shy, risk=risks.of_command(worked.text, failed.text))
    added = [_option(worked, option, trouble, shy=True) for option in purposes.added_options(failed, worked)]
    was = " ".join([*(_variable(word).vague if "=" in word else word for word in dropped), *map(_unless_own, old)])
    if trouble.lack and trouble.lack.name.startswith("-"):
        was += f" {trouble.lack.name}"
    # Sessions that set other variables besides still agree.
    way = sorted({"=" if part.vague else part.key for part in setting if not part.key[:1].isdigit()})
    return Remedy(
        "\n".join([*way, name, program.risk]),
        f"use `{{}}` instead of {quote(was)}",
        (*setting, program, *added),
        uses=(worked.program, *new[1:], *(part.key for part in setting if part.key != "cd")),
        activity="" if trouble.ordinary else programs.activity(worked),
    )


def _of_arguments(trouble: Trouble, failed: Command, worked: Command, edited: bool) -> Remedy | None:
    blamed = set(re.findall(r"[\w./:-]+", f"{trouble.error} {trouble.advice}")) | {
        trouble.lack.name if trouble.lack else ""
    }
    removed = [option for option in purposes.added_options(worked, failed) if option in blamed]
    added = purposes.added_options(failed, worked)
    if not removed and (
        edited or trouble.complaint.kind not in (None, "option") or not _is_much_the_same(failed, worked)
    ):
        added = [option for option in added if option in blamed]
    risk = risks.of_command(worked.text, failed.text)
    if added and len(added) <= _MAX_CHANGES:
        is_a_look = programs.effect(worked) is Effect.LOOK and blamed.isdisjoint(added)
        shy = not risk and (is_a_look or bool(removed)) and not any(akin(old, new) for old in removed for new in added)
        parts = [replace(part, risk=risk) for option in added if (part := _option(worked, option, trouble))]
        parts = [replace(part, shy=True, vague="") for part in parts] if shy else parts
        head = " ".join(map(_unless_own, programs.head(worked)))
        form = f"use `{head} {{}}` instead of {quote(' '.join((head, *removed)))}" if removed else "add `{}`"
        return Remedy("\n".join([*sorted(added), risk]), form, tuple(parts), uses=(worked.program, *added))
    if removed:
        remedy = said(f"leave out {quote(' '.join(removed))}", risk=risk)
        return replace(remedy, uses=(worked.program,), drops=tuple(removed))
    changed = [pair for pair in zip(failed.words, worked.words, strict=False) if pair[0] != pair[1]]
    if len(changed) != 1 or len(failed.words) != len(worked.words) or trouble.ordinary or trouble.missing_path:
        return None
    option = failed.words[failed.words.index(changed[0][0]) - 1]
    if option.startswith("-") and (form := fields.form_of(*changed[0], False)):
        return said(f"give {quote(option)} {form}")
    old, new = swapped_word(*changed[0]) or changed[0]
    if old not in blamed or differ_in_number(old, new) or is_own(f"{old} {new}"):
        return None
    remedy = said(f"use {quote(new)} instead of {quote(old)}", new, risk, shy=not (risk or akin(old, new)))
    return replace(remedy, uses=(worked.program, new))


def _habit(trouble: Trouble, failed: Command, worked: Command) -> Remedy | None:
    """The shell itself refused a way of writing, so the cure holds for any command."""
    if not failed.words and not worked.words and failed.env and worked.env:
        (old, _, value), (new, _, its_value) = failed.env[0].partition("="), worked.env[0].partition("=")
        is_renamed = old != new and value == its_value and old in trouble.error
        return (
            said(f"give the variable another name than {quote(old)}, such as {quote(new)}", old) if is_renamed else None
        )
    bare = {word for word, typed in zip(failed.words, failed.typed, strict=True) if word == typed}
    quoted = [word for word, typed in zip(worked.words, worked.typed, strict=True) if word != typed]
    if trouble.error == "no matches found":
        is_cured = any(_GLOB.search(word) and (word in bare or worked.name in (failed.name, "find")) for word in quoted)
        return said("quote an argument that has `*`, `?` or `[`, or the shell expands it") if is_cured else None
    if failed.words == worked.words and failed.typed != worked.typed and not trouble.ordinary:
        return said("put the argument in single quotes" if "'" in worked.text else "put the argument in quotes")
    return None


def _is_scratch(worked: Command, failed: Command, made: Collection[str]) -> bool:
    script = programs.script(worked)
    return script != programs.script(failed) and programs.located(worked, script) in made


def _is_much_the_same(failed: Command, worked: Command) -> bool:
    return set(programs.operands(failed)) <= set(worked.words) or likeness(failed.words, worked.words) > 0.7


def _option(command: Command, option: str, trouble: Trouble, *, shy: bool = False) -> Part:
    """The option with its value, which is the session's own until another gives the same."""
    place = next(place for place, word in enumerate(command.words) if word.partition("=")[0] == option)
    text, value = command.typed[place], command.words[place].partition("=")[2]
    following = command.words[place + 1 : place + 2]
    was_there = trouble.command is not None and following and following[0] in trouble.command.words
    if not value and following and following[0][:1] != "-" and not was_there:
        text, value = f"{text} {command.typed[place + 1]}", following[0]
    if not value:
        return Part(option, option, shy=shy and len(option) > 2)
    vague = f"{option} {UNKNOWN}"
    if is_own(value) or len(text) > 60:
        return Part(option, vague, shy=shy)
    return Part(option, text, "" if shy else vague, shy or bool(re.search(r"[\d/ .]", value)))


def _variable(assignment: str) -> Part:
    name = assignment.partition("=")[0]
    vague = f"{name}={UNKNOWN}"
    return Part(name, vague if is_own(assignment) or len(assignment) > 80 else assignment, vague, harmless=True)


def _unless_own(word: str) -> str:
    return paths.name(word) if is_own(word) else word
