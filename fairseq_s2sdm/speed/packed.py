"""Trains fairseq's transformer layers on a CPU without their padding, in a few shapes.

All that a layer does, but for attention, treats each token alone. So a batch's tokens are packed
into the rows of one matrix, and only attention spreads them out into sentences again. Sizes are
rounded up, because oneDNN compiles a kernel for each shape of product that it has not seen lately.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from fairseq.models.transformer import TransformerDecoderBase, TransformerEncoderBase
from fairseq.modules import MultiheadAttention
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from s2sdm.padding import rounded_up

NARROWEST = 16  # torch's softmax is several times slower on less than a vector of numbers
HIDDEN = -1e9  # not infinite, since a sentence that only rounds up the batch has no token


class Moved(torch.autograd.Function):
    """Copies rows by `there`, and their gradients by `back`. Autograd would add them up, slowly."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, there: Callable[[Tensor], Tensor], back: Any) -> Tensor:
        ctx.back = back
        return there(x)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.back(upstream.contiguous()), None, None


class Layout:
    """Takes (rows, width) to (slots, width) and back. The rows after the `used` ones are spare.

    An empty slot reads the last of those, and nothing with a gradient may depend on it.
    """

    def __init__(self, row_in_slot: Tensor, used: int, rows: int) -> None:
        self.row_in_slot, self.used = row_in_slot.flatten(), used
        slots = torch.arange(len(self.row_in_slot))
        self.slot_of_row = slots.new_zeros(rows).scatter_(0, self.row_in_slot, slots)

    def spread(self, rows: Tensor) -> Tensor:
        return Moved.apply(rows, self._spread, self._pack)

    def pack(self, slots: Tensor) -> Tensor:
        return Moved.apply(slots, self._pack, self._spread)

    def _spread(self, rows: Tensor) -> Tensor:
        return rows.index_select(0, self.row_in_slot)

    def _pack(self, slots: Tensor) -> Tensor:
        rows = slots.index_select(0, self.slot_of_row)
        rows[self.used :] = 0
        return rows


class Packing:
    """Of one side of a batch. x: (time, batch, width). padding: (batch, time), if it has any."""

    def __init__(self, x: Tensor, padding: Tensor | None, heads: int) -> None:
        time, batch = self.shape = x.shape[:2]
        real = torch.ones(batch, time, dtype=torch.bool) if padding is None else ~padding
        used, self.heads = int(real.sum()), heads
        self.rows = rounded_up(used + 1)
        row = (real.flatten().cumsum(0).view_as(real) - 1).masked_fill(~real, self.rows - 1)
        self.outside = Layout(row.t(), used, self.rows)
        self.time = max(NARROWEST, rounded_up(time + -time % 4, 4))
        margins = (0, self.time - time, 0, rounded_up(batch, 3) - batch)
        row = F.pad(row, margins, value=self.rows - 1)
        by_head = heads * row.unsqueeze(1) + torch.arange(heads).unsqueeze(1)
        self.inside = Layout(by_head, used * heads, self.rows * heads)
        self.bias = (HIDDEN * row.ge(used))[:, None, None]  # (batch, 1, 1, time), on these as keys

    def pack(self, x: Tensor) -> Tensor:
        return self.outside.pack(x.flatten(0, 1))

    def unpack(self, rows: Tensor) -> Tensor:
        return self.outside.spread(rows).unflatten(0, self.shape)

    def split_heads(self, rows: Tensor) -> Tensor:
        """As (batch × heads, time, a head's width)."""
        return self.inside.spread(rows.view(self.rows * self.heads, -1)).unflatten(
            0, (-1, self.time)
        )

    def join_heads(self, heads: Tensor) -> Tensor:
        return self.inside.pack(heads.flatten(0, 1)).view(self.rows, -1)


@dataclass(frozen=True)
class Sight:
    """Which keys each query sees. A layer hands it on to its attention as the mask of padding."""

    queries: Packing
    keys: Packing
    bias: Tensor  # (batch, 1, queries or 1, keys)


class Attend(torch.autograd.Function):
    """q, k, v: (batch × heads, time, width). Only the softmax itself is taken in fp32."""

    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, bias: Tensor, scale: float) -> Tensor:
        scores = torch.bmm(q, k.mT).float().unflatten(0, (len(bias), -1))
        torch.add(bias, scores, alpha=scale, out=scores)
        weights = scores.softmax(dim=-1).flatten(0, 1).to(v.dtype)
        heads, ctx.scale = torch.bmm(weights, v), scale
        ctx.save_for_backward(q, k, v, weights, heads)
        return heads

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, weights, heads = ctx.saved_tensors
        mean = (upstream * heads).sum(dim=-1, keepdim=True)  # of the weights' gradients, by them
        scores = torch.baddbmm(mean, upstream, v.mT, beta=-ctx.scale, alpha=ctx.scale).mul_(weights)
        return scores @ k, scores.mT @ q, weights.mT @ upstream, None, None


class PackedAttention(MultiheadAttention):
    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, key_padding_mask: Any = None, **others: Any
    ) -> tuple[Tensor, Tensor | None]:
        if not isinstance(sight := key_padding_mask, Sight):
            return super().forward(query, key, value, key_padding_mask, **others)
        query, key = [_as_multiplied(query)] * 2 if key is query else (query, key)
        q = sight.queries.split_heads(self.q_proj(query))
        k, v = (sight.keys.split_heads(project(key)) for project in (self.k_proj, self.v_proj))
        heads = Attend.apply(q, k, v, sight.bias, self.scaling)
        return self.out_proj(sight.queries.join_heads(heads)), None


def _as_multiplied(x: Tensor) -> Tensor:
    """Autocast would cast it again for each product. An empty one shows to what."""
    return x.to((torch.empty(0, 0) @ torch.empty(0, 0)).dtype)


class PackedLayers(nn.ModuleList):
    """In training they pass for one layer, which takes the arguments that fairseq gives each."""

    def __iter__(self) -> Iterator[Any]:
        return iter([self]) if self.training else super().__iter__()

    @property
    def heads(self) -> int:
        first: Any = self[0]
        return first.self_attn.num_heads


class PackedEncoderLayers(PackedLayers):
    def forward(self, x: Tensor, encoder_padding_mask: Tensor | None) -> Tensor:
        source = Packing(x, encoder_padding_mask, self.heads)
        x = source.pack(x)
        for layer in self.children():
            x = layer(x, Sight(source, source, source.bias))
        return source.unpack(x)


class PackedDecoderLayers(PackedLayers):
    def forward(
        self, x: Tensor, encoded: Tensor, padding: Tensor | None, state: Any, **masks: Any
    ) -> tuple[Tensor, None, None]:
        if masks["self_attn_mask"] is None or encoded is None:  # as when it decodes step by step
            for layer in self.children():
                x = layer(x, encoded, padding, state, **masks)[0]
            return x, None, None
        source = Packing(encoded, padding, self.heads)
        target = Packing(x, masks["self_attn_padding_mask"], self.heads)
        future = torch.full((target.time, target.time), HIDDEN).triu(1)
        back, across = (
            Sight(target, target, target.bias + future),
            Sight(target, source, source.bias),
        )
        x, encoded = target.pack(x), _as_multiplied(source.pack(encoded))
        for layer in self.children():
            x = layer(x, encoded, across, self_attn_padding_mask=back)[0]
        return target.unpack(x), None, None


def pack_tokens(model: nn.Module) -> None:
    """In training, the decoder then gives neither its attention nor its inner states."""
    kinds = {
        TransformerEncoderBase: PackedEncoderLayers,
        TransformerDecoderBase: PackedDecoderLayers,
    }
    halves: list[Any] = [half for half in model.modules() if type(half) in kinds]
    for half in filter(_is_plain, halves):
        half.layers.__class__ = kinds[type(half)]
        for module in half.layers.modules():
            if type(module) is MultiheadAttention:
                module.__class__ = PackedAttention


def _is_plain(half: Any) -> bool:
    cfg, layers = half.cfg, half.layers
    if type(layers) is not nn.ModuleList or not layers:  # LayerDrop has a list of its own
        return False
    scales_heads = getattr(layers[0], "c_attn", None) is not None
    unusual = cfg.cross_self_attention, cfg.checkpoint_activations, cfg.attention_dropout
    return not (any(unusual) or scales_heads)
