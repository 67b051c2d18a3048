"""The translation model of Chen et al.: a bidirectional GRU encoder and additive attention."""

from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.dataclass import FairseqDataclass
from fairseq.models import (
    FairseqEncoder,
    FairseqEncoderDecoderModel,
    register_model,
    register_model_architecture,
)
from fairseq.models.transformer import Embedding
from fairseq.modules import FairseqDropout
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from fairseq_s2sdm.models.recurrent_decoder import RecurrentDecoder, additive_attention
from s2sdm.errors import UserError
from s2sdm.padding import padding_order, reorder_time


@dataclass
class AttentionGRUConfig(FairseqDataclass):
    encoder_embed_dim: int = field(default=256, metadata={"help": "width of source embeddings"})
    decoder_embed_dim: int = field(default=256, metadata={"help": "width of target embeddings"})
    encoder_hidden_size: int = field(
        default=512, metadata={"help": "width of the encoder's state in each direction"}
    )
    decoder_hidden_size: int = field(default=512, metadata={"help": "width of the decoder's state"})
    dropout: float = field(default=0.2, metadata={"help": "dropout probability"})
    share_decoder_input_output_embed: bool = field(
        default=False, metadata={"help": "share the decoder's input and output embeddings"}
    )
    share_all_embeddings: bool = field(
        default=False, metadata={"help": "share all embeddings; needs a joined dictionary"}
    )


class GRUEncoder(FairseqEncoder):
    """One bidirectional layer. It takes rows in any order, padded on either side."""

    def __init__(
        self, dictionary: Dictionary, embed_tokens: nn.Embedding, hidden_size: int, dropout: float
    ) -> None:
        super().__init__(dictionary)
        self.embed_tokens = embed_tokens
        self.dropout = FairseqDropout(dropout)
        self.gru = nn.GRU(
            embed_tokens.embedding_dim, hidden_size, batch_first=True, bidirectional=True
        )
        self.output_size = 2 * hidden_size

    def forward(
        self, src_tokens: Tensor, src_lengths: Tensor | None = None, **unused: Any
    ) -> dict[str, Tensor]:
        padding = src_tokens.eq(self.dictionary.pad())
        embedded = self.dropout(self.embed_tokens(src_tokens))
        order, lengths = padding_order(padding, True), (~padding).sum(dim=1).cpu()
        tokens = reorder_time(embedded, order)
        packed, last = self.gru(
            pack_padded_sequence(tokens, lengths, batch_first=True, enforce_sorted=False)
        )
        states, _ = pad_packed_sequence(packed, batch_first=True, total_length=padding.size(1))
        return {
            "states": self.dropout(reorder_time(states, order.argsort(dim=1))),  # (batch, time, 2h)
            "last": torch.cat(tuple(last), dim=-1),  # (batch, 2h)
            "padding": padding,  # (batch, time)
        }

    def reorder_encoder_out(
        self, encoder_out: dict[str, Tensor], new_order: Tensor
    ) -> dict[str, Tensor]:
        return {name: value.index_select(0, new_order) for name, value in encoder_out.items()}


class GRUDecoder(RecurrentDecoder):
    """One layer with additive attention. Each step also reads the context of the step before."""

    def __init__(
        self,
        dictionary: Dictionary,
        embed_tokens: nn.Embedding,
        *,
        hidden_size: int,
        context_size: int,
        dropout: float,
        share_embeddings: bool,
    ) -> None:
        super().__init__(dictionary)
        embed_dim = embed_tokens.embedding_dim
        self.embed_tokens = embed_tokens
        self.dropout = FairseqDropout(dropout)
        self.first_state = nn.Linear(context_size, hidden_size)
        self.cell = nn.GRUCell(embed_dim + context_size, hidden_size)
        self.key = nn.Linear(context_size, hidden_size)
        self.query = nn.Linear(hidden_size, hidden_size, bias=False)
        self.energy = nn.Linear(hidden_size, 1, bias=False)
        self.readout = nn.Linear(hidden_size + context_size + embed_dim, embed_dim)
        self.output_projection = nn.Linear(embed_dim, len(dictionary))
        if share_embeddings:
            self.output_projection.weight = embed_tokens.weight

    def extract_features(
        self,
        prev_output_tokens: Tensor,
        encoder_out: dict[str, Tensor],
        incremental_state: dict[str, Any] | None = None,
        **unused: Any,
    ) -> tuple[Tensor, dict[str, Any]]:
        """Returns (batch, time, embed_dim); when decoding incrementally, the last step alone.

        Each source may have several targets, in consecutive rows, which then share its encoding.
        """
        states, padding = encoder_out["states"], encoder_out["padding"]
        carried = self.get_incremental_state(incremental_state, "carried")
        if carried is None:
            last = encoder_out["last"].repeat_interleave(len(prev_output_tokens) // len(states), 0)
            state, context = self.first_state(last).tanh(), torch.zeros_like(last)
            keys = self.key(states)
        else:
            state, context, keys = carried["state"], carried["context"], carried["keys"]
            prev_output_tokens = prev_output_tokens[:, -1:]

        embedded = self.dropout(self.embed_tokens(prev_output_tokens))
        # Padding on the left must not move the state.
        real = prev_output_tokens.ne(self.dictionary.pad()).unsqueeze(-1)
        steps, attention = [], []
        for token, moves in zip(embedded.unbind(1), real.unbind(1), strict=True):
            state = self.cell(torch.cat([token, context], dim=-1), state).where(moves, state)
            weights = additive_attention(self.query(state), keys, self.energy, padding)
            context = torch.bmm(weights, states).flatten(0, 1) * moves
            steps.append(torch.cat([state, context, token], dim=-1))
            attention.append(weights.flatten(0, 1))
        carried = {"state": state, "context": context, "keys": keys}
        self.set_incremental_state(incremental_state, "carried", carried)
        features = self.dropout(self.readout(torch.stack(steps, dim=1)).tanh())
        return features, {"attn": [torch.stack(attention, dim=1)]}


@register_model("attention_gru", dataclass=AttentionGRUConfig)
class AttentionGRUModel(FairseqEncoderDecoderModel):
    @classmethod
    def build_model(cls, cfg: AttentionGRUConfig, task: Any) -> "AttentionGRUModel":
        return cls.from_dictionaries(cfg, task.source_dictionary, task.target_dictionary)

    @classmethod
    def from_dictionaries(
        cls, cfg: AttentionGRUConfig, source: Dictionary, target: Dictionary
    ) -> "AttentionGRUModel":
        source_embedding = Embedding(len(source), cfg.encoder_embed_dim, source.pad())
        if not cfg.share_all_embeddings:
            target_embedding = Embedding(len(target), cfg.decoder_embed_dim, target.pad())
        elif source == target and cfg.encoder_embed_dim == cfg.decoder_embed_dim:
            target_embedding = source_embedding
        else:
            raise UserError(
                "--share-all-embeddings needs a joined dictionary, "
                "and --encoder-embed-dim equal to --decoder-embed-dim"
            )
        encoder = GRUEncoder(source, source_embedding, cfg.encoder_hidden_size, cfg.dropout)
        decoder = GRUDecoder(
            target,
            target_embedding,
            hidden_size=cfg.decoder_hidden_size,
            context_size=encoder.output_size,
            dropout=cfg.dropout,
            share_embeddings=cfg.share_all_embeddings or cfg.share_decoder_input_output_embed,
        )
        return cls(encoder, decoder)


@register_model_architecture("attention_gru", "attention_gru_small")
def attention_gru_small(args: Namespace) -> None:
    for side in ("encoder", "decoder"):
        vars(args).setdefault(f"{side}_embed_dim", 64)
        vars(args).setdefault(f"{side}_hidden_size", 128)
