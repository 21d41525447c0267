"""`Memory` and `AsyncMemory`: the one place where store, consumer and queries are wired together."""
