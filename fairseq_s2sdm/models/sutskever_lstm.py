"""The translation model of Sutskever et al.: two deep LSTMs joined only by a final state."""

from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.dataclass import FairseqDataclass
from fairseq.models import (
    FairseqEncoderDecoderModel,
    FairseqIncrementalDecoder,
    register_model,
    register_model_architecture,
)
from fairseq.models.lstm import LSTMEncoder
from torch import Tensor, nn

from s2sdm.errors import UserError
from s2sdm.padding import padding_order, reorder_time, repad

INITIAL_RANGE = 0.08
State = tuple[Tensor, Tensor]  # hidden states and cells, each (layers, batch, width)
Cache = dict[str, dict[str, Tensor | None]]


@dataclass
class SutskeverLSTMConfig(FairseqDataclass):
    encoder_embed_dim: int = field(default=1000, metadata={"help": "width of source embeddings"})
    decoder_embed_dim: int = field(default=1000, metadata={"help": "width of target embeddings"})
    hidden_size: int = field(default=1000, metadata={"help": "cells in each layer of both LSTMs"})
    layers: int = field(default=4, metadata={"help": "layers in each LSTM"})
    dropout: float = field(default=0.0, metadata={"help": "dropout probability"})
    no_source_reversal: bool = field(
        default=False, metadata={"help": "read the source from its first word to its last"}
    )


class StateEncoder(LSTMEncoder):
    """It hands on nothing but its final state. Rows may be in any order, padded on either side."""

    def __init__(
        self,
        dictionary: Dictionary,
        embed_dim: int,
        *,
        hidden_size: int,
        layers: int,
        dropout: float,
        reverse: bool,
    ) -> None:
        super().__init__(
            dictionary, embed_dim, hidden_size, layers, dropout, dropout, left_pad=False
        )
        self.reverse = reverse

    def forward(self, src_tokens: Tensor, src_lengths: Tensor | None = None, **_: Any) -> State:
        lengths = src_tokens.ne(self.padding_idx).sum(dim=1)
        tokens = repad(src_tokens, self.padding_idx)[:, : int(lengths.max())]
        if self.reverse:
            tokens = reversed_words(tokens, lengths)
        return super().forward(tokens, lengths, enforce_sorted=False)[1:3]

    def reorder_encoder_out(self, encoder_out: State, new_order: Tensor) -> State:
        hidden, cells = encoder_out
        return hidden.index_select(1, new_order), cells.index_select(1, new_order)


def reversed_words(tokens: Tensor, lengths: Tensor) -> Tensor:
    """In each right-padded row of (batch, time), the end mark and the padding stay in place."""
    positions, words = torch.arange(tokens.size(1), device=tokens.device), lengths.unsqueeze(1) - 1
    return tokens.gather(1, torch.where(positions < words, words - 1 - positions, positions))


class StateDecoder(FairseqIncrementalDecoder):
    """A language model that starts from the encoder's final state. It skips padding.

    fairseq's own LSTM decoder always feeds its last output back in, which this model does not.
    """

    def __init__(
        self,
        dictionary: Dictionary,
        embed_dim: int,
        *,
        hidden_size: int,
        layers: int,
        dropout: float,
    ) -> None:
        super().__init__(dictionary)
        self.embed_tokens = nn.Embedding(len(dictionary), embed_dim, dictionary.pad())
        self.dropout = nn.Dropout(dropout)
        between_layers = dropout if layers > 1 else 0.0
        self.lstm = nn.LSTM(
            embed_dim, hidden_size, layers, batch_first=True, dropout=between_layers
        )
        self.output_projection = nn.Linear(hidden_size, len(dictionary))

    def forward(
        self,
        prev_output_tokens: Tensor,
        encoder_out: State,
        incremental_state: Cache | None = None,
        **_: Any,
    ) -> tuple[Tensor, None]:
        features = self.extract_features(prev_output_tokens, encoder_out, incremental_state)[0]
        return self.output_layer(features), None

    def extract_features(
        self,
        prev_output_tokens: Tensor,
        encoder_out: State,
        incremental_state: Cache | None = None,
        **_: Any,
    ) -> tuple[Tensor, None]:
        tokens, state = prev_output_tokens, encoder_out
        if cached := self.get_incremental_state(incremental_state, "state"):
            tokens, state = tokens[:, -1:], (cached["hidden"], cached["cells"])
        order = padding_order(tokens, self.dictionary.pad())
        embedded = self.dropout(self.embed_tokens(tokens.gather(1, order)))
        features, (hidden, cells) = self.lstm(embedded, state)
        self.set_incremental_state(incremental_state, "state", {"hidden": hidden, "cells": cells})
        return self.dropout(reorder_time(features, order.argsort(dim=1))), None

    def output_layer(self, features: Tensor, **_: Any) -> Tensor:
        return self.output_projection(features)

    def reorder_incremental_state(self, incremental_state: Cache, new_order: Tensor) -> None:
        if cached := self.get_incremental_state(incremental_state, "state"):
            reordered = {name: value.index_select(1, new_order) for name, value in cached.items()}
            self.set_incremental_state(incremental_state, "state", reordered)


@register_model("sutskever_lstm", dataclass=SutskeverLSTMConfig)
class SutskeverLSTMModel(FairseqEncoderDecoderModel):
    @classmethod
    def build_model(cls, cfg: SutskeverLSTMConfig, task: Any) -> "SutskeverLSTMModel":
        for name in ("encoder_embed_dim", "decoder_embed_dim", "hidden_size", "layers"):
            if (value := getattr(cfg, name)) < 1:
                raise UserError(f"--{name.replace('_', '-')} {value} must be 1 or more")
        shape = {name: getattr(cfg, name) for name in ("hidden_size", "layers", "dropout")}
        reverse = not cfg.no_source_reversal
        model = cls(
            StateEncoder(task.source_dictionary, cfg.encoder_embed_dim, reverse=reverse, **shape),
            StateDecoder(task.target_dictionary, cfg.decoder_embed_dim, **shape),
        )
        for parameter in model.parameters():
            nn.init.uniform_(parameter, -INITIAL_RANGE, INITIAL_RANGE)
        return model


@register_model_architecture("sutskever_lstm", "sutskever_lstm_small")
def sutskever_lstm_small(args: Namespace) -> None:
    sizes = {"encoder_embed_dim": 128, "decoder_embed_dim": 128, "hidden_size": 256, "layers": 2}
    for name, size in sizes.items():
        vars(args).setdefault(name, size)
