"""The encoder of `attention_gru`."""

from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models import FairseqEncoder
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from fairseq_s2sdm.padding import padding_order, reorder_time


class GRUEncoder(FairseqEncoder):
    """One bidirectional layer. It takes rows in any order, padded on either side."""

    def __init__(
        self, dictionary: Dictionary, embed_tokens: nn.Embedding, hidden_size: int, dropout: float
    ) -> None:
        super().__init__(dictionary)
        self.embed_tokens = embed_tokens
        self.dropout = nn.Dropout(dropout)
        self.gru = nn.GRU(
            embed_tokens.embedding_dim, hidden_size, batch_first=True, bidirectional=True
        )
        self.output_size = 2 * hidden_size

    def forward(
        self, src_tokens: Tensor, src_lengths: Tensor | None = None, **unused: Any
    ) -> dict[str, Tensor]:
        padding = src_tokens.eq(self.dictionary.pad())
        order = padding_order(src_tokens, self.dictionary.pad())
        embedded = self.dropout(self.embed_tokens(src_tokens.gather(1, order)))
        lengths = (~padding).sum(dim=1).cpu()
        packed, last = self.gru(
            pack_padded_sequence(embedded, lengths, batch_first=True, enforce_sorted=False)
        )
        states, _ = pad_packed_sequence(packed, batch_first=True, total_length=src_tokens.size(1))
        return {
            "states": self.dropout(reorder_time(states, order.argsort(dim=1))),  # (batch, time, 2h)
            "last": torch.cat(tuple(last), dim=-1),  # (batch, 2h)
            "padding": padding,  # (batch, time)
        }

    def reorder_encoder_out(
        self, encoder_out: dict[str, Tensor], new_order: Tensor
    ) -> dict[str, Tensor]:
        return {name: value.index_select(0, new_order) for name, value in encoder_out.items()}
