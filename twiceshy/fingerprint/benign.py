"""Tells mistakes from failures that teach nothing."""

import re
import shlex

from twiceshy.fingerprint.cleaning import Output, clean
from twiceshy.fingerprint.echo import may_echo, strip_echo
from twiceshy.fingerprint.lines import Kind, kind_of
from twiceshy.fingerprint.signature import error_text
from twiceshy.schemas.clipping import clip

# For these, exit code 1 is an answer: nothing matched, the files differ, the condition is false.
_SILENT_ANSWERS = frozenset(
    {"grep", "egrep", "fgrep", "zgrep", "rg", "ag", "ack", "pgrep", "which", "test", "[", "[[", "git grep"}
)
_PRINTED_ANSWERS = frozenset({"diff", "cmp", "colordiff", "git diff", "git diff-index", "git diff-files"})
_ANSWERS = _SILENT_ANSWERS | _PRINTED_ANSWERS
_MENTIONS_AN_ANSWER = ("grep", "rg", "ag", "ack", "test", "[", "diff", "cmp", "which")
_WRAPPERS = frozenset({"sudo", "env", "time", "command", "nice", "timeout", "xargs", "!", "then", "do", "{"})
_SHELLS = frozenset({"sh", "bash", "zsh", "dash"})
_OPERATOR_CHARS = "();<>|&\n"
_MAX_COMMAND_CHARS = 4000

_DECLINED = re.compile(
    r"""\W{0,3}(?:Error:\ )?(?:
      (?:the\ )?user\ (?:doesn.t|does\ not|did\ not)\ (?:want\ to|approve|allow)
    | (?:the\ )?user\ (?:has\ )?(?:rejected|denied|declined|cancell?ed|aborted|interrupted)\b(?!\ access)
    | (?:(?:the|tool|exec)\ )?(?:(?:request|operation|command|patch|call|use|execution|edit|action|permission)\ ){0,2}
      (?:was\ )?(?:rejected|denied|declined|cancell?ed|aborted|interrupted)\ by\ (?:the\ )?user
    | operation\ cancell?ed\]
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_INTERRUPTED = re.compile(r"(?:\^C)?(?:KeyboardInterrupt:?|Command aborted|Interrupted|Interrupt)?\.?|.*\^C")
_PYTEST_INTERRUPTED = re.compile(r"^!+ KeyboardInterrupt !+$", re.MULTILINE)
_SIGINT = 130
_DIFFERENCE = re.compile(r"[-+<>@ \\!*]|\d|diff |index |Only in |Common sub|(?:Binary f|F)iles |.* differ: |cmp: EOF")
_EMPTY_JSON = re.compile(r'(?:[\s\[\]{},]|"\w+":|""|"text"|null)*+')


def is_mistake(tool: str, error: str | BaseException, args: object = None, exit_code: int | None = None) -> bool:
    """False for an interrupt, a declined call, twiceshy's own text, and a search or comparison that answered "no"."""
    if isinstance(error, KeyboardInterrupt):
        return False
    text = clip(error_text(error))
    output = clean(text, exit_code)
    said = output.text.strip()
    if may_echo(text) and strip_echo(text) != text and _EMPTY_JSON.fullmatch(said):
        return False
    if _DECLINED.match(said) or _was_interrupted(said, output.exit_code):
        return False
    return output.exit_code not in (None, 1) or not _answered_no(tool, args, output)


def _was_interrupted(said: str, exit_code: int | None) -> bool:
    if exit_code == _SIGINT:
        return True
    last = said.rpartition("\n")[2]
    if last and _INTERRUPTED.fullmatch(last):
        return True
    return "KeyboardInterrupt !" in said and _PYTEST_INTERRUPTED.search(said) is not None


def _answered_no(tool: str, args: object, output: Output) -> bool:
    program = _last_program(args) or tool.lower()
    if program not in _ANSWERS:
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


def _last_program(args: object) -> str:
    """The program whose exit code a command reports: the last of its last pipeline."""
    if isinstance(args, dict):
        args = args.get("command", args.get("cmd"))
    if isinstance(args, list | tuple):
        return _program([str(word) for word in args])
    if not isinstance(args, str) or not any(name in args for name in _MENTIONS_AN_ANSWER):
        return ""
    # Only the end matters, and what comes before may be a here-document with stray quotes.
    command = args.strip().replace("\\\n", " ")
    words = _last_command(command) if len(command) <= _MAX_COMMAND_CHARS and "<<" not in command else None
    return _program(words or _last_command(command.rpartition("\n")[2][-_MAX_COMMAND_CHARS:]) or [])


def _last_command(command: str) -> list[str] | None:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=_OPERATOR_CHARS)
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    try:
        tokens = list(lexer)
    except ValueError:
        return None
    words: list[str] = []
    enclosing: list[list[str]] = []
    ended = False
    for token in tokens:
        if not token or token.strip(_OPERATOR_CHARS):
            words, ended = [token] if ended else [*words, token], False
        elif token.endswith("(") and words and not ended:
            enclosing.append(words)  # $(...) or <(...)
            words = []
        elif token.startswith(")") and enclosing:
            words, ended = enclosing.pop(), token != ")"
        elif "<" not in token and ">" not in token and not (words[:1] == ["[["] and words[-1] != "]]"):
            ended = True
    return words


def _program(words: list[str]) -> str:
    wrapped = False
    for index, word in enumerate(words):
        name = word.rpartition("/")[2]
        if name in _WRAPPERS or "=" in word or (wrapped and (word.startswith("-") or word[:1].isdigit())):
            wrapped = True
        elif name in _SHELLS and len(words) == index + 3 and words[index + 1].endswith("c"):
            return _last_program(words[-1])
        elif name == "git":
            return "git " + _git_command(words[index + 1 :])
        else:
            # ./test is somebody's script, not the shell's condition.
            return name if name == word or word.startswith(("/usr/", "/bin/", "/opt/")) else word
    return ""


def _git_command(words: list[str]) -> str:
    for before, word in zip(["", *words], words, strict=False):
        if not word.startswith("-") and before not in ("-C", "-c"):
            return word
    return ""
