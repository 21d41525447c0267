"""Which of the steps between a failure and the same call's success made the difference."""

import re
from collections.abc import Sequence

from twiceshy.projections.calls import complaints, shell
from twiceshy.projections.calls.effects import Effect
from twiceshy.projections.calls.parsing import ParsedCall
from twiceshy.projections.calls.remedy import Remedy, quote
from twiceshy.projections.terms import terms
from twiceshy.schemas.text import args_text

_MAX_STEPS = 2
_EXCERPT = 45
_MAX_STEP_CHARS = 140
_PROSE_FILES = (".md", ".txt", ".rst", ".log")
_BY_LINE_NUMBER = re.compile(r"""sed -i\S* ['"]?\d""")
_NOT_THE_GIST = re.compile(r"\bpython3? -m |\bsudo | -+\w[\w-]*|(?<=pip)3")
_INSTALLS = re.compile(r"\b(?:install|add)\b")


def between(failed: ParsedCall, steps: Sequence[ParsedCall], error: str) -> Remedy | None:
    complaint = complaints.read(error)
    if complaint.asks_for_a_look and failed.path:
        for step in steps:
            if step.effect is Effect.LOOK and step.path == failed.path:
                text = f"call {quote(step.tool)} on the same file first"
                return Remedy(text, text, steps=(step.id,))
    steps = list({step.id: step for step in steps if step.effect is not Effect.LOOK}.values())
    subject = {word for word in terms(complaint.name or error, 30) if len(word) > 2}
    setups = [step for step in steps if step.effect is Effect.SETUP]
    if complaint.transient:
        # It may have passed by itself, so only starting what was not listening counts.
        refused = "refused" in error.lower() or "connect" in error.lower()
        chosen = [step for step in setups if refused and not _INSTALLS.search(step.body)]
    elif complaint.kind:
        chosen = [step for step in steps if _mentions(step, subject)] or setups
        chosen = [step for step in chosen if step.effect is Effect.SETUP] or chosen
        chosen = chosen or (steps if len(steps) == 1 and steps[0].effect is Effect.WRITE else [])
    else:
        # Another run of the same program, such as one test on its own, repairs nothing.
        alone = len(steps) == 1 and steps[0].body.split()[:1] != failed.body.split()[:1]
        chosen = [step for step in steps if _could_cure(step, subject, alone=alone)]
    if not 0 < len(chosen) <= _MAX_STEPS:
        return None
    worded = [_worded(step, failed) for step in chosen]
    if not all(worded):
        return None
    text = ", then ".join(dict.fromkeys(worded)) + " first"
    # `pip install -q x` and `python -m pip install x` are one fix.
    gist = _NOT_THE_GIST.sub("", text.lower()) if chosen == setups else text
    return Remedy(text, gist, steps=tuple(step.id for step in chosen))


def _mentions(step: ParsedCall, subject: set[str]) -> bool:
    text = (step.path or step.body.partition("\n")[0] or f"{step.tool} {args_text(step.args)}")[:400].lower()
    return any(word in text for word in subject)


def _could_cure(step: ParsedCall, subject: set[str], *, alone: bool) -> bool:
    if step.effect is Effect.UNKNOWN:
        return alone and _mentions(step, subject)
    paths = step.written()
    return not paths or not all(path.endswith(_PROSE_FILES) for path in paths) or _mentions(step, subject)


def _worded(step: ParsedCall, failed: ParsedCall) -> str:
    """Empty for a step that nobody could repeat from one line, such as writing a whole file or editing line 52."""
    if step.language in ("shell", "sql"):
        line = step.body
        runs_a_script = any(shell.is_python(command.program) for command in step.commands)
        if "<<" in line or len(line) > _MAX_STEP_CHARS or _BY_LINE_NUMBER.search(line):
            return ""
        if runs_a_script and step.effect is Effect.UNKNOWN:
            return ""
        return f"run {quote(line, _MAX_STEP_CHARS)}"
    if step.path and step.effect is Effect.WRITE:
        name = step.path.rpartition("/")[2]
        edit = _edit(step)
        if edit or name not in failed.body:
            return f"edit {quote(name)}{edit}"
        return ""
    arguments = args_text(step.args)
    if len(arguments) > _MAX_STEP_CHARS:
        return ""
    return (
        f"call {quote(step.tool)} with {quote(arguments, _MAX_STEP_CHARS)}" if step.args else f"call {quote(step.tool)}"
    )


def _edit(step: ParsedCall) -> str:
    """What a search-and-replace edit changed, without the text that both sides share."""
    old, new = (
        next((value for key, value in step.args.items() if key.startswith(side) and isinstance(value, str)), None)
        for side in ("old", "new")
    )
    if old is None or new is None:
        return ""
    before, after = old.split(), new.split()
    shared = min(len(before), len(after))
    start = next((place for place in range(shared) if before[place] != after[place]), shared)
    end = next((place for place in range(shared - start) if before[-1 - place] != after[-1 - place]), shared - start)
    old, new = " ".join(before[start : len(before) - end]), " ".join(after[start : len(after) - end])
    if old and new:
        return f" ({quote(old, _EXCERPT)} to {quote(new, _EXCERPT)})"
    return f" (add {quote(new, _EXCERPT)})" if new else f" (remove {quote(old, _EXCERPT)})" if old else ""
