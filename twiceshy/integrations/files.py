"""Changing a file that belongs to somebody else's program."""

import errno
import os
import tempfile
from pathlib import Path


def replace_file(path: Path, content: bytes) -> None:
    """A reader sees the old file or the new one, never a part. Its mode and owner stay, and so do links to it."""
    target = Path(os.path.realpath(path))
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    # In a private folder, since the old file may be private too.
    with tempfile.TemporaryDirectory(prefix=".twiceshy-", dir=target.parent) as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            old = target.stat()
            if os.geteuid() == 0:
                os.chown(draft, old.st_uid, old.st_gid)
            draft.chmod(old.st_mode)
        draft.replace(target)
