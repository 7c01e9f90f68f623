"""Times as people read them."""


def duration(seconds: float) -> str:
    """Three figures, in a unit that suits them."""
    for unit, size in ("us", 1e-6), ("ms", 1e-3):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.2f} s"
