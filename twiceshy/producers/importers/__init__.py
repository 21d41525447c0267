"""Past agent runs and older stores as events. Start at `reading.read_paths`."""
