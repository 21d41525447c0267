"""Real servers for tests: each on its own Unix socket or loopback port, with its own data folder."""

import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import redis

from twiceshy.store.local_server import INSTALL_LINE, server_binary


def eventually(condition, timeout=30):
    """Wait until `condition()` gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.02)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class RedisServer:
    """`settings` are the server's own, with underscores for dashes. With `port`, it listens on loopback too."""

    def __init__(self, port=0, **settings):
        assert server_binary(), f"These tests need a real server. {INSTALL_LINE}"
        self.folder = Path(tempfile.mkdtemp(prefix="twiceshy-test-"))
        self.socket = self.folder / "s.sock"
        self.port = port
        self.url = f"redis://127.0.0.1:{port}" if port else f"unix://{self.socket}"
        defaults = {"port": port, "bind": "127.0.0.1", "unixsocket": self.socket, "appendonly": "yes", "save": ""}
        self.settings = defaults | settings
        self.client = redis.Redis.from_url(f"unix://{self.socket}", protocol=2)
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self.client.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        options = [
            part for name, value in self.settings.items() for part in (f"--{name.replace('_', '-')}", str(value))
        ]
        self.process = subprocess.Popen([server_binary(), *options], cwd=self.folder, stdout=subprocess.DEVNULL)
        eventually(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def _answers(self):
        assert self.process.poll() is None, "the server did not start"
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False
