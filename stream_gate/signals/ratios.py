"""Division for the signals that are ratios."""

from stream_gate.jit.decorators import inline


@inline
def safe_divide(numerator: float, denominator: float, default: float) -> float:
    """Return `numerator / denominator`, or `default` if `denominator` is zero."""
    return numerator / denominator if denominator else default
