"""The demo's props: a small broken project, a clock, and an agent's shell that really runs what it is given."""

import os
import shlex
import shutil
import subprocess
import sys
import textwrap
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from twiceshy.cli.common import say
from twiceshy.prompts.hint import Hint
from twiceshy.sdk.memory import Memory

DAYS = 21

_FILES = {
    "report.py": (
        "import sqlite3\n(count,) = sqlite3.connect('shop.db').execute('SELECT count(*) FROM orders').fetchone()\n"
        "print(count, 'orders')\n"
    ),
    "migrate.py": "import sqlite3\nsqlite3.connect('shop.db').execute('CREATE TABLE orders (id, total)')\n",
    "deploy.py": "import os\n\nprint('deployed to', os.environ['DEPLOY_REGION'])\n",
    "prices.py": "import json\nimport sys\n\nprint(json.load(open(sys.argv[1])))\n",
    "prices.json": '{"tea": 3,\n "coffee": }\n',
    "shop/__init__.py": "",
    "shop/tax.py": "RATE = 0.2\n",
    "shop/invoice.py": "from .tax import RATE\n\nprint('Invoice total:', 100 * (1 + RATE))\n",
    "sync.py": "import os\n\ndevice = os.environ['SCANNER']\nopen(device).close()\nprint('synced', device)\n",
    "scanner0": "",
}


class Stage:
    """The events are dated over the last three weeks, since a rule is only judged after a week."""

    def __init__(self, memory: Memory, folder: Path) -> None:
        self.memory = memory
        self.folder = folder
        self._start = datetime.now(UTC) - timedelta(days=DAYS)
        self._time = self._start
        self._scenes = 0
        self.silent = False
        self.write(_FILES)
        python = folder / "bin" / "python"
        python.parent.mkdir()
        python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -B -E "$@"\n')
        python.chmod(0o755)
        self.environment = {"PATH": f"{python.parent}{os.pathsep}{os.defpath}", "SCANNER": "scanner0"}

    def write(self, files: dict[str, str]) -> None:
        for name, text in files.items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(text)

    def on_day(self, day: float) -> None:
        self._time = self._start + timedelta(days=day)

    def stamp(self, session: str | None = None) -> dict[str, Any]:
        """The envelope of the story's next event."""
        self._time += timedelta(seconds=20)
        return {"at": self._time, "session": session}

    def say(self, text: str, style: str | None = None) -> None:
        if not self.silent:
            say(text, style)

    def scene(self, title: str) -> None:
        self._scenes += 1
        self.say(f"\n{self._scenes}. {title}", "bold")

    def show(self, text: str, style: str | None = None) -> None:
        """Indented and, on a terminal, wrapped between words."""
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
        for line in text.splitlines():
            self.say(textwrap.fill(line, width, initial_indent="   ", subsequent_indent="       "), style)

    def execute(self, command: str) -> tuple[int, str]:
        """The exit code and the output. Nothing is recorded."""
        done = subprocess.run(
            command, shell=True, cwd=self.folder, env=self.environment, capture_output=True, text=True, check=False
        )
        return done.returncode, (done.stdout + done.stderr).replace(str(self.folder.resolve()), "/srv/shop")

    def run(self, command: str, session: str, *, quietly: bool = False) -> Hint:
        code, output = self.execute(command)
        hint = Hint("")
        if code:
            hint = self.memory.record_failure("shell", output, args=command, exit_code=code, **self.stamp(session))
        else:
            self.memory.record_success("shell", command, **self.stamp(session))
        if not quietly:
            self.show(f"{session} $ {command}", "cyan")
            self.show("\n".join(output.splitlines()[-1:]) or "(done)", "red" if code else "green")
            if hint.worth_showing:
                self.show(hint.text, "yellow")
        return hint
