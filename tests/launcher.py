"""Starts Python programs as forks of one process that has twiceshy loaded, since loading is most of a short run.

A fork is a real process, with its own streams, folder and environment, and it takes signals. Where the start or the
end of the interpreter is what a test is about, that test uses `subprocess`.
"""

import atexit
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

COMMAND = [sys.executable, "-m", "twiceshy"]
_ADDRESS = "TWICESHY_TEST_LAUNCHER"
_USUAL = dict(os.environ)


def _read_at_start(environment):
    """The variables that an interpreter reads only as it starts, so that a fork would not heed them."""
    return {name: value for name, value in environment.items() if name.startswith(("PYTHON", "LANG", "LC_", "TZ"))}


def open_launcher():
    """It loads in the background, serves this process and those that it starts, and ends with this process."""
    folder = tempfile.mkdtemp(prefix="twiceshy-test-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/launcher.sock")
        listener.listen(128)
        process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("forking.py"), str(listener.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            # So that no test's variables stick to what it imports.
            env={name: value for name, value in _USUAL.items() if not name.startswith("TWICESHY_")},
        )
    atexit.register(process.communicate)
    os.environ[_ADDRESS] = address
    return address


def start(command, *, env=None, cwd=None, stdin=None, stdout=None, stderr=None, **more):
    """As `subprocess.Popen`, with open files for streams. What a fork cannot run gets a process of the usual kind."""
    env = dict(os.environ if env is None else env)
    if more or command[0] != sys.executable or _read_at_start(env) != _read_at_start(_USUAL):
        return subprocess.Popen(command, env=env, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr, **more)
    streams = [stream.fileno() if stream else number for number, stream in enumerate((stdin, stdout, stderr))]
    return Fork([*map(str, command)], env, str(cwd or os.getcwd()), streams)


def run(command, input="", *, timeout=120, **options):
    """As `subprocess.run`, with the output captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        given, output, errors = (Path(folder, name) for name in ("stdin", "stdout", "stderr"))
        given.write_text(input, encoding="utf-8")
        with given.open() as stdin, output.open("w") as stdout, errors.open("w") as stderr:
            process = start(command, stdin=stdin, stdout=stdout, stderr=stderr, **options)
        try:
            code = process.wait(timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(command, code, output.read_text("utf-8"), errors.read_text("utf-8"))


class Fork:
    """The part of `subprocess.Popen` that waits and signals."""

    def __init__(self, args, environment, cwd, streams):
        self.args, self.returncode = args, None
        self._connection = socket.socket(socket.AF_UNIX)
        self._connection.connect(os.environ.get(_ADDRESS) or open_launcher())
        socket.send_fds(self._connection, [b"\0"], streams)
        self._connection.sendall(json.dumps([args[1:], environment, cwd]).encode())
        self._connection.shutdown(socket.SHUT_WR)
        self.pid = self._number()
        self._watcher = threading.Thread(target=self._await_end, daemon=True)
        self._watcher.start()

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._watcher.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _await_end(self):
        with self._connection:
            self.returncode = self._number()

    def _number(self):
        raw = self._connection.recv(4, socket.MSG_WAITALL)
        assert raw, "the launcher has ended"
        return int.from_bytes(raw, signed=True)
