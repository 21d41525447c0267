"""Tells mistakes from failures that teach nothing."""

import re

from twiceshy.calls import programs
from twiceshy.calls.call import ParsedCall
from twiceshy.calls.shell import Command
from twiceshy.fingerprint.cleaning import clean
from twiceshy.fingerprint.echo import may_echo, strip_echo
from twiceshy.fingerprint.lines import Kind, kind_of
from twiceshy.fingerprint.signature import error_text
from twiceshy.regexes import regex
from twiceshy.schemas.clipping import clip

# For these, exit code 1 is an answer: nothing matched, the files differ, the condition is false.
_SILENT_ANSWERS = frozenset(
    {"grep", "egrep", "fgrep", "zgrep", "rg", "ag", "ack", "pgrep", "which", "type", "command", "test", "[", "git grep"}
)
_PRINTED_ANSWERS = frozenset({"diff", "cmp", "colordiff", "git diff", "git diff-index", "git diff-files"})
_ANSWERS = _SILENT_ANSWERS | _PRINTED_ANSWERS

_DECLINED = regex(
    r"""\W{0,3}(?:Error:\ )?(?:
      (?:the\ )?user\ (?:doesn.t|does\ not|did\ not)\ (?:want\ to|approve|allow)
    | (?:the\ )?user\ (?:has\ )?(?:rejected|denied|declined|cancell?ed|aborted|interrupted)\b(?!\ access)
    | (?:(?:the|tool|exec)\ )?(?:(?:request|operation|command|patch|call|use|execution|edit|action|permission)\ ){0,2}
      (?:was\ )?(?:rejected|denied|declined|cancell?ed|aborted|interrupted)\ by\ (?:the\ )?user
    | operation\ cancell?ed\]
    # The host gave up on the call, or never made it.
    | sibling\ tool\ call\ errored | cancell?ed:\ parallel\ tool\ call
    | tool\ (?:call|execution)\ (?:was\ )?(?:cancell?ed|aborted)
    | permission\ (?:to\ use\ \w+\ (?s:.{0,2000})has\ been|for\ this\ tool\ use\ was)\ denied
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_INTERRUPTED = regex(r"(?:\^C)?(?:KeyboardInterrupt:?|Command aborted|Interrupted|Interrupt)?\.?")
_PYTEST_INTERRUPTED = regex(r"^!+ KeyboardInterrupt !+$", re.MULTILINE)
_SIGINT = 130
_DIFFERENCE = regex(r"[-+<>@ \\!*]|\d|diff |index |Only in |Common sub|(?:Binary f|F)iles |.* differ: |cmp: EOF")
_EMPTY_JSON = regex(r'(?:[\s\[\]{},]|"\w+":|""|"text"|null)*+')


def is_mistake(tool: str, error: str | BaseException, args: object = None, exit_code: int | None = None) -> bool:
    """False for an interrupt, a declined call, twiceshy's own text, and a search or comparison that answered "no"."""
    if isinstance(error, KeyboardInterrupt):
        return False
    text, commands = clip(error_text(error)), ParsedCall(tool, args).commands
    return not is_nothing(text, exit_code) and not answered_no(
        tool, commands[-1] if commands else None, text, exit_code
    )


def is_nothing(text: str, exit_code: int | None) -> bool:
    """Whether the call was declined, cancelled or interrupted, or only echoed twiceshy's own text."""
    output = clean(text, exit_code)
    said = output.text.strip()
    if may_echo(text) and strip_echo(text) != text and _EMPTY_JSON.fullmatch(said):
        return True
    return _DECLINED.match(said) is not None or _was_interrupted(said, output.exit_code)


def _was_interrupted(said: str, exit_code: int | None) -> bool:
    if exit_code == _SIGINT:
        return True
    last = said.rpartition("\n")[2]
    if last and (last.endswith("^C") or _INTERRUPTED.fullmatch(last)):
        return True
    return "KeyboardInterrupt !" in said and _PYTEST_INTERRUPTED.search(said) is not None


def answered_no(tool: str, command: Command | None, text: str, exit_code: int | None) -> bool:
    if exit_code not in (None, 1):
        return False
    program = _program(command) if command else tool.lower()
    if program not in _ANSWERS or (output := clean(text, exit_code)).exit_code not in (None, 1):
        return False
    lines = [line for line in output.lines if line]
    if program in _PRINTED_ANSWERS and lines and output.exit_code is None and not _DIFFERENCE.match(lines[0]):
        return False
    if program in _PRINTED_ANSWERS:
        lines = [line for line in lines if not _DIFFERENCE.match(line)]
    elif lines and output.exit_code is None:
        return False
    # An earlier step of the command may be what failed.
    return all(kind_of(line) < Kind.COMPLAINT and kind_of(line) is not Kind.SUMMARY for line in lines)


def _program(command: Command) -> str:
    # ./test is somebody's script, not the shell's condition.
    if programs.script(command):
        return command.program
    return " ".join(("git", *programs.head(command)[1:2])) if command.name == "git" else command.name
