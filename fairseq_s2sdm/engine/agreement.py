"""How far passes over the same sentences disagree. Inputs are (..., vocabulary)."""

from torch import Tensor


def divergence(log_p: Tensor, log_q: Tensor) -> Tensor:
    """KL(p ‖ q), summed over positions, with its gradient through both."""
    return (log_p.exp() * (log_p - log_q)).sum()


def ramp(update: int, length: int) -> float:
    """Rises in a line from 0 to 1 over `length` updates."""
    return update / length if update < length else 1.0
