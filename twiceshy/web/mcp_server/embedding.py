"""The tools as the SDK's own `MCPServer`, for a program that adds to them or serves them itself. It needs mcp 2."""

from collections.abc import Callable
from functools import wraps
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from twiceshy.integrations.model_tools.catalogue import offers
from twiceshy.integrations.model_tools.tools import Tools
from twiceshy.schemas.errors import TwiceshyError
from twiceshy.schemas.quoting import quoted
from twiceshy.web.mcp_server.server import BLOCK_URI, ERROR_CHARS, INSTRUCTIONS, listed, tool_result

if TYPE_CHECKING:
    from mcp.server import MCPServer


def create_server(tools: Tools, describe: Callable[[TwiceshyError], str]) -> "MCPServer[Any]":
    """`describe` words an error for the caller, who may be on another machine."""
    # Version 1 of the SDK lacks these, and every module must import beside it.
    from mcp.server import MCPServer
    from mcp.server.mcpserver.exceptions import ResourceError, ToolError

    def offered(method: Callable[..., Any], convert: Callable[[Any], Any], kind: type[Exception]) -> Callable[..., Any]:
        @wraps(method)
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return convert(method(*args, **kwargs))
            except TwiceshyError as error:
                raise kind(quoted(describe(error), ERROR_CHARS)) from error

        return call

    server: MCPServer[Any] = MCPServer(
        "twiceshy", instructions=INSTRUCTIONS, version=version("twiceshy"), log_level=None, subscriptions=False
    )
    for offer in offers(tools):
        tool = offered(getattr(tools, offer.name), tool_result, ToolError)
        server.add_tool(tool, annotations=listed(offer).annotations, structured_output=False)
    server.resource(BLOCK_URI, name="context", mime_type="text/plain")(offered(tools.block, str, ResourceError))
    return server
