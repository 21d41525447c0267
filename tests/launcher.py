"""Runs `twiceshy` commands in forks of one process that has imported it, which is most of a short command's time."""

import atexit
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

_SECONDS = 120
_STREAMS = ("stdin", "stdout", "stderr")
_one_at_a_time = threading.Lock()


def run(arguments, input="", cwd=None):
    """As `subprocess.run` would, with this process's environment."""
    with _one_at_a_time, tempfile.TemporaryDirectory() as name:
        folder, launcher = Path(name), _launcher()
        (folder / "stdin").write_text(input, encoding="utf-8")
        job = {"arguments": arguments, "cwd": str(cwd or os.getcwd()), "environment": dict(os.environ), "folder": name}
        print(json.dumps(job), file=launcher.stdin, flush=True)
        code = int(launcher.stdout.readline())
        printed = ((folder / stream).read_text(encoding="utf-8") for stream in _STREAMS[1:])
        return subprocess.CompletedProcess(arguments, code, *printed)


@cache
def _launcher():
    # With no TWICESHY_ variable, so that the first test's cannot stick to what it imports.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TWICESHY_")}
    command = [sys.executable, "-P", __file__]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment)
    atexit.register(process.communicate)
    return process


def _next_job():
    """Returns in each child, with the job's streams, folder and environment. The parent exits with its input."""
    for line in sys.stdin:
        job = json.loads(line)
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        for number, (stream, mode) in enumerate(zip(_STREAMS, "rww", strict=True)):
            with open(Path(job["folder"], stream), mode) as file:
                os.dup2(file.fileno(), number)
        sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115
        os.chdir(job["cwd"])
        os.environ.clear()
        os.environ.update(job["environment"])
        signal.alarm(_SECONDS)
        return job["arguments"]
    sys.exit()


if __name__ == "__main__":
    from twiceshy.cli.table import CommandTable
    from twiceshy.projections.registry import registry

    dict(CommandTable())
    registry()
    sys.argv[1:] = _next_job()
    sys.path.insert(0, os.getcwd())
    runpy.run_module("twiceshy", run_name="__main__")
