"""Division that rounds up. Both functions also take run-time sizes."""


def ceil_div(amount: int, step: int) -> int:
    return -(-amount // step)


def round_up(amount: int, step: int) -> int:
    """The least multiple of `step` that is not below `amount`."""
    return ceil_div(amount, step) * step
