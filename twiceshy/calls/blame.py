"""Gives each error in a line's output to the command that made it, whatever the line's exit code says."""

import re
from typing import NamedTuple

from twiceshy.calls import paths, programs
from twiceshy.calls.effects import Effect
from twiceshy.calls.shell import Command
from twiceshy.fingerprint.cleaning import clean
from twiceshy.fingerprint.lines import Kind, kind_of
from twiceshy.regexes import regex

_MAX_LINE_CHARS = 400

_FROM_THE_SHELL = regex(r"(?:\S*/)?(?:(?:ba|z|da)?sh|\(eval\))(?::(?: line)? ?\d+|:(\w+):\d+)?: (?:-c: )?(.+)")
_SIGNED = regex(r"(?:\S*/)?([\w.+-]+)(?:\[\d+\])?: ")
_MAKE_GAVE_UP = regex(r"g?make(?:\[\d+\])?: \*\*\* ")
_STATUS = regex(r"\$\?|\$\{\?\}|\$\{(?:PIPESTATUS|pipestatus)\[\d\]\}")
_RED_TESTS = regex(
    r"^[ \t]*+(?:--- FAIL|FAIL\b|FAILED\b|\(fail\) |not ok \d)"
    r"|\b[1-9]\d* (?:failed|failing|fail)\b|^=* ?[1-9]\d* errors? in \d",
    re.MULTILINE,
)
# Only what no program prints about something that went well.
_PLAIN_FAILURE = regex(
    r"^(?:Traceback \(most recent call last\)|(?:[\w.-]+: )?(?:error|fatal|panic)(?:\[\w+\])?: "
    r"|(?:Error|ERROR|FATAL):? \S"
    r"|[\w.]*[a-z](?:Error|Exception): |code E[A-Z]+$|Missing script| ?ELIFECYCLE"
    r"|\S+[:(]\d+[:,]\d+\)?(?::| -) error\b|\S+\.go:\d+:\d+: )",
    re.MULTILINE,
)
_WORD = regex(r"[A-Za-z][\w:.-]+")


class Blame(NamedTuple):
    """By each command's place in the line: the output of those that failed, and those known to have worked."""

    failed: dict[int, str]
    worked: frozenset[int]


class _Stretch(NamedTuple):
    """Commands between two `echo`s, with what they printed and the exit code that the second `echo` gave."""

    places: list[int]
    lines: list[str]
    status: int | None


def blame(commands: list[Command], output: str | None, *, ok: bool) -> Blame:
    """`output` is None if it was not recorded."""
    places = range(len(commands))
    deciding = frozenset(place for place in places if commands[place].decides)
    if len(commands) == 1 and not ok:
        return Blame({0: output or ""}, frozenset())
    if ok and (output is None or len(deciding) == len(commands)):
        piped = {place - 1 for place in places if commands[place].joint == "|"}
        return Blame({}, frozenset(place for place in places if place not in piped and not commands[place].optional))
    failed: dict[int, str] = {}
    stretches = _stretches(commands, clean(output or "", None).lines)
    for stretch in stretches:
        suspects = [place for place in stretch.places if not (ok and place in deciding)]
        failed |= _failures(commands, suspects, stretch, ended_badly=not ok and stretch is stretches[-1])
    # A line that provides for a failure, as with `|| true`, was only looking.
    expected = {place for place in failed if ok and commands[place].optional and _only_looks(commands[place])}
    worked = frozenset(place for place in places if place not in failed and _ran(commands, place, failed, ok))
    if not ok and not failed:
        last = _last_speaker(commands)
        # What the others printed is no error of a command that only answers yes or no.
        return Blame({last: "" if commands[last].name in programs.PROBES else output or ""}, frozenset())
    return Blame({place: text for place, text in sorted(failed.items()) if place not in expected}, worked)


def _stretches(commands: list[Command], lines: list[str]) -> list[_Stretch]:
    found, first, start = [], 0, 0
    for place, command in enumerate(commands):
        piped = place + 1 < len(commands) and commands[place + 1].joint == "|"
        marker = None if piped else _marker(command)
        for number in range(start, len(lines)) if marker else ():
            if marker and (printed := marker.fullmatch(lines[number].strip())):
                status = int(printed[1]) if printed.lastindex else None
                found.append(_Stretch(list(range(first, place)), lines[start:number], status))
                first, start = place + 1, number + 1
                break
    return [*found, _Stretch(list(range(first, len(commands))), lines[start:], None)]


def _marker(command: Command) -> re.Pattern[str] | None:
    text = " ".join(command.words[1:]).strip()
    parts = _STATUS.split(text)
    if command.program != "echo" or command.written or command.optional or not text or "$" in "".join(parts):
        return None
    return re.compile(r"(\d{1,3})".join(map(re.escape, parts)))


def _failures(commands: list[Command], suspects: list[int], stretch: _Stretch, *, ended_badly: bool) -> dict[int, str]:
    claimed: dict[int, list[str]] = {}
    rest = []
    if stretch.status == 0:
        suspects = [place for place in suspects if place != stretch.places[-1]]
    for number, line in enumerate(stretch.lines):
        owner = _signer(commands, suspects, stretch.lines, number) if ": " in line[:_MAX_LINE_CHARS] else None
        if owner is None:
            rest.append(line)
        elif commands[owner].name not in programs.PROBES:
            claimed.setdefault(owner, []).append(line)
    failed = {place: "\n".join(lines) for place, lines in claimed.items()}
    unsigned, whole = "\n".join(rest), "\n".join(stretch.lines)
    runners = [place for place in suspects if not _only_looks(commands[place])]
    is_quoting = any(programs.prints_content(commands[place]) for place in stretch.places)
    is_known_bad = ended_badly or bool(stretch.status)
    states_failure = bool(_PLAIN_FAILURE.search(unsigned) or _RED_TESTS.search(unsigned))
    unclaimed = [place for place in runners if place not in failed and not _was_skipped(commands, place, failed)]
    if states_failure and not is_quoting and not runners:
        unclaimed = [place for place in suspects if commands[place].name == "git" and not failed]
    if unclaimed and ((states_failure and (is_known_bad or not is_quoting)) or (is_known_bad and not failed)):
        deciding = [place for place in unclaimed if commands[place].decides and ended_badly and not states_failure]
        culprit = _likeliest(commands, deciding or unclaimed, unsigned)
        last = commands[stretch.places[-1]]
        # With no error to be read, the exit code is that of the last command, perhaps a search that found nothing.
        if states_failure or not _only_looks(last) or (commands[culprit].decides and unsigned.strip()):
            failed[culprit] = unsigned
    elif len(failed) == 1 and runners == list(failed) and not is_quoting:
        failed[runners[0]] = whole
    return failed


def _signer(commands: list[Command], suspects: list[int], lines: list[str], number: int) -> int | None:
    """The command that a line of the form `program: complaint` speaks for."""
    line = lines[number][:_MAX_LINE_CHARS]
    if said := _FROM_THE_SHELL.match(line):
        named = {said[1], *re.split(r":? ", said[2])}
        for place in suspects if kind_of(line) >= Kind.COMPLAINT else ():
            command = commands[place]
            assigned = (word.partition("=")[0] for word in command.env if not command.words)
            globs = (
                word for word in command.words if "no matches" in line and any(n and n.endswith(word) for n in named)
            )
            if command.name in programs.PROBES and said[1] is None and not said[2].startswith(f"{command.name}:"):
                continue
            if not named.isdisjoint((command.program, *command.wrappers[:1], *assigned)) or any(globs):
                return place
        return None
    signed = _SIGNED.match(line)
    namesakes = [place for place in suspects if signed and paths.name(commands[place].program) == signed[1]]
    if not namesakes or kind_of(line) not in (Kind.SUMMARY, Kind.COMPLAINT, Kind.ERROR):
        return None
    # Of two runs of one program, it is the one whose operand or target is named.
    verdict = next((later for later in lines[number : number + 5] if _MAKE_GAVE_UP.match(later)), line)
    named = set(re.split(r"[\s:'\"`‘’\[\]]+", verdict[:_MAX_LINE_CHARS]))
    return max(namesakes, key=lambda place: len(named.intersection(commands[place].words[1:])))


def _likeliest(commands: list[Command], runners: list[int], output: str) -> int:
    """Of several programs that could have printed an error, the one that the output speaks of last."""
    if len(runners) == 1:
        return runners[0]
    red, lowered = bool(_RED_TESTS.search(output)), output.lower()

    def fit(place: int) -> tuple[bool, int, bool, bool, int]:
        command = commands[place]
        named = _WORD.findall(programs.purpose(command).lower())[-1:]
        last_named = max((lowered.rfind(word) for word in named), default=-1)
        tests = programs.activity(command) == "test"
        is_about_it = any(len(word) > 3 and word in output for word in programs.operands(command)[:8])
        return red and tests, last_named, is_about_it, programs.effect(command) is not Effect.WRITE, place

    return max(runners, key=fit)


def _ran(commands: list[Command], place: int, failed: dict[int, str], ok: bool) -> bool:
    if commands[place].optional or _was_skipped(commands, place, failed):
        return False
    return ok or not commands[place].decides or any(other > place for other in failed)


def _was_skipped(commands: list[Command], place: int, failed: dict[int, str]) -> bool:
    """Whether it follows a failed command by `&&`."""
    while place and commands[place].joint in ("&&", "|"):
        place -= 1
        if place in failed and commands[place + 1].joint == "&&":
            return True
    return False


def _only_looks(command: Command) -> bool:
    return programs.effect(command) is Effect.LOOK or command.name in ("cat", "echo", "printf", "tee", "export", "exit")


def _last_speaker(commands: list[Command]) -> int:
    silent = ("echo", "printf", "true", "exit")
    speakers = [place for place, command in enumerate(commands) if command.name not in silent]
    while (
        len(speakers) > 1
        and commands[speakers[-1]].joint == "|"
        and commands[speakers[-1]].name in ("head", "tail", "tee")
    ):
        speakers.pop()
    return speakers[-1] if speakers else len(commands) - 1
