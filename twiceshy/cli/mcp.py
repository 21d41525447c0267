"""The `mcp` command."""

import typer

app = typer.Typer()


@app.command()
def mcp() -> None:
    """Serve MCP on standard input and output, for an agent's host to start."""
    from twiceshy.web.mcp_server.server import serve_stdio

    serve_stdio()
