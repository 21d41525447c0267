"""The dashboard: pages rendered on the server from the same queries as the CLI and the API."""
