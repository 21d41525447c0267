import os

import pytest

from tests.servers import RedisServer
from tests.web.served import Api, Served


@pytest.fixture(scope="module")
def store():
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="module")
def served(store, tmp_path_factory):
    with Served(tmp_path_factory.mktemp("served"), store.url) as server:
        yield server
        assert "Traceback" not in server.log, server.log


@pytest.fixture
def namespace():
    """Tests share a server, and each has a namespace of its own."""
    return f"ns-{os.urandom(4).hex()}"


@pytest.fixture
def api(served, namespace):
    with served.client() as client:
        yield Api(client, namespace)
