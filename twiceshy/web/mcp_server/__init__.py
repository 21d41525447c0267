"""The MCP server, on stdio and at /mcp."""
