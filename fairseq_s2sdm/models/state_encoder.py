"""The encoder of `sutskever_lstm`, which hands on nothing but its final state."""

from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models.lstm import LSTMEncoder
from torch import Tensor

from fairseq_s2sdm.padding import repad

State = tuple[Tensor, Tensor]  # hidden states and cells, each (layers, batch, width)


class StateEncoder(LSTMEncoder):
    """It takes rows in any order, padded on either side."""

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
