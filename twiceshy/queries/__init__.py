"""Views in, answers out. A query that needs the time takes it as an argument."""
