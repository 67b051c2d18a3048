"""Our augmenter: one pass gives every position an edit probability and its substitutes."""

import torch
import torch.nn.functional as F
from fairseq.data import Dictionary
from fairseq.models.transformer import Embedding
from torch import Tensor, nn

from fairseq_s2sdm.augmenters.base import (
    NEVER,
    AugmenterSettings,
    LearntAugmenter,
    Paraphrases,
    draw_tokens,
)
from fairseq_s2sdm.augmenters.gates import edit_logits
from fairseq_s2sdm.augmenters.registry import register_augmenter
from fairseq_s2sdm.objective.soft_labels import SoftLabels

WINDOW = 3  # tokens read on each side of a position


@register_augmenter("parallel")
class ParallelAugmenter(LearntAugmenter):
    """Pre-trained to guess each token from its neighbours; in matching it sees the token too."""

    def __init__(self, dictionary: Dictionary, settings: AugmenterSettings) -> None:
        super().__init__(dictionary, settings)
        width = settings.width
        self.embed_tokens = Embedding(len(dictionary), width, self.pad)
        self.neighbours = nn.Sequential(
            nn.Linear(2 * WINDOW * width, 2 * width),
            nn.LayerNorm(2 * width),
            nn.GELU(),
            nn.Linear(2 * width, width),
        )
        self.own_token = nn.Linear(width, width, bias=False)
        self.gate = nn.Linear(2 * width, 1, bias=False)
        # Pre-training leaves these two at zero, so matching starts from what it has learnt.
        nn.init.zeros_(self.own_token.weight)
        nn.init.zeros_(self.gate.weight)

    def pretraining_loss(self, reference: Tensor) -> Tensor:
        editable = self.editable(reference)
        logits = self.token_logits(self.context(reference)[editable])
        return F.cross_entropy(logits, reference[editable], reduction="sum")

    @torch.no_grad()
    def sample(self, reference: Tensor, count: int) -> Paraphrases:
        states, gate_logits = self.read(reference)
        tokens = reference.unsqueeze(1).repeat(1, count, 1)
        edited = torch.rand(tokens.shape, device=tokens.device) < gate_logits.sigmoid().unsqueeze(1)
        rows, _, times = edited.nonzero(as_tuple=True)
        substitutes = self.log_substitutes(states[rows, times], reference[rows, times])
        tokens[edited] = draw_tokens(substitutes)
        log_prob = self.total_log_prob(tokens, edited, gate_logits, substitutes)
        return Paraphrases(tokens, log_prob, edited.sum(dim=-1).float())

    def log_prob(self, reference: Tensor, tokens: Tensor) -> Tensor:
        states, gate_logits = self.read(reference)
        edited = tokens.ne(reference.unsqueeze(1))
        rows, _, times = edited.nonzero(as_tuple=True)
        substitutes = self.log_substitutes(states[rows, times], reference[rows, times])
        return self.total_log_prob(tokens, edited, gate_logits, substitutes)

    def soft_labels(self, reference: Tensor, positions: Tensor) -> SoftLabels:
        """The whole distribution at the positions where the mask (batch, time) is true."""
        states, gate_logits = self.read(reference)
        substitutes = self.log_substitutes(states[positions], reference[positions])
        gate = gate_logits[positions].sigmoid()
        return SoftLabels(reference[positions], gate, substitutes.softmax(dim=-1), substitutes)

    def context(self, reference: Tensor) -> Tensor:
        """What the neighbours say of each position, as (batch, time, width)."""
        windows = F.pad(reference, (WINDOW, WINDOW), value=self.pad).unfold(1, 2 * WINDOW + 1, 1)
        neighbours = torch.cat([windows[..., :WINDOW], windows[..., WINDOW + 1 :]], dim=-1)
        return self.neighbours(self.embed_tokens(neighbours).flatten(2))

    def read(self, reference: Tensor) -> tuple[Tensor, Tensor]:
        """States, as (batch, time, width), and the log-odds of an edit, as (batch, time)."""
        context, own = self.context(reference), self.embed_tokens(reference)
        editable = self.editable(reference)
        preferences = self.gate(torch.cat([context * own, own], dim=-1)).squeeze(-1)
        gate_logits = edit_logits(preferences, editable, self.settings.edit_rate)
        return context + self.own_token(own), gate_logits.masked_fill(~editable, NEVER)

    def token_logits(self, states: Tensor) -> Tensor:
        """Token frequencies are the starting point, and rule out tokens never seen."""
        log_counts = self.token_counts.log().clamp_min(NEVER)
        return F.linear(states, self.embed_tokens.weight, log_counts)

    def log_substitutes(self, states: Tensor, originals: Tensor) -> Tensor:
        """A substitute is never the original. As (positions, vocabulary)."""
        logits = self.token_logits(states).scatter_(1, originals.unsqueeze(1), NEVER)
        return logits.log_softmax(dim=-1)

    @staticmethod
    def total_log_prob(
        tokens: Tensor, edited: Tensor, gate_logits: Tensor, log_substitutes: Tensor
    ) -> Tensor:
        gate_logits = gate_logits.unsqueeze(1)
        decisions = F.logsigmoid(torch.where(edited, gate_logits, -gate_logits))
        choices = log_substitutes.gather(1, tokens[edited].unsqueeze(1)).squeeze(1)
        return (decisions + torch.zeros_like(decisions).masked_scatter(edited, choices)).sum(dim=-1)
