"""`score_grid`: the model on every pairing of an example's sources with its targets, and its loss.

Each source is encoded once, and the decoder runs on every pairing up to its output projection.
Then a few sentences at a time are projected onto the vocabulary, scored and differentiated. So the
logits of the whole grid never exist together, and nothing is computed twice.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from s2sdm.batch import Batch
from s2sdm.host import to_device
from s2sdm.padding import rounded_up
from s2sdm.protocols import Model
from s2sdm.softmax import GradientSums, KnownGradients, Reading, label_smoothed, read_logits

# On a CPU a chunk should stay in the cache; a GPU wants few, large kernels.
CHUNK_LOGITS = {"cpu": 2**20, "cuda": 2**26}

# A loss, and figures about it that carry no gradient. Over the chunks, the losses and the scalar
# figures are summed, and other figures are joined along their first dimension.
Scored = tuple[Tensor, dict[str, Tensor]]
Places = tuple[Tensor, Tensor]  # rows and times, each (positions,)


@dataclass(frozen=True)
class Grid:
    """The decoder's output before it is projected onto the vocabulary.

    A row is one target. Its views are its passes through the decoder, one for each source.
    """

    features: Tensor  # (rows, time, views, width)
    targets: Tensor  # (rows, time)
    scored: Tensor  # (rows, time), the positions that count in the loss
    vocabulary: int
    project: Callable[[Tensor], Tensor]  # from features to logits
    parameters: list[Tensor]  # they include all that `project` trains
    loss_scale: float = 1.0


@dataclass(frozen=True)
class Chunk:
    """Whole rows of a grid with all their views, and only the positions that are scored."""

    rows: slice
    first_position: int  # among the scored positions of the whole grid
    scored: Tensor  # (rows, time)
    places: Places  # where `scored` is set. To index by the mask, the host must wait for a GPU
    labels: Tensor  # (positions,)
    logits: Tensor  # (positions, views, vocabulary)

    @cached_property
    def log_probs(self) -> Tensor:
        """In fp32. A loss that needs no more than `read` gives is faster through that."""
        return self.logits.log_softmax(dim=-1, dtype=torch.float32)

    def read(self, whole: Tensor | None = None, *, compare: bool = False) -> Reading:
        """Log-probabilities: the labels' `scores`, their `sums` over the vocabulary, and all of
        them where the mask `whole` is set. `compare` adds the `divergence` between the views."""
        places = self.labels[:0] if whole is None else whole.nonzero().squeeze(1)
        return read_logits(self.logits, self.labels, places, compare=compare)

    def by_sentence(self, values: Tensor) -> Tensor:
        """From (positions, ...) to (rows, time, ...), with zeros where nothing is scored."""
        blank = values.new_zeros(*self.scored.shape, *values.shape[1:])
        return blank.index_put_(self.places, values)

    def label_smoothed(self, nll: Tensor, summed_nll: Tensor, epsilon: float) -> Tensor:
        return label_smoothed(nll, summed_nll, epsilon, self.logits.size(2))

    def accuracy(self, views: int) -> dict[str, Tensor]:
        """The figures of --report-accuracy, over the first `views`."""
        correct = self.logits[:, :views].argmax(dim=2).eq(self.labels.unsqueeze(1))
        return {"n_correct": correct.sum(), "total": views * self.scored.sum()}


def score_grid(
    model: Model,
    batch: Batch,
    sources: Tensor,
    targets: Tensor,
    loss_of: Callable[[Chunk], Scored],
    slices: int = 1,
) -> Scored:
    """sources: (batch, N, ...). targets: (batch, M, time). The loss takes one ordinary backward.

    `loss_of` runs outside autocast, and only a chunk's `logits` carry its gradient to the model.
    With several `slices` of the batch, the backward pass runs each again, and holds only its own.
    """
    return score_chunks(decode_grid(model, batch, sources, targets, slices), loss_of)


def decode_grid(
    model: Model, batch: Batch, sources: Tensor, targets: Tensor, slices: int = 1
) -> Grid:
    inputs, run = (batch.start, sources, targets), partial(features_of, model, batch)
    if slices > 1 and torch.is_grad_enabled():
        parts = zip(*(each.chunk(slices) for each in inputs), strict=True)
        features = torch.cat([checkpoint(run, *part, use_reentrant=False) for part in parts])
    else:
        features = run(*inputs)
    rows = targets.flatten(0, 1)
    return Grid(
        features=features.unflatten(0, (len(rows), -1)).transpose(1, 2),
        targets=rows,
        scored=batch.scored(rows),
        vocabulary=model.vocabulary,
        project=model.project,
        parameters=model.projection_parameters(),
        loss_scale=batch.loss_scale,
    )


def features_of(
    model: Model, batch: Batch, start: Tensor, sources: Tensor, targets: Tensor
) -> Tensor:
    """As (batch × M × N, time, width)."""
    (size, views), per_example = sources.shape[:2], targets.size(1)
    places = torch.arange(size * views, device=targets.device).view(size, 1, views)
    pairing = places.expand(-1, per_example, -1).flatten()
    encoded = model.encode(batch, sources.flatten(0, 1), pairing)

    rows, start = targets.flatten(0, 1), start.repeat_interleave(per_example).unsqueeze(1)
    previous = torch.cat([start, rows[:, :-1]], dim=1).masked_fill(rows.eq(batch.pad), batch.pad)
    return model.decode(batch, previous.repeat_interleave(views, dim=0), encoded)


def score_chunks(grid: Grid, loss_of: Callable[[Chunk], Scored]) -> Scored:
    features, training = grid.features, torch.is_grad_enabled()
    budget = CHUNK_LOGITS.get(features.device.type, CHUNK_LOGITS["cuda"])
    step = max(1, budget // (features.size(1) * features.size(2) * grid.vocabulary))
    total, figures = features.new_zeros((), dtype=torch.float32), defaultdict(list)
    feature_gradient = torch.zeros_like(features)
    gradients = GradientSums(grid.parameters if training else [])
    position = 0

    for rows, places in cut_into_chunks(grid.scored, step):
        packed = features[rows].detach()[places].requires_grad_(training)
        labels = grid.targets[rows][places]
        with gradients:
            chunk = Chunk(
                rows, position, grid.scored[rows], places, labels, logits_of(grid, packed)
            )
        # The gradient too: under autocast it would be taken in fp16, and overflow.
        with full_precision(features.device):
            loss, own_figures = loss_of(chunk)
            del chunk
            if training:
                of_packed, *found = torch.autograd.grad(
                    loss * grid.loss_scale, [packed, *grid.parameters], allow_unused=True
                )
                feature_gradient[rows][places] = of_packed
                for parameter, gradient in zip(grid.parameters, found, strict=True):
                    gradients.add(parameter, gradient)
        position += len(packed)
        total += loss.detach()
        for name, figure in own_figures.items():
            figures[name].append(figure.detach())

    if training:  # the caller's backward pass goes on from these gradients, into the model
        known = {features: feature_gradient, **gradients.sums}
        total = KnownGradients.apply(total, grid.loss_scale, list(known.values()), *known)
    return total, {name: joined(parts) for name, parts in figures.items()}


def logits_of(grid: Grid, features: Tensor) -> Tensor:
    """A CPU gets products of few shapes, since oneDNN compiles a kernel for each."""
    count = len(features)
    if features.device.type != "cpu" or not grid.parameters:
        return grid.project(features)
    return grid.project(F.pad(features, (0, 0, 0, 0, 0, rounded_up(count) - count)))[:count]


def cut_into_chunks(scored: Tensor, step: int) -> Iterator[tuple[slice, Places]]:
    """Each `step` rows of a mask, and the places that are set in them. The host waits only once."""
    found = [part.nonzero() for part in scored.cpu().split(step)]
    for index, places in enumerate(to_device(scored.device, *found)):
        yield slice(index * step, (index + 1) * step), (places[:, 0], places[:, 1])


def joined(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts) if parts[0].dim() else sum(parts[1:], parts[0])


def full_precision(device: torch.device) -> torch.autocast:
    """Undoes the host's autocast."""
    return torch.autocast(device.type, enabled=False)
