"""Enough of the shell's grammar to tell which programs a command line runs, and what they do."""

import re
from functools import lru_cache

from msgspec import Struct

from twiceshy.projections.calls.effects import Effect, Need, effect_of_name, words

MAX_CHARS = 2000
_MAX_HERE_DOCUMENTS = 8

_SPECIAL = re.compile(r"""[;&|<>()'"`\\#\n]""")
_TOKEN = re.compile(
    r"""\#[^\n]*+|&&|\|\||\d?>&\d|[&\d]?>>?|<+|[;&|()\n]|(?:[^\s;&|<>()'"\\]++|'[^']*+'?|"(?:[^"\\]++|\\.)*+"?|\\.)++"""
)
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ ]?['"]?(\w{1,40})['"]?""")
_IMPORT = re.compile(r"(?:^|; ?)(?:import|from) ([A-Za-z_]\w*)", re.MULTILINE)
_ENDINGS = words("&& || ; & | ( )") | {"\n"}
_KEYWORDS = words("if while until for case function { !")
_WRAPPERS = words("sudo env time timeout nice nohup xargs")

_FILE_READERS = words("cat ls head tail nl wc stat file less tree du")
_READERS = _FILE_READERS | words(
    "grep egrep rg ag find fd sed awk pwd which whereis type echo printf sort uniq cut tr diff cmp df ps id whoami "
    "uname date printenv man jq basename dirname realpath test [ true"
)
_WRITERS = words("rm mv cp touch mkdir rmdir ln tee patch chmod chown apply_patch unzip")
_SETTERS = words("source . export unset alias nvm pyenv virtualenv createdb ssh-add mount")
_MANAGERS = words("git pip pip3 npm docker kubectl conda apt brew systemctl")
_READING_ACTIONS = words(
    "status log diff show grep blame ls-files rev-parse list ls freeze ps logs get describe search"
)
_SETUP_ACTIONS = words(
    "install reinstall sync upgrade migrate makemigrations activate venv ensurepip start restart up login init build"
)
_PACKAGERS = words("npm pnpm yarn bun uv poetry cargo go apk apt apt-get composer bundle")
_WRITING_ACTIONS = words("add apply checkout switch restore stash pull fetch merge rebase reset commit config")
_WRITING_OPTIONS = ("-i", "--in-place", "-delete", "-exec")


class Command(Struct, frozen=True, gc=False):
    """One simple command. `words` start with the program. `decides`: if it fails, so does the whole line."""

    prefix: list[str]
    program: str
    words: list[str]
    written: list[str]
    decides: bool
    effect: Effect


def split(line: str) -> list[Command] | None:
    """The simple commands of a line, or None when it is too long to read."""
    if "<<" in line:
        line = _without_here_documents(line)
    if len(line) > MAX_CHARS:
        return None
    if not _SPECIAL.search(line):
        return [_command(line.split(), [], True)]
    parts: list[tuple[list[str], list[str], str]] = []
    plain: list[str] = []
    written: list[str] = []
    redirect = ""
    for token in _TOKEN.findall(line.replace("\\\n", " ") + "\n"):
        if token in _ENDINGS:
            if plain or written:
                parts.append((plain, written, token))
            elif parts and token in ("||", "|", "&"):
                parts[-1] = (*parts[-1][:2], token)
            plain, written, redirect = [], [], ""
        elif redirect:
            if redirect[-1] == ">" and token != "/dev/null":
                written.append(token)
            redirect = ""
        elif token[-1] in "<>":
            redirect = token
        elif token[0] != "#" and ">&" not in token[:3]:
            plain.append(token[1:-1] if token[0] == token[-1] in "'\"" else token)
    if plain:
        parts.append((plain, written, "\n"))
    return _commands(parts)


def _effect(plain: list[str], written: list[str]) -> Effect:
    path, rest = plain[0] if plain else "", plain[1:5]
    program = path.rpartition("/")[2]
    if program in _READERS:
        edits = program in ("sed", "find") and any(word.startswith(_WRITING_OPTIONS) for word in plain)
        return Effect.WRITE if edits or written else Effect.LOOK
    if program in _WRITERS:
        return Effect.WRITE
    if program in _MANAGERS and rest and rest[0] in _READING_ACTIONS:
        return Effect.WRITE if written else Effect.LOOK
    if program == "git":
        return Effect.WRITE if _WRITING_ACTIONS.intersection(rest) else Effect.UNKNOWN
    if program in _SETTERS or not _SETUP_ACTIONS.isdisjoint(rest):
        return Effect.SETUP
    if program in _PACKAGERS and (not rest or rest[0] in ("add", "i", "ci", "get", "require", "update")):
        return Effect.SETUP
    if program == "make":
        return Effect.UNKNOWN if rest and rest[0] in ("test", "check", "lint") else Effect.SETUP
    script = rest[0] if rest and _interprets(program) else program if "/" in path else ""
    return Effect.SETUP if script and _sets_up(script) else Effect.UNKNOWN


def needs(commands: list[Command]) -> list[Need]:
    """What the line cannot do without, up to the first part that might supply it."""
    found: list[Need] = []
    moved = changed = False
    for command in commands:
        program = command.program
        if command.prefix and any("PATH=" in word for word in command.prefix):
            break
        if command.decides and program:
            if command.prefix:
                found += [Need("command", word) for word in command.prefix if word in _WRAPPERS]
            if "/" not in program and "$" not in program:
                found.append(Need("command", program))
            if not changed and _interprets(program):
                found += _modules(command)
            if not changed and not moved and (paths := _files(command)):
                found += [Need("file", path) for path in paths]
        if command.effect is Effect.SETUP:
            break
        moved, changed = moved or command.effect is not Effect.LOOK, changed or command.effect is Effect.WRITE
    return found


def imports(code: str, interpreter: str) -> list[Need]:
    """Only imports at the margin count: an indented one may have a fallback."""
    if "sys.path" in code or "install" in code:
        return []
    return [Need("module", name, interpreter) for name in _IMPORT.findall(code)]


def options(command: Command) -> list[str]:
    """Each option with the word that may be the subcommand, since `git log` and `git push` take different ones."""
    rest = command.words[1:]
    action = next((word for word in rest if not word.startswith("-")), "")
    action = f"{action} " if action and (rest[0] in (action, "-m") or command.program in _MANAGERS) else ""
    found = [action + word.partition("=")[0] for word in rest if word.startswith("-")]
    return [*found, rest[0]] if rest and rest[0].isalpha() else found


def is_python(program: str) -> bool:
    return program.rpartition("/")[2].startswith("python")


@lru_cache(maxsize=1024)
def _interprets(program: str) -> bool:
    return is_python(program) or program in ("node", "bash", "sh", "ruby")


def _sets_up(script: str) -> bool:
    name = script.rpartition("/")[2]
    return "test" not in name and effect_of_name(name) is Effect.SETUP


def _modules(command: Command) -> list[Need]:
    if len(command.words) < 3 or not is_python(command.program):
        return []
    interpreter, option, value = command.words[:3]
    if option == "-m":
        return [Need("module", value, interpreter)]
    return imports(value, interpreter) if option == "-c" else []


def _files(command: Command) -> list[str]:
    program, rest = command.program, command.words[1:]
    if program in _FILE_READERS:
        return [word for word in rest if word and word[0] != "-" and not word.isdigit()]
    if rest and not rest[0].startswith("-") and _interprets(program):
        return rest[:1]
    return [program] if "/" in program else []


def _commands(parts: list[tuple[list[str], list[str], str]]) -> list[Command]:
    # Under a condition or in a loop, any part may be skipped or have its failure ignored.
    decides = not any(ending == "||" or (plain and plain[0] in _KEYWORDS) for plain, _, ending in parts)
    commands: list[Command] = []
    for plain, written, ending in reversed(parts):
        if ending == "&" or (commands and ending not in ("&&", "|")):
            decides = False
        commands.append(_command(plain, written, decides and ending != "|"))
    return commands[::-1]


def _command(plain: list[str], written: list[str], decides: bool) -> Command:
    start = 0
    for word in plain[:-1]:
        if not ("=" in word or word in _WRAPPERS or (start and (word[:1] == "-" or word[:1].isdigit()))):
            break
        start += 1
    rest = plain[start:]
    return Command(plain[:start], rest[0] if rest else "", rest, written, decides, _effect(rest, written))


def _without_here_documents(line: str) -> str:
    kept, place = [], 0
    for _ in range(_MAX_HERE_DOCUMENTS):
        opening = _HERE_DOCUMENT.search(line, place, place + MAX_CHARS)
        if not opening or (body := line.find("\n", opening.end())) < 0:
            break
        kept.append(line[place:body])
        end = line.find(f"\n{opening[1]}\n", body)
        place = len(line) if end < 0 else end + len(opening[1]) + 1
    return "".join(kept) + line[place:]
