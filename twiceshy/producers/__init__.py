"""All that turns the outside world into events."""
