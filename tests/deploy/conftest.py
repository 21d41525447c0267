import pytest

from tests.deploy.deployed import DeployedServer


@pytest.fixture
def deployed():
    with DeployedServer() as server:
        yield server
