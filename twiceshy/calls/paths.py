"""Paths as the whole team would write them: relative to the project, with forward slashes."""

import posixpath

from twiceshy.regexes import regex

MAX_CHARS = 200

# Windows' D:\x is /d/x in Git Bash and /mnt/d/x in WSL.
_DRIVE = regex(r"^([A-Za-z]):(?=/)")
_HOME = r"(?:(?:[A-Za-z]:|/mnt/[a-z]|/[a-z])?[/\\]+(?:Users|home)[/\\]+[^\s/\\'\"`]+|/root\b)"
_PERSONAL = regex(rf"(?<![\w.])(?:{_HOME}|~(?=/)|(?:/private)?/(?:tmp|var/folders)\b)")
_HOMES = regex(_HOME)


def relative(path: str, folder: str | None) -> str:
    """The path from `folder`, if it lies within. Any other stays absolute."""
    path = _portable(path)
    if folder and path.startswith("/"):
        root = _portable(folder)
        for spelling in (root, "/mnt" + root):
            if root != "/" and (path + "/").startswith(spelling + "/"):
                return path[len(spelling) + 1 :][-MAX_CHARS:] or "."
    return path[-MAX_CHARS:]


def upwards(path: str, folder: str) -> str:
    """`..` or `../..` for an absolute path that lies above the folder, else empty."""
    below = relative(folder, path) if _portable(path).startswith("/") else "."
    return "" if below[:1] == "/" or below == "." else "/".join(".." for _ in below.split("/"))


def is_personal(text: str) -> bool:
    """Whether the text names a place in somebody's home, or a temporary one."""
    return _PERSONAL.search(text) is not None


def without_homes(text: str) -> str:
    return _HOMES.sub("~", text)


def name(path: str) -> str:
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2]


def folders(path: str) -> list[str]:
    """The folders that lead to it, innermost first."""
    parts = path.split("/")
    return [folder for end in range(len(parts) - 1, 0, -1) if (folder := "/".join(parts[:end]))]


def _portable(path: str) -> str:
    path = _DRIVE.sub(lambda drive: "/" + drive[1].lower(), path.replace("\\", "/"))
    return posixpath.normpath(path) if path else path
