"""Beam-search optimisation (Wiseman and Rush 2016): the reference must stay on the beam.

Wherever it does not lead the beam's last hypothesis by a margin, that is a violation, and the
search starts again from the reference's prefix. At the end it must lead every other hypothesis.

The paper ranks by unnormalised scores, which need a search of their own. Here the scores are those
of fairseq's search, so the model decodes like any other: a hypothesis has the sum of its
log-probabilities, and one that has ended competes by their mean.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from fairseq.criterions import register_criterion
from torch import Tensor

from fairseq_s2sdm.metrics.rewards import last_tokens
from fairseq_s2sdm.plugin.base import TrainingCriterion
from fairseq_s2sdm.plugin.flags import Needs, TrainingCriterionConfig, unless
from fairseq_s2sdm.plugin.model import FairseqModel
from fairseq_s2sdm.plugin.sampling import next_token, policy_surrogate, without_dropout
from s2sdm.batch import Batch
from s2sdm.figures import Log
from s2sdm.grid import Chunk, Scored, score_grid
from s2sdm.settings import MOST_SAMPLES, flag
from s2sdm.similarity import sentence_bleu

MARGIN = 1.0
FIRST_BEAM = 2
MOST_VIOLATIONS = 8  # of one pair that are differentiated, since each takes a pass of the decoder


@dataclass
class BeamSearchOptimisationConfig(TrainingCriterionConfig):
    bso_beam: int = flag(
        6,
        "the beam of training; make it one more than that of decoding",
        lowest=FIRST_BEAM,
        highest=MOST_SAMPLES,
    )
    bso_curriculum_updates: int = flag(
        0,
        f"the beam starts at {FIRST_BEAM}, and grows by one after so many updates (default: it is "
        "whole at once)",
        lowest=0,
    )
    bso_mle_share: float = flag(
        0.1, "the share of the loss that is cross-entropy", lowest=0, highest=1
    )


class Violations(NamedTuple):
    """One entry for each step of each pair."""

    rivals: Tensor  # (batch, step, time), the hypothesis that the reference had to lead
    shortfalls: Tensor  # (batch, step), by how much it missed the margin
    costs: Tensor  # (batch, step), one less the rival's BLEU since the last start; 0 if none


@register_criterion("beam_search_optimisation", dataclass=BeamSearchOptimisationConfig)
class BeamSearchOptimisationCriterion(TrainingCriterion):
    """share·CE + (1 − share)·Σ cost·shortfall."""

    name = "beam_search_optimisation"
    cfg: BeamSearchOptimisationConfig
    averages: ClassVar = {"violations": "ntokens"}

    @staticmethod
    def unmet_needs(cfg: Any, *, images: bool, dropout: float) -> Needs:
        curriculum = "bso_curriculum_updates"
        return {
            **unless(cfg.bso_beam > FIRST_BEAM, f"a --bso-beam above {FIRST_BEAM}", curriculum),
            **unless(cfg.bso_mle_share < 1, "a --bso-mle-share below 1", "bso_beam", curriculum),
        }

    @property
    def beam(self) -> int:
        if not self.cfg.bso_curriculum_updates:
            return self.cfg.bso_beam
        grown = self.progress.update // self.cfg.bso_curriculum_updates
        return min(FIRST_BEAM + grown, self.cfg.bso_beam)

    def training_loss(self, model: Any, batch: Batch) -> tuple[Tensor, Log]:
        def loss_of(chunk: Chunk) -> Scored:
            reading = chunk.read()
            losses, figures = self.token_losses(chunk, reading.scores, reading.sums)
            return losses.sum(), figures

        pair = batch.source.unsqueeze(1), batch.target.unsqueeze(1)
        likelihood, figures = score_grid(FairseqModel(model), batch, *pair, loss_of)
        # The search and its gradient must see the same scores, and so no dropout.
        with without_dropout(model), self.randomness(batch.target.device):
            found = search(model, batch, self.beam)
            margins = margin_loss(model, batch, found)
        loss = self.cfg.bso_mle_share * likelihood + (1 - self.cfg.bso_mle_share) * margins
        return loss, {**figures, "violations": found.costs.count_nonzero()}


@torch.no_grad()
def search(model: Any, batch: Batch, beam: int) -> Violations:
    """Each pair has `beam` hypotheses, and after them one more that follows the reference."""
    target, pad, (size, time) = batch.target, batch.pad, batch.target.shape
    lengths, ends = target.ne(pad).sum(dim=1), last_tokens(target, pad).unsqueeze(1)
    pairs, steps = (torch.arange(count, device=target.device) for count in (size, time))
    examples = torch.arange(size, device=target.device).repeat_interleave(beam + 1)
    encoded = FairseqModel(model).encode(batch, batch.source, examples)
    caches: dict[str, Any] = {}

    tokens = target.new_full((size, beam + 1, time), pad)
    scores = torch.zeros(size, beam + 1, device=target.device)
    ended = torch.zeros_like(scores, dtype=torch.bool)
    restart, starts = torch.ones_like(pairs, dtype=torch.bool), torch.zeros_like(pairs)
    found = []
    for step in range(time):
        history = torch.cat([batch.start.view(-1, 1, 1).expand(-1, beam + 1, 1), tokens], dim=2)
        history = history[:, :, : step + 1].flatten(0, 1)
        logits = next_token(model, history, encoded, caches, pad)
        totals = logits.log_softmax(dim=1).view(size, beam + 1, -1) + scores.unsqueeze(2)
        # One that has ended goes on with padding, at its mean score for a token.
        totals.masked_fill_(ended.unsqueeze(2), -math.inf)
        totals[:, :, pad] = (scores * (step + 1) / max(step, 1)).masked_fill(~ended, -math.inf)
        own_score = totals[pairs, beam, target[:, step]]

        # After a restart only the reference's prefix is extended, and otherwise only the beam.
        is_prefix = torch.arange(beam + 1, device=target.device).eq(beam)
        totals.masked_fill_((is_prefix != restart.unsqueeze(1)).unsqueeze(2), -math.inf)
        scores, chosen = totals.flatten(1).topk(beam)
        scores = torch.cat([scores, own_score.unsqueeze(1)], dim=1)
        parents = F.pad(chosen // totals.size(2), (0, 1), value=beam)
        written = torch.cat([chosen % totals.size(2), target[:, step, None]], dim=1)
        tokens = tokens[pairs.unsqueeze(1), parents]
        tokens[:, :, step] = written
        ended = written.eq(ends) | written.eq(pad)
        order = parents + (beam + 1) * pairs.unsqueeze(1)
        model.decoder.reorder_incremental_state_scripting(caches, order.flatten())

        # The rival is the beam's last or, at the reference's end, its best but for the reference.
        best_other = tokens[:, 0].eq(tokens[:, beam]).all(dim=1).long()
        place = best_other.where(lengths.eq(step + 1), beam - 1)
        rival, shortfall = tokens[pairs, place], MARGIN - own_score + scores[pairs, place]
        given = step < batch.ignored_prefix
        violated = (shortfall > 0) & (step < lengths) & (not given)
        before = steps < starts.unsqueeze(1)
        wrong, right = (each.masked_fill(before, pad) for each in (rival, tokens[:, beam]))
        cost = 1 - sentence_bleu(wrong, right, pad)
        found.append((rival, shortfall.where(violated, 0), cost.where(violated, 0)))
        restart = violated | given
        starts = starts.masked_fill(restart, step + 1)
    # Autocast keeps the weights that it cast in here, and those would carry no gradient.
    torch.clear_autocast_cache()
    return Violations(*(torch.stack(each, dim=1) for each in zip(*found, strict=True)))


def margin_loss(model: Any, batch: Batch, found: Violations) -> Tensor:
    """Σ cost·shortfall. For a pair with too many violations, a random few of them stand for all in
    the gradient, which stays unbiased."""
    counts = found.costs.count_nonzero(dim=1)
    priorities = torch.rand_like(found.costs).masked_fill(found.costs.eq(0), -1)
    steps = priorities.topk(min(int(counts.max()), MOST_VIOLATIONS)).indices
    costs = found.costs.gather(1, steps) * (counts / MOST_VIOLATIONS).clamp_min(1).unsqueeze(1)

    places = torch.arange(batch.target.size(1), device=steps.device)
    rivals = found.rivals.take_along_dim(steps.unsqueeze(2), dim=1)
    # A row that only fills the grid is cut to one token.
    filler = batch.target.masked_fill(places > 0, batch.pad).unsqueeze(1)
    rivals = rivals.where(costs.ne(0).unsqueeze(2), filler)
    lengthening = (steps + 1) / rivals.ne(batch.pad).sum(dim=2)  # above one for those that ended

    of_reference = (costs.unsqueeze(2) * (places <= steps.unsqueeze(2))).sum(dim=1, keepdim=True)
    of_rivals = (-costs * lengthening).unsqueeze(2).expand_as(rivals)
    targets = torch.cat([batch.target.unsqueeze(1), rivals], dim=1)
    weights = torch.cat([of_reference, of_rivals], dim=1)
    surrogate = policy_surrogate(model, batch, targets, torch.zeros_like(counts), weights)
    # The value is the search's, and the gradient is the surrogate's.
    return (found.costs * found.shortfalls).sum() + (surrogate - surrogate.detach())
