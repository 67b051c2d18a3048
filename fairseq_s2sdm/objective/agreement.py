"""How far two passes over the same sentences disagree. Inputs are (..., vocabulary)."""

from torch import Tensor


def divergence(log_p: Tensor, log_q: Tensor) -> Tensor:
    """KL(p ‖ q), summed over positions, with its gradient through both."""
    return (log_p.exp() * (log_p - log_q)).sum()


def symmetric_divergence(log_p: Tensor, log_q: Tensor) -> Tensor:
    """The mean of KL(p ‖ q) and KL(q ‖ p), summed over positions."""
    return ((log_p.exp() - log_q.exp()) * (log_p - log_q)).sum() / 2


def ramp(update: int, length: int) -> float:
    """Rises in a line from 0 to 1 over `length` updates."""
    return update / length if update < length else 1.0
