"""The `twiceshy-hook` script. It runs twice for each tool call, so it loads little, and only the standard library."""
