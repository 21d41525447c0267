"""MCP at /mcp. It keeps no sessions, so each request stands on its own token."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import ContextVar
from typing import Any, cast

from litestar import Litestar, Request, asgi
from litestar.exceptions import MethodNotAllowedException
from litestar.handlers import ASGIRouteHandler
from litestar.types import Receive, Scope, Send
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from twiceshy.integrations.model_tools.tools import Tools
from twiceshy.sdk.memory import Memory
from twiceshy.web.access import Caller, require, rights
from twiceshy.web.mcp_server.server import protocol_server
from twiceshy.web.problems import public_problem
from twiceshy.web.tokens import Right

_caller: ContextVar[Caller] = ContextVar("caller")


def mcp_endpoint(max_body: int) -> tuple[ASGIRouteHandler, Callable[[Litestar], AbstractAsyncContextManager[None]]]:
    """The route, and the lifespan that it needs."""
    server = protocol_server(Tools(_callers_memory), lambda error: public_problem(error)[1])
    # It is given no security settings: the gate has checked Host and Origin, and knows the server's other names.
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True, max_request_body_size=max_body)

    @asgi("/mcp", copy_scope=False)
    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        request: Caller = Request(scope)
        rights(request)
        if cast(Any, scope)["method"] != "POST":
            # The server sends nothing unasked, and an open stream for that would hold up its shutdown.
            raise MethodNotAllowedException(headers={"Allow": "POST"})
        mark = _caller.set(request)
        try:
            await manager.handle_request(cast(Any, dict(scope)), cast(Any, receive), cast(Any, send))
        finally:
            _caller.reset(mark)

    @asynccontextmanager
    async def lifespan(_: Litestar) -> AsyncIterator[None]:
        async with manager.run():
            yield

    return answer, lifespan


def _callers_memory(right: Right) -> Memory:
    request = _caller.get()
    memory = require(request, right, *(request.query_params.get(name) for name in ("namespace", "user", "inherit")))
    # Drift compares failures with facts of their own host, and the caller's is not known here.
    memory.agent, memory.host = "mcp", ""
    return memory
