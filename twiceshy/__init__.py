"""A shared memory of mistakes for AI agents."""
