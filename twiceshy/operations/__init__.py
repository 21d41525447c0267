"""Work on a whole store: audit, digest, backup, archive and forgetting."""
