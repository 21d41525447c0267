"""The `twiceshy` command."""
