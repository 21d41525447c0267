"""Which namespace a caller means. One resolver serves the SDK, the CLI, the hooks and MCP."""

import os
import re
from pathlib import Path

from twiceshy.schemas.errors import InvalidInput

# Braces would break the hash tag that keeps a namespace's keys in one cluster slot.
_UNFIT = re.compile(r"[{}\x00-\x1f\x7f\ud800-\udfff]")
_MAX_LENGTH = 128
_MAX_CLONE_HOPS = 5


def resolve_namespace(namespace: str | None = None, cwd: str | Path | None = None) -> str:
    """The argument, else TWICESHY_NAMESPACE, else the name of the git repository around `cwd`, else "default"."""
    if named := namespace or os.environ.get("TWICESHY_NAMESPACE"):
        return checked_namespace(named)
    return project_namespace(cwd)


def project_namespace(cwd: str | Path | None) -> str:
    """The namespace of a folder, whatever this process's environment says."""
    try:
        name = _repository_name(Path(cwd or ".").resolve(), _MAX_CLONE_HOPS)
    except (OSError, ValueError):
        name = None
    return _UNFIT.sub("-", name or "default")[:_MAX_LENGTH]


def checked_namespace(namespace: str) -> str:
    if not 0 < len(namespace) <= _MAX_LENGTH or _UNFIT.search(namespace):
        raise InvalidInput(
            f"{namespace[:_MAX_LENGTH]!r} cannot be a namespace. "
            f"Use 1 to {_MAX_LENGTH} characters, without braces or control characters."
        )
    return namespace


def _repository_name(folder: Path, hops: int) -> str | None:
    root = next((place for place in (folder, *folder.parents) if (place / ".git").exists()), None)
    if root is None:
        return None
    git = root / ".git"
    if git.is_file():
        git = root / git.read_text(errors="replace").partition("gitdir:")[2].strip()
    if (git / "commondir").is_file():
        git = git / (git / "commondir").read_text(errors="replace").strip()
    git = git.resolve()
    config = (git / "config").read_text(errors="replace") if (git / "config").is_file() else ""
    remotes = dict(re.findall(r'\[remote "([^"]*)"\][^\[]*?^\s*url\s*=\s*"?([^"\r\n]+)', config, re.MULTILINE))
    url = (remotes.get("origin") or next(iter(remotes.values()), "")).strip()
    if not url:
        return git.parent.name if git.name.startswith(".") else git.name.removesuffix(".git")
    url = re.sub(r"[/\\]*(?:\.git)?[/\\]*$", "", url)
    cloned_from = root / url.removeprefix("file://")
    if hops and (cloned_from / ".git").exists():
        return _repository_name(cloned_from.resolve(), hops - 1)
    return re.split(r"[/\\:]", url)[-1]
