"""Redis keys, scripts and connections, the private local server and the spool."""
