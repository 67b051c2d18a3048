"""The paper's augmenter for feature maps: an RNN over the regions sets each number's noise."""

import math

import torch
from torch import Tensor, nn

from s2sdm.augmenters.base import (
    NEVER,
    AugmenterSettings,
    FeatureAugmenter,
    Paraphrases,
    register_augmenter,
)
from s2sdm.padding import padded_regions

UNIT_ENTROPY = math.log(2 * math.pi * math.e) / 2
TINY = 1e-20


@register_augmenter("gaussian")
class GaussianAugmenter(FeatureAugmenter):
    """x = x* + σ⊙ε. The variances add up to a budget: the edit rate times the squared norm of x*.

    A softmax shares that among the regions, and another among each region's channels. So the
    budget holds exactly, with no multiplier, and what is learnt is where the noise goes.
    """

    gradient = "pathwise"

    def __init__(self, width: int, settings: AugmenterSettings) -> None:
        super().__init__(width, settings)
        size = settings.width
        self.read_region = nn.Linear(width, size)
        self.read_noise = nn.Linear(width, size, bias=False)
        self.cell = nn.GRUCell(2 * size, size)
        self.region_logit = nn.Linear(size, 1, bias=False)
        self.channel_logits = nn.Linear(size, width)
        for weight in (*self.region_logit.parameters(), *self.channel_logits.parameters()):
            nn.init.zeros_(weight)  # the noise starts even

    def sample(self, reference: Tensor, count: int) -> Paraphrases:
        shape = (reference.size(1), len(reference), count, self.width)
        return self.perturb(reference.float(), torch.randn(shape, device=reference.device))

    def perturb(self, reference: Tensor, unit_noise: Tensor) -> Paraphrases:
        """unit_noise: ε, as (regions, batch, count, width)."""
        real, count = ~padded_regions(reference), unit_noise.size(2)
        energy = torch.linalg.vector_norm(reference, dim=(1, 2)).square().clamp_min(TINY)[:, None]
        # The network sees numbers of size one, whatever the backbone's scale.
        scale = (energy / (real.sum(dim=1, keepdim=True) * self.width)).sqrt().unsqueeze(2)
        regions = self.read_region(reference / scale).tanh()
        shares = self.region_logit(regions).squeeze(2).masked_fill(~real, NEVER).log_softmax(dim=1)
        log_budgets = (self.settings.edit_rate * energy).log() + shares  # (batch, regions)

        state = heard = regions.new_zeros(len(reference) * count, regions.size(2))
        noises, mean_log_shares = [], []
        for region, log_budget, unit in zip(
            regions.unbind(1), log_budgets.t(), unit_noise, strict=True
        ):
            state = self.cell(torch.cat([region.repeat_interleave(count, 0), heard], dim=1), state)
            log_shares = self.channel_logits(state).log_softmax(dim=1).view_as(unit)
            noises.append(noise := ((log_shares + log_budget.view(-1, 1, 1)) / 2).exp() * unit)
            heard = (self.read_noise(noise) / scale).flatten(0, 1)
            mean_log_shares.append(log_shares.mean(dim=2))

        log_variances = torch.stack(mean_log_shares, dim=2) + log_budgets.unsqueeze(1)
        weights = (real / real.sum(dim=1, keepdim=True)).unsqueeze(1)
        entropy = UNIT_ENTROPY + (weights * log_variances).sum(dim=2) / 2
        noise = torch.stack(noises, dim=2)
        distance = torch.linalg.vector_norm(noise.detach(), dim=(2, 3)).square()
        return Paraphrases(reference.unsqueeze(1) + noise, -entropy, distance / energy)
