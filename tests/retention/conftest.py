from tests.retention.stores import small_pieces, store  # noqa: F401
