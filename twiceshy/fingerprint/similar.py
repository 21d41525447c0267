"""How close two normalised errors are."""

CLOSE = 0.8


def similarity(text_a: str, text_b: str) -> float:
    a, b = set(text_a.lower().split()), set(text_b.lower().split())
    return len(a & b) / len(a | b) if a | b else 1.0
