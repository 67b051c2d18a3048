"""The model as a policy: it samples its own outputs, and is scored on them.

The policy is the one that decoding uses: no dropout, and never a padding token.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_s2sdm.metrics.rewards import last_tokens
from fairseq_s2sdm.plugin.model import FairseqModel
from s2sdm.augmenters.base import draw_tokens
from s2sdm.batch import Batch
from s2sdm.grid import Chunk, Scored, decode_grid, score_chunks

LENGTH_RATIO, LENGTH_MARGIN = 1.5, 5  # a sample is cut off at this length, given its reference's
SHRINK_AT = 0.75  # dropping finished rows copies every cache, so it waits until this share is left


@dataclasses.dataclass(frozen=True)
class Policy:
    """How the model's logits become the chances that it samples by."""

    temperature: float = 1.0
    barred: tuple[int, ...] = ()  # tokens that search never writes

    def logits(self, scores: Tensor) -> Tensor:
        """From logits or log-probabilities, as (positions, vocabulary)."""
        logits = scores.float() / self.temperature
        for token in self.barred:
            logits[:, token] = -math.inf
        return logits

    def draw(self, scores: Tensor) -> Tensor:
        return draw_tokens(self.logits(scores))

    def likeliest(self, scores: Tensor) -> Tensor:
        return self.logits(scores).argmax(dim=1)


PLAIN = Policy()


@contextmanager
def without_dropout(model: nn.Module) -> Iterator[None]:
    """Evaluation mode, but for torch's RNNs: cuDNN gives no gradient in that mode."""
    rates = {module: module.dropout for module in model.modules() if isinstance(module, nn.RNNBase)}
    # --checkpoint-activations would run these again in the backward pass, with dropout back on.
    recomputed = {m: m.forward for m in model.modules() if hasattr(m, "precheckpoint_forward")}
    was_training = model.training
    model.eval()
    for rnn in rates:
        rnn.train().dropout = 0.0
    for module in recomputed:
        vars(module)["forward"] = module.precheckpoint_forward
    try:
        yield
    finally:
        model.train(was_training)
        for rnn, rate in rates.items():
            rnn.dropout = rate
        for module, forward in recomputed.items():
            vars(module)["forward"] = forward


@torch.no_grad()
def sample_targets(
    model: Any,
    batch: Batch,
    count: int,
    given: Tensor,
    *,
    draw: Callable[[Tensor], Tensor] = draw_tokens,
) -> Tensor:
    """As (batch, count, time). Each starts with the `given` (batch,) tokens of its reference."""
    longest = batch.all_references.ne(batch.pad).sum(dim=2).amax(dim=1)
    limits = LENGTH_RATIO * longest + LENGTH_MARGIN
    limits = limits.long().clamp_max(int(model.max_decoder_positions()))
    ends = last_tokens(batch.target, batch.pad)
    example = torch.arange(len(given), device=given.device).repeat_interleave(count)
    encoded = FairseqModel(model).encode(batch, batch.source, example)

    samples = batch.target.new_full((len(example), int(limits.max())), batch.pad)
    rows, history = torch.arange(len(example), device=given.device), batch.start[example, None]
    running, most_given = torch.ones_like(rows, dtype=torch.bool), int(given.max())
    caches: dict[str, Any] = {}
    for step in range(samples.size(1)):
        log_probs = next_token(model, history, encoded, caches, batch.pad)
        token = draw(log_probs)
        if step < most_given:
            token = batch.target[example, step].where(step < given[example], token)
        samples[rows, step] = token.masked_fill(~running, batch.pad)
        history = torch.cat([history, token.unsqueeze(1)], dim=1)
        running &= token.ne(ends[example]) & (step + 1 < limits[example])
        left = running.nonzero().squeeze(1)
        if len(left) == 0:
            break
        if len(left) <= SHRINK_AT * len(rows):
            model.decoder.reorder_incremental_state_scripting(caches, left)
            encoded = model.encoder.reorder_encoder_out(encoded, left)
            rows, example, history, running = (x[left] for x in (rows, example, history, running))
    # Autocast keeps the weights that it cast in here, and those would carry no gradient.
    torch.clear_autocast_cache()
    return samples[:, : step + 1].unflatten(0, (-1, count))


def next_token(model: Any, history: Tensor, encoded: Any, caches: Any, pad: int) -> Tensor:
    """Log-probabilities up to a constant, as (rows, vocabulary)."""
    output = model.decoder(history, encoder_out=encoded, incremental_state=caches)
    log_probs = model.get_normalized_probs(output, log_probs=True)[:, -1].float()
    # An overflow must reach fairseq as a loss that is not finite, and not stop the draw.
    log_probs.nan_to_num_(nan=0.0)[:, pad] = -math.inf
    return log_probs


def policy_surrogate(
    model: Any,
    batch: Batch,
    samples: Tensor,
    given: Tensor,
    advantages: Tensor,
    policy: Policy = PLAIN,
) -> Tensor:
    """−Σ advantage · log-probability over the drawn tokens. Both are (batch, count, time)."""
    grid = decode_grid(FairseqModel(model), batch, batch.source.unsqueeze(1), samples)
    steps = torch.arange(samples.size(2), device=samples.device)
    drawn = samples.ne(batch.pad) & (steps >= given.view(-1, 1, 1))
    weights = advantages.flatten(0, 1)

    def loss_of(chunk: Chunk) -> Scored:
        logits = policy.logits(chunk.logits.squeeze(1))
        logits[:, batch.pad] = -math.inf
        losses = F.cross_entropy(logits, chunk.labels, reduction="none")
        return (weights[chunk.rows][chunk.places] * losses).sum(), {}

    return score_chunks(dataclasses.replace(grid, scored=drawn.flatten(0, 1)), loss_of)[0]
