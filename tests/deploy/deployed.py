"""The server as deploy/ starts it, and twiceshy's processes on it."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import redis

from tests import launcher
from tests.servers import RedisServer, eventually, free_port

DEPLOY = Path(__file__).parents[2] / "deploy"
START = ["sh", DEPLOY / "redis" / "start.sh"]


def new_secrets(folder):
    subprocess.run(["sh", DEPLOY / "make-env.sh", folder / ".env"], check=True, capture_output=True)
    return dict(line.split("=") for line in (folder / ".env").read_text().splitlines())


class DeployedServer(RedisServer):
    def __init__(self):
        super().__init__(free_port())
        self.secrets = new_secrets(self.folder)
        self.client = self.client_of("operator")

    def url_of(self, user):
        return f"redis://{user}:{self.secrets[f'REDIS_{user.upper()}_PASSWORD']}@127.0.0.1:{self.port}"

    def client_of(self, user):
        return redis.Redis.from_url(self.url_of(user), protocol=2)

    def start(self):
        command = [*START, "--port", str(self.port)]
        self.process = subprocess.Popen(
            command, cwd=self.folder, env=os.environ | self.secrets, stdout=subprocess.DEVNULL
        )
        eventually(self._answers)


@contextmanager
def running(arguments, start=launcher.start, **environment):
    """A twiceshy process, which must end cleanly on the signal that every supervisor sends."""
    process = start([*launcher.COMMAND, *arguments], env=os.environ | environment)
    try:
        yield process
        process.terminate()
        assert process.wait(60) == 0
    finally:
        process.kill()
        process.wait()
