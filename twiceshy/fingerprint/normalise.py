"""The whole path from redacted output to one line: clean, choose the lines, mask them, keep the reasons."""

import msgspec

from twiceshy.fingerprint.advice import without_advice
from twiceshy.fingerprint.bodies import before_json
from twiceshy.fingerprint.causes import reasons_among, without_repeats, without_steps
from twiceshy.fingerprint.cleaning import STOPPED, Output, clean
from twiceshy.fingerprint.lines import Pick
from twiceshy.fingerprint.masks import Observer, mask
from twiceshy.fingerprint.shapes import choose
from twiceshy.regexes import regex

MAX_STATEMENTS = 40
MAX_LINES_MASKED = 200
_BODIES = frozenset({"http-response", "json-error"})
# Each line that these shapes choose is a finding of its own.
_ITEMISED = _BODIES | {"failing-tests", "diagnostics"}
_BARE_LABELS = frozenset({"", "error", "error:", "[error]", "caused by:", "caused by"})
_SILENCE = regex(rf"(?:exit code -?\d+, )?(?:no output|no error message|{'|'.join(STOPPED.values())})")


class Normalised(msgspec.Struct):
    text: str
    shape: str
    picks: list[Pick]
    output: Output


def normalise(error: str, exit_code: int | None, observe: Observer | None = None) -> Normalised:
    output = clean(error, exit_code)
    shape, picks = choose(output)
    if len(picks) == 1 and not observe:
        line = _said(picks[0][1], shape, None)
        return Normalised(line if shape in _ITEMISED else without_steps(line), shape, picks, output)
    if len(picks) > MAX_LINES_MASKED:
        picks = picks[: MAX_LINES_MASKED // 2] + picks[-MAX_LINES_MASKED // 2 :]
    statements = _statements([_said(line, shape, observe) for line in dict.fromkeys(line for _, line in picks)])
    if shape not in _ITEMISED:
        statements = _reasons(statements, observe)
    if len(statements) > MAX_STATEMENTS:
        del statements[MAX_STATEMENTS // 2 : -MAX_STATEMENTS // 2]
    return Normalised(" | ".join(statements) or _silence(shape, output.exit_code), shape, picks, output)


def _said(line: str, shape: str, observe: Observer | None) -> str:
    masked = mask(line, observe)
    if shape in _BODIES or ("{" in line and (prose := before_json(line)) != line and without_advice(prose) == prose):
        return masked  # each field has lost its own advice, and the fields after it count
    said = without_advice(masked)
    if observe and said != masked:
        observe("advice", masked, said)
    return said


def _statements(lines: list[str]) -> list[str]:
    """The distinct lines, each joined to the one that its closing colon announces."""
    if len(lines) == 1:
        return lines
    statements: list[str] = []
    for line in dict.fromkeys([line for line in lines if line.lower() not in _BARE_LABELS] or lines):
        if statements and statements[-1].endswith(":"):
            statements[-1] += f" {line}"
        else:
            statements.append(line)
    return statements


def _reasons(statements: list[str], observe: Observer | None) -> list[str]:
    reasons = list(dict.fromkeys(map(without_steps, statements)))
    if len(reasons) > 1:
        reasons = reasons_among(without_repeats(reasons))
    if observe and reasons != statements:
        observe("steps", " | ".join(statements), " | ".join(reasons))
    return reasons


def is_silence(text: str) -> bool:
    """Whether a normalised error says only how the program ended."""
    return _SILENCE.fullmatch(text) is not None


def _silence(shape: str, exit_code: int | None) -> str:
    said = "no output" if shape == "no-output" else "no error message"
    return said if exit_code is None else f"exit code {exit_code}, {STOPPED.get(exit_code, said)}"
