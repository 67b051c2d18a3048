"""Runs the model on every pairing of an example's sources with its targets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from fairseq.models import FairseqDecoder
from fairseq.models.lstm import LSTMDecoder
from fairseq.models.transformer import TransformerDecoderBase
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from fairseq_s2sdm.engine.batch import Batch
from fairseq_s2sdm.models.recurrent_decoder import RecurrentDecoder
from fairseq_s2sdm.models.sutskever_lstm import StateDecoder
from fairseq_s2sdm.padding import padded_regions, padding_order, reorder_time, repad

# Each of these is `extract_features` and then `output_layer`, and nothing else.
SEPARABLE_FORWARDS = [
    decoder.forward
    for decoder in (
        FairseqDecoder,
        TransformerDecoderBase,
        LSTMDecoder,
        RecurrentDecoder,
        StateDecoder,
    )
]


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


def decode_grid(
    model: Any, batch: Batch, sources: Tensor, targets: Tensor, slices: int = 1
) -> Grid:
    """sources: (batch, N, ...). targets: (batch, M, time). Each source is encoded once.

    With several `slices` of the batch, the backward pass runs each again, and holds only its own.
    """
    inputs, run = (batch.start, sources, targets), partial(features_of, model, batch)
    if slices > 1 and torch.is_grad_enabled():
        parts = zip(*(each.chunk(slices) for each in inputs), strict=True)
        features = torch.cat([checkpoint(run, *part, use_reentrant=False) for part in parts])
    else:
        features = run(*inputs)
    rows, separable = targets.flatten(0, 1), is_separable(model.decoder)
    return Grid(
        features=features.unflatten(0, (len(rows), -1)).transpose(1, 2),
        targets=rows,
        scored=batch.scored(rows),
        vocabulary=len(model.decoder.dictionary),
        project=model.decoder.output_layer if separable else torch.nn.Identity(),
        parameters=[p for p in model.decoder.parameters() if separable and p.requires_grad],
        loss_scale=batch.loss_scale,
    )


def features_of(
    model: Any, batch: Batch, start: Tensor, sources: Tensor, targets: Tensor
) -> Tensor:
    """As (batch × M × N, time, width)."""
    (size, views), per_example = sources.shape[:2], targets.size(1)
    encoded, places = encode(model, batch, sources.flatten(0, 1))
    pairing = places.view(size, 1, views).expand(-1, per_example, -1).flatten()
    encoded = model.encoder.reorder_encoder_out(encoded, pairing)

    rows, start = targets.flatten(0, 1), start.repeat_interleave(per_example).unsqueeze(1)
    previous = torch.cat([start, rows[:, :-1]], dim=1).masked_fill(rows.eq(batch.pad), batch.pad)
    previous = previous.repeat_interleave(views, dim=0)
    if not batch.left_pad_target:
        return decode(model, previous, encoded)
    order = padding_order(previous, batch.pad, left=True)
    return reorder_time(decode(model, previous.gather(1, order), encoded), order.argsort(dim=1))


def encode(model: Any, batch: Batch, sources: Tensor) -> tuple[Any, Tensor]:
    """Returns the encoder's output for (rows, time), and the place of each row in it."""
    if sources.is_floating_point():  # (rows, regions, width)
        encoded = model.encoder(sources, src_lengths=(~padded_regions(sources)).sum(dim=1))
        return encoded, torch.arange(len(sources), device=sources.device)
    # fairseq's LSTM needs falling lengths, and no column that is all padding.
    lengths, order = sources.ne(batch.pad).sum(dim=1).sort(descending=True, stable=True)
    tokens = repad(sources[order, : int(lengths[0])], batch.pad, left=batch.left_pad_source)
    return model.encoder(tokens, src_lengths=lengths), order.argsort()


def decode(model: Any, previous: Tensor, encoded: Any) -> Tensor:
    """Features or, from a decoder that will not part with them, log-probabilities."""
    if is_separable(model.decoder):
        return model.decoder.extract_features(previous, encoder_out=encoded)[0]
    return model.get_normalized_probs(model.decoder(previous, encoder_out=encoded), log_probs=True)


def is_separable(decoder: Any) -> bool:
    return type(decoder).forward in SEPARABLE_FORWARDS
