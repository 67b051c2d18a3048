"""The decoder of `sutskever_lstm`.

fairseq's own LSTM decoder always feeds its last output back in, which this model does not.
"""

from typing import Any

from fairseq.data import Dictionary
from fairseq.models import FairseqIncrementalDecoder
from torch import Tensor, nn

from fairseq_s2sdm.models.state_encoder import State
from fairseq_s2sdm.padding import padding_order, reorder_time

Cache = dict[str, dict[str, Tensor | None]]


class StateDecoder(FairseqIncrementalDecoder):
    """A language model that starts from the encoder's final state. It skips padding."""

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
