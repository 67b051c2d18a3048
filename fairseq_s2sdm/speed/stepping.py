"""fairseq's transformer, for a search that takes it one token at a time.

fairseq gives each hypothesis a copy of its source, projects every copy, and copies them all again
at each step. Here a source's hypotheses share it, and attend to it in one product.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from fairseq.models import FairseqEncoder, FairseqEncoderDecoderModel, FairseqIncrementalDecoder
from fairseq.models.transformer import TransformerModel
from torch import Tensor

# Parts that some flags add, and that the steps below leave out.
OF_DECODER = ("project_in_dim", "project_out_dim", "adaptive_softmax")
OF_LAYER = ("c_attn", "attn_ln", "ffn_layernorm", "w_resid")


@dataclass(frozen=True)
class Sources:
    """Each has as many seats as the one with the most hypotheses, and each of those takes one."""

    memories: list[Tensor]  # each layer's keys and values: (sources, 2, heads, time, head's width)
    seen: Tensor  # (sources, 1, 1, time), all but padding
    owners: Tensor  # (hypotheses,), the source of each
    seats: Tensor  # (hypotheses,), among their source's
    most: int

    def reordered(self, order: Tensor) -> "Sources":
        if torch.equal(owners := self.owners[order], self.owners):
            return self
        kept, owners, counts = owners.unique(return_inverse=True, return_counts=True)
        seats = owners.argsort(stable=True).argsort() - (counts.cumsum(0) - counts)[owners]
        seated = replace(self, owners=owners, seats=seats, most=int(counts.max()))
        if len(kept) == len(self.seen):
            return seated
        memories = [memory.index_select(0, kept) for memory in self.memories]
        return replace(seated, memories=memories, seen=self.seen[kept])

    def attend(self, layer: int, attention: Any, x: Tensor) -> Tensor:
        """x: (hypotheses, width)."""
        own, places = attention.q_proj(x), self.owners * self.most + self.seats
        queries = own.new_zeros(len(self.seen) * self.most, x.size(1)).index_copy_(0, places, own)
        queries = queries.view(len(self.seen), self.most, attention.num_heads, -1).transpose(1, 2)
        keys, values = self.memories[layer].unbind(1)
        heads = F.scaled_dot_product_attention(queries, keys, values, self.seen)
        return attention.out_proj(heads.transpose(1, 2).reshape(-1, x.size(1))[places])


class Past:
    """The keys and values of the tokens so far. A new order waits for the next step's copy."""

    def __init__(self) -> None:
        self.memories: dict[int, Tensor] = {}  # (hypotheses, time, 2, heads, head's width)
        self.order: Tensor | None = None

    def attend(self, layer: int, attention: Any, x: Tensor) -> Tensor:
        """x: (hypotheses, width)."""
        shape = len(x), 1, attention.num_heads, -1
        projections = attention.q_proj, attention.k_proj, attention.v_proj
        query, *latest = (project(x).view(shape) for project in projections)
        memory = torch.stack(latest, dim=2)
        if (earlier := self.memories.get(layer)) is not None:
            earlier = earlier if self.order is None else earlier.index_select(0, self.order)
            memory = torch.cat([earlier, memory], dim=1)
        self.memories[layer] = memory
        keys, values = memory.permute(2, 0, 3, 1, 4)
        heads = F.scaled_dot_product_attention(query.transpose(1, 2), keys, values)
        return attention.out_proj(heads.reshape(x.shape))


class SharingEncoder(FairseqEncoder):
    def __init__(self, model: Any) -> None:
        super().__init__(model.encoder.dictionary)
        self.whole = model

    def forward(self, src_tokens: Tensor, src_lengths: Tensor | None = None, **_: Any) -> Sources:
        encoded = self.whole.encoder(src_tokens, src_lengths)
        x, memories = encoded["encoder_out"][0].transpose(0, 1).contiguous(), []
        for attention in (layer.encoder_attn for layer in self.whole.decoder.layers.children()):
            both = (
                project(x).unflatten(2, (attention.num_heads, -1)).transpose(1, 2)
                for project in (attention.k_proj, attention.v_proj)
            )
            memories.append(torch.stack(list(both), dim=1))
        seen = ~encoded["encoder_padding_mask"][0][:, None, None]
        owners = torch.arange(len(x), device=x.device)
        return Sources(memories, seen, owners, torch.zeros_like(owners), 1)

    def reorder_encoder_out(self, encoder_out: Sources, new_order: Tensor) -> Sources:
        return encoder_out.reordered(new_order)

    def max_positions(self) -> int:
        return self.whole.encoder.max_positions()


class SteppingDecoder(FairseqIncrementalDecoder):
    def __init__(self, decoder: Any) -> None:
        super().__init__(decoder.dictionary)
        self.whole = decoder

    def forward(
        self, tokens: Tensor, encoder_out: Sources, incremental_state: dict[str, Past]
    ) -> tuple[Tensor, None]:
        """From (hypotheses, time) to the next token's logits, as (hypotheses, 1, vocabulary)."""
        decoder, past = self.whole, incremental_state.setdefault("past", Past())
        x = decoder.embed_scale * decoder.embed_tokens(tokens[:, -1])
        if decoder.embed_positions is not None:
            x += decoder.embed_positions(tokens, incremental_state=incremental_state)[:, -1]
        x = x if decoder.layernorm_embedding is None else decoder.layernorm_embedding(x)
        for index, layer in enumerate(decoder.layers.children()):
            for norm, block in (
                (layer.self_attn_layer_norm, partial(past.attend, index, layer.self_attn)),
                (
                    layer.encoder_attn_layer_norm,
                    partial(encoder_out.attend, index, layer.encoder_attn),
                ),
                (layer.final_layer_norm, partial(_feed_forward, layer)),
            ):
                x = x + block(norm(x)) if layer.normalize_before else norm(x + block(x))
        past.order = None
        x = x if decoder.layer_norm is None else decoder.layer_norm(x)
        return decoder.output_layer(x).unsqueeze(1), None

    def reorder_incremental_state_scripting(self, state: dict[str, Past], order: Tensor) -> None:
        past = state["past"]
        past.order = order if past.order is None else past.order[order]

    def max_positions(self) -> int:
        return self.whole.max_positions()


def _feed_forward(layer: Any, x: Tensor) -> Tensor:
    return layer.fc2(layer.activation_fn(layer.fc1(x)))


def for_stepping(model: Any) -> Any:
    """A model on the same weights, which only decodes, and gives no attention. Or else `model`."""
    if type(model) is not TransformerModel or not hasattr(F, "scaled_dot_product_attention"):
        return model
    cfg, decoder = model.decoder.cfg, model.decoder
    parts = [getattr(decoder, name) for name in OF_DECODER]
    parts += [
        getattr(layer, name, None) for layer in decoder.layers.children() for name in OF_LAYER
    ]
    unusual = decoder.cross_self_attention or cfg.no_cross_attention or cfg.base_layers
    if unusual or any(part is not None for part in parts):
        return model
    return FairseqEncoderDecoderModel(SharingEncoder(model), SteppingDecoder(decoder))
