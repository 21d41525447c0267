"""Error text in, signature out. Pure, and independent of anything stored."""
