"""REINFORCE with a reward at every step."""

from torch import Tensor


def step_advantages(rewards: Tensor) -> Tensor:
    """The reward still to come at each step, less the mean of the example's other samples.

    rewards: (batch, samples, time), zero after a sample's end. The other samples are independent
    of this one, so the baseline leaves the gradient unbiased and needs no state.
    """
    returns = rewards.flip(-1).cumsum(dim=-1).flip(-1)
    others = (returns.sum(dim=1, keepdim=True) - returns) / (rewards.size(1) - 1)
    return returns - others
