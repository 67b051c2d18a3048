"""A small network whose one pass gives every position its chance of an edit, and substitutes."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from s2sdm.augmenters.base import (
    NEVER,
    AugmenterSettings,
    LearntAugmenter,
    Paraphrases,
    SoftLabels,
    draw_tokens,
    in_pieces,
    log_prob_of,
    register_augmenter,
)
from s2sdm.augmenters.synonyms import Synonyms, stored_synonyms, synonyms_in
from s2sdm.corpus import Corpus
from s2sdm.protocols import Vocabulary

WINDOW = 3  # tokens read on each side of a position
USUAL_FIT = -2.0  # log-odds of a synonym against the word, about which the gates are most sensitive
PREFERENCE_LIMIT = 3.0  # in log-odds, so that no position is always or never edited
LAST_RESORT = 10.0  # how far the log-odds of such a position lie below the others
SEARCH_ROUNDS, SEARCH_PARTS = 3, 16  # as fine as 12 bisections, in a third of the GPU kernels
RATE_MARGIN = 1e-5  # keeps the log-odds of a rate finite


@register_augmenter("parallel")
class ParallelAugmenter(LearntAugmenter):
    """Pre-trained to guess each token from its neighbours; in matching it sees the token too."""

    gradient = "soft_labels"

    def __init__(self, dictionary: Vocabulary, settings: AugmenterSettings) -> None:
        super().__init__(dictionary, settings)
        width = settings.width
        self.embed_tokens = nn.Embedding(len(dictionary), width, self.pad)
        nn.init.normal_(self.embed_tokens.weight, std=width**-0.5)
        nn.init.zeros_(self.embed_tokens.weight[self.pad])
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
        self.synonyms: Synonyms | None = None

    def fit(self, corpus: Corpus, side: str) -> None:
        """The synonyms take the place of any that a checkpoint brought."""
        most = self.settings.synonyms
        self.synonyms = corpus.once(synonyms_in, side, most) if most else None
        super().fit(corpus, side)

    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        self.synonyms = stored_synonyms(state_dict, self.dictionary, self.token_counts.device)
        return super().load_state_dict(state_dict, *args, **kwargs)

    def pretraining_loss(self, reference: Tensor) -> Tensor:
        def guess(states: Tensor, languages: Tensor, tokens: Tensor) -> Tensor:
            return log_prob_of(tokens, self.token_logits(states, languages))

        editable = self.editable(reference)
        inputs = (self.context(reference), self.languages(reference), reference)
        return -in_pieces(guess, len(self.dictionary), *(each[editable] for each in inputs)).sum()

    @torch.no_grad()
    def sample(self, reference: Tensor, count: int) -> Paraphrases:
        def draw(*inputs: Tensor) -> Tensor:
            return draw_tokens(self.substitute_logits(*inputs))

        inputs, gate_logits = self.read(reference)
        tokens = reference.unsqueeze(1).repeat(1, count, 1)
        edited = torch.rand(tokens.shape, device=tokens.device) < gate_logits.sigmoid().unsqueeze(1)
        rows, _, times = edited.nonzero(as_tuple=True)
        tokens[edited] = in_pieces(draw, len(self.dictionary), *(i[rows, times] for i in inputs))
        log_prob = self.total_log_prob(inputs, gate_logits, tokens, edited)
        return Paraphrases(tokens, log_prob, edited.sum(dim=-1).float())

    def log_prob(self, reference: Tensor, tokens: Tensor) -> Tensor:
        return self.total_log_prob(*self.read(reference), tokens, tokens.ne(reference.unsqueeze(1)))

    def soft_labels(self, reference: Tensor, sampled: Tensor, scored: Tensor) -> SoftLabels:
        inputs, gate_logits = self.read(reference)
        edited = sampled.ne(reference) & scored
        logits = self.substitute_logits(*(each[edited] for each in inputs))
        gate = gate_logits[scored].sigmoid()
        return SoftLabels(reference[scored], gate, edited[scored], logits.log_softmax(dim=-1))

    def context(self, reference: Tensor) -> Tensor:
        """What the neighbours say of each position, as (batch, time, width)."""
        windows = F.pad(reference, (WINDOW, WINDOW), value=self.pad).unfold(1, 2 * WINDOW + 1, 1)
        neighbours = torch.cat([windows[..., :WINDOW], windows[..., WINDOW + 1 :]], dim=-1)
        return self.neighbours(self.embed_tokens(neighbours).flatten(2))

    def read(self, reference: Tensor) -> tuple[list[Tensor], Tensor]:
        """What `substitute_logits` takes, and the log-odds of an edit, as (batch, time, ...)."""
        context, own = self.context(reference), self.embed_tokens(reference)
        editable = self.editable(reference)
        preferences = self.gate(torch.cat([context * own, own], dim=-1)).squeeze(-1)
        states, languages = context + self.own_token(own), self.languages(reference)
        inputs, last_resort = [states, languages, reference], None
        if self.synonyms is not None:
            synonyms, log_odds = self.synonyms.of(reference)  # (batch, time, synonyms)
            # As a batch of tiny matrix products this takes several times as long.
            scores = (self.embed_tokens(synonyms) * states.unsqueeze(2)).sum(dim=3)
            log_odds = log_odds + scores - (own * states).sum(dim=2, keepdim=True)
            usable = self.token_counts[languages.unsqueeze(2), synonyms] > 0
            log_odds, last_resort = log_odds.masked_fill(~usable, NEVER), ~usable.any(dim=2)
            fit = (log_odds.logsumexp(dim=2) - USUAL_FIT).masked_fill(last_resort, 0)
            preferences = preferences + fit
            inputs += [synonyms, log_odds, last_resort]
        gate_logits = edit_logits(preferences, editable, self.settings.edit_rate, last_resort)
        return inputs, gate_logits.masked_fill(~editable, NEVER)

    def token_logits(self, states: Tensor, languages: Tensor) -> Tensor:
        """Token frequencies are the starting point, and rule out tokens never seen."""
        log_counts = self.counts_in(languages).log().clamp_min(NEVER)
        return torch.addmm(log_counts, states, self.embed_tokens.weight.t())

    def substitute_logits(
        self, states: Tensor, languages: Tensor, originals: Tensor, *shortlist: Tensor
    ) -> Tensor:
        """A word's synonyms if it has any, or else any other token. As (positions, vocabulary)."""
        if not shortlist:
            return self.token_logits(states, languages).scatter_(1, originals.unsqueeze(1), NEVER)
        synonyms, log_odds, free = shortlist
        logits = states.new_full((len(states), len(self.dictionary)), NEVER)
        logits.scatter_(1, synonyms, log_odds)
        logits[free] = self.substitute_logits(states[free], languages[free], originals[free])
        return logits

    def total_log_prob(
        self, inputs: list[Tensor], gate_logits: Tensor, tokens: Tensor, edited: Tensor
    ) -> Tensor:
        def choose(substitutes: Tensor, *inputs: Tensor) -> Tensor:
            return log_prob_of(substitutes, self.substitute_logits(*inputs))

        rows, _, times = edited.nonzero(as_tuple=True)
        at_edits = [each[rows, times] for each in inputs]
        choices = in_pieces(choose, len(self.dictionary), tokens[edited], *at_edits)
        gate_logits = gate_logits.unsqueeze(1)
        decisions = F.logsigmoid(torch.where(edited, gate_logits, -gate_logits))
        return (decisions + torch.zeros_like(decisions).masked_scatter(edited, choices)).sum(dim=-1)


def edit_logits(
    preferences: Tensor, editable: Tensor, rate: float, last_resort: Tensor | None = None
) -> Tensor:
    """Log-odds of an edit, as (batch, time). Each row's editable positions average `rate`.

    Positions in the mask `last_resort` are all but spared while the others can meet the rate.
    """
    logits = PREFERENCE_LIMIT * torch.tanh(preferences / PREFERENCE_LIMIT)
    reach = PREFERENCE_LIMIT
    if last_resort is not None:
        logits, reach = logits + LAST_RESORT * (0.5 - last_resort.float()), reach + LAST_RESORT / 2
    rate = min(max(rate, RATE_MARGIN), 1 - RATE_MARGIN)

    def excess(offset: Tensor) -> Tensor:
        """offset: (..., batch, 1)."""
        return (((logits + offset).sigmoid() - rate) * editable).sum(dim=-1, keepdim=True)

    with torch.no_grad():
        offset = logits.new_full((len(logits), 1), math.log(rate / (1 - rate)) - reach)
        step, cuts = 2 * reach, torch.arange(1, SEARCH_PARTS, device=logits.device).view(-1, 1, 1)
        for _ in range(SEARCH_ROUNDS):
            step /= SEARCH_PARTS
            offset += step * (excess(offset + step * cuts) < 0).sum(dim=0)
        offset += step / 2
        gates = (logits + offset).sigmoid()
        slope = (gates * (1 - gates) * editable).sum(dim=1, keepdim=True).clamp_min(1e-8)
    # A last Newton step polishes the offset, and has the gradient of the exact solution.
    return logits + offset - excess(offset) / slope
