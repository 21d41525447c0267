import pytest

from tests.hooks.driving import stop_hook_servers
from twiceshy import Memory


@pytest.fixture(autouse=True)
def _no_server_is_left(twiceshy_home):
    yield
    stop_hook_servers()


@pytest.fixture
def store(redis_url):
    """The memory that the hooks write to."""
    with Memory(deadline=None) as memory:
        yield memory
