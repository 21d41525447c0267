"""All of /api."""

from litestar import Router
from litestar.handlers import BaseRouteHandler

from twiceshy.web.access import Caller, rights
from twiceshy.web.api import feed, guidance, queries, recording, upkeep
from twiceshy.web.api.parameters import MEMORIES, BoundedRequest


async def _known_caller(connection: Caller, _: BaseRouteHandler) -> None:
    """Runs before the body is read, so a stranger cannot make the server hold one."""
    rights(connection)


router = Router(
    "/api",
    route_handlers=[recording.router, guidance.router, queries.router, upkeep.router, feed.router],
    dependencies=MEMORIES,
    guards=[_known_caller],
    request_class=BoundedRequest,
)
