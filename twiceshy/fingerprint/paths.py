"""Directories differ between machines; the name of the file at fault does not."""

import re

from twiceshy.regexes import regex

# A space belongs to a path only when the word after it is not part of the sentence around it.
_SENTENCE_WORD = (
    r"(?:a|an|and|are|as|at|because|but|by|does|error|exists|failed|for|from|has|in|into|is|line|not|of|on|or"
    r"|returned|the|to|was|when|while|with)\b"
)
_WORD = r"""[^\s/\\:;,'"`‘’“”()<>\[\]{}|=]++"""
_NOT_AFTER_FILE = r"(?<!\.)(?<!\.\w)(?<!\.\w\w)(?<!\.\w\w\w)"
_NEXT_WORD = rf"{_NOT_AFTER_FILE}\ (?:\(\w+\)|(?!{_SENTENCE_WORD}|\.{{1,2}}[/\\]|--?\w){_WORD})"
_SLASH = r"(?:/{1,2}|\\{1,4})"
_ROOT = r"(?:(?:(?:file|unix)://)?/(?:[A-Za-z]:/)?|[A-Za-z]:(?:\\{1,4}|/(?!/))|\\\\(?=\w)|~/|(?:\.\.[/\\])++)"

ABSOLUTE = regex(
    rf"""(?=[/\\~.]|[A-Za-z]:|file:|unix:)(?:(?<=['"`‘“])(?P<quoted>{_ROOT}[^'"`’”:\n]{{1,1000}}+)(?=['"`’”])
    |(?<![\w/\\.~<>*)\]}}$-])(?<!\w:(?=//)){_ROOT}
        (?:(?:{_WORD}(?:{_NEXT_WORD}){{0,3}}{_SLASH})++|(?=[\w.]))
        (?:{_WORD}(?:(?:{_NEXT_WORD}){{1,2}}(?=:\ |:\d|\)|(?<=\.\w\w\w)|(?<=\.\w\w))|\ copy\b)?)?)""",
    re.VERBOSE,
)
_SEPARATOR = regex(r"[/\\]+")
_FILE_NAME = regex(r"\.[A-Za-z]\w{0,9}$|\.so[.\d]+$|^(?:Makefile|Dockerfile|Gemfile)$")
_ROUTE_BEFORE = regex(r"""\b(?:GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS|url:|route|matches|endpoint) ['"]?$""")
_PLACE_BEFORE = regex(
    r"""\b(?i:in|from|under|within|(?<!create )(?<!remove )directory|folder|repository|cwd:?) ['"`‘“]?$"""
)
_ABOUT_THE_PATH = regex(
    r"no such file|permission denied|not found|not exist|not permitted|not find|resolve"
    r"|file exists|not a directory|directory not empty"
)


def shorten(match: re.Match[str]) -> str:
    """A file keeps its name. So does a directory that is missing, forbidden or in the way; any other is a place."""
    line, start, path = match.string, match.start(), match[0]
    near = max(start - 14, 0)
    if _ROUTE_BEFORE.search(line, near, start) or path.startswith(("/api/", "/v1/", "/v2/")):
        return path
    bare = path if match["quoted"] else path.rstrip(".")
    *parents, name = _SEPARATOR.split(bare.rstrip("/\\"))
    if name and parents[-1:] not in (["home"], ["Users"]):
        if _FILE_NAME.search(name) or parents[-1:] in (["bin"], ["dev"]):
            return _package(parents) + name + path[len(bare) :]
        about_it = _ABOUT_THE_PATH.search(line[max(start - 80, 0) : match.end() + 80].lower())
        if about_it and not _PLACE_BEFORE.search(line, near, start):
            return name + path[len(bare) :]
    return "<path>" + path[len(bare) :]


def _package(parents: list[str]) -> str:
    """Every JavaScript package has an index.js, so a file inside one is known by the package."""
    if "node_modules" not in parents[:-1]:
        return ""
    inside = parents[len(parents) - parents[::-1].index("node_modules") :]
    return "".join(f"{part}/" for part in inside[: 2 if inside and inside[0].startswith("@") else 1])
