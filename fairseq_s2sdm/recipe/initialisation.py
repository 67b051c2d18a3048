"""What a stock transformer lacks on little data, given to it by the way that it starts and trains.

From fairseq's random start, a small model spends many epochs as a bag of words before its attention
finds a word's neighbours, or its place in the source. Here attention to the source starts near the
identity (Trockman and Kolter 2023), and some heads start on the neighbours, where Raganato et al.
(2020) fix them. Both lean on the positions, which dropout must then spare.
"""

import math
from typing import Any

import torch
from fairseq.models.transformer import TransformerModelBase
from fairseq.modules import SinusoidalPositionalEmbedding
from torch import Tensor, nn

from fairseq_s2sdm.recipe.embeddings import start_near_translations
from s2sdm.errors import UserError

IDENTITY, RANDOM = 0.7, 0.5  # their shares in each projection of the attention to the source
EMBEDDINGS = 0.5  # so that tokens do not drown their positions
OTHER_BRANCHES = 0.3  # so that both reach the last layer little changed
ENCODER_OFFSETS, DECODER_OFFSETS = (-1, 1, -2), (-1, -2)  # where each layer's first heads look
WAVES = 16  # the quickest of the positions' sinusoids, which tell neighbours apart
SHARPNESS = 1.5


@torch.no_grad()
def align_start(model: Any, pairs: Any) -> None:
    """pairs: the training set, as fairseq loads it."""
    encoder, decoder = _halves(model, "--aligned-start")
    if not (model.cfg.encoder.embed_path or model.cfg.decoder.embed_path):  # the user's own
        _start_embeddings(encoder.embed_tokens, decoder.embed_tokens, pairs)
    for half, offsets in ((encoder, ENCODER_OFFSETS), (decoder, DECODER_OFFSETS)):
        for layer in half.layers.children():  # iterating over the list itself applies LayerDrop
            layer.self_attn.out_proj.weight.mul_(OTHER_BRANCHES)
            layer.fc2.weight.mul_(OTHER_BRANCHES)
            if isinstance(half.embed_positions, SinusoidalPositionalEmbedding):
                for head, offset in enumerate(offsets[: layer.self_attn.num_heads - 1]):
                    _look_at_neighbour(layer.self_attn, head, offset)
    for layer in decoder.layers.children():
        if (attention := layer.encoder_attn) is None:
            continue
        for linear in (attention.q_proj, attention.k_proj, attention.v_proj, attention.out_proj):
            linear.weight.mul_(RANDOM).diagonal().add_(IDENTITY)


def _start_embeddings(source: Any, target: Any, pairs: Any) -> None:
    for table in {source, target}:
        waves = torch.cat(_quick_waves(table.embedding_dim))
        table.weight.mul_(EMBEDDINGS)[:, waves] *= 0.1  # left to the positions
    if source.embedding_dim == target.embedding_dim:
        columns = torch.ones(source.embedding_dim).index_fill(0, waves, 0).nonzero().squeeze(1)
        start_near_translations(source.weight, target.weight, columns, pairs)


def _look_at_neighbour(attention: Any, head: int, offset: int) -> None:
    """The key is the position's waves, and the query is the same waves turned on by `offset`."""
    size, half = attention.head_dim, attention.embed_dim // 2
    sines, cosines = (waves[: size // 2] for waves in _quick_waves(attention.embed_dim))
    angles = offset * torch.exp(-math.log(10_000) * sines / max(half - 1, 1))
    query, key = (p.weight[head * size :][:size] for p in (attention.q_proj, attention.k_proj))
    gain = SHARPNESS * (size / (2 * WAVES)) ** 0.25  # attention divides by the root of the size
    first, second = torch.arange(2 * len(sines)).view(2, -1)
    query.mul_(OTHER_BRANCHES)
    key.mul_(OTHER_BRANCHES)
    for rows, own, other, sign in ((first, sines, cosines, 1), (second, cosines, sines, -1)):
        key[rows, own] += gain
        query[rows, own] += gain * angles.cos()
        query[rows, other] += sign * gain * angles.sin()


def _quick_waves(width: int) -> tuple[Tensor, Tensor]:
    """The columns of their sines and cosines. A wider model has more waves in the same range."""
    sines = torch.arange(min(WAVES, width // 8)) * max(1, width // (8 * WAVES))
    return sines, sines + width // 2


def spare_positions(model: nn.Module) -> None:
    """Moves the dropout of each half's input onto its tokens, before the positions are added."""
    for half in _halves(model, "--spare-positions"):
        if not hasattr(table := half.embed_tokens, "dropout"):  # the halves may share it
            table.dropout = half.dropout_module
            table.register_forward_hook(_drop_out)
        half.dropout_module = nn.Identity()


def _drop_out(table: Any, _: Any, embedded: Tensor) -> Tensor:
    return table.dropout(embedded)


def _halves(model: nn.Module, flag: str) -> tuple[Any, Any]:
    if not isinstance(model, TransformerModelBase):
        raise UserError(f"{flag} needs a transformer")
    return model.encoder, model.decoder
