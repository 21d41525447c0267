"""The folder for all that twiceshy keeps on this machine."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    configured = os.environ.get("TWICESHY_HOME")
    return Path(configured).expanduser().absolute() if configured else platformdirs.user_data_path("twiceshy", False)


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path
