"""Where the MCP SDK's versions 1 and 2 differ. Agent frameworks pin one or the other, and twiceshy goes beside both."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any, cast

import anyio
import mcp
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

Answer = Callable[[Any], Awaitable[Any]]

_REQUESTS = {
    "list_tools": types.ListToolsRequest,
    "call_tool": types.CallToolRequest,
    "list_resources": types.ListResourcesRequest,
    "list_resource_templates": types.ListResourceTemplatesRequest,
    "read_resource": types.ReadResourceRequest,
}
_IS_FIRST = version("mcp").startswith("1.")
# The type checker sees only the version that is installed.
_sdk: Any = mcp


def serve_on_stdio(server: Server[Any]) -> None:
    async def serve() -> None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(serve)


def server_for(answers: object, instructions: str) -> Server[Any]:
    """`answers` has a coroutine for each of the requests above, which takes the request's parameters."""
    about: dict[str, Any] = {"version": version("twiceshy"), "instructions": instructions}
    if not _IS_FIRST:
        handlers: dict[str, Any] = {f"on_{name}": _for_second(getattr(answers, name)) for name in _REQUESTS}
        return Server("twiceshy", **about, **handlers)
    server: Server[Any] = Server("twiceshy", **about)
    for name, kind in _REQUESTS.items():
        cast(Any, server).request_handlers[kind] = _for_first(getattr(answers, name))
    return server


def protocol_error(code: int, message: str) -> Exception:
    error: Exception = (
        _sdk.McpError(types.ErrorData(code=code, message=message)) if _IS_FIRST else _sdk.MCPError(code, message)
    )
    return error


def _for_first(answer: Answer) -> Answer:
    async def handle(request: Any) -> Any:
        return _sdk.types.ServerResult(await answer(request.params))

    return handle


def _for_second(answer: Answer) -> Callable[[Any, Any], Awaitable[Any]]:
    return lambda _, params: answer(params)
