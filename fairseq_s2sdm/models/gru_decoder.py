"""The decoder of `attention_gru`."""

import math
from typing import Any

import torch
from fairseq.data import Dictionary
from torch import Tensor, nn

from fairseq_s2sdm.models.recurrent_decoder import RecurrentDecoder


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
        self.dropout = nn.Dropout(dropout)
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
        """Returns (batch, time, embed_dim); when decoding incrementally, the last step alone."""
        carried = self.get_incremental_state(incremental_state, "carried")
        if carried is None:
            state = self.first_state(encoder_out["last"]).tanh()
            context, keys = torch.zeros_like(encoder_out["last"]), self.key(encoder_out["states"])
        else:
            state, context, keys = carried["state"], carried["context"], carried["keys"]
            prev_output_tokens = prev_output_tokens[:, -1:]

        embedded = self.dropout(self.embed_tokens(prev_output_tokens))
        # Padding on the left must not move the state.
        real = prev_output_tokens.ne(self.dictionary.pad()).unsqueeze(-1)
        steps, attention = [], []
        for token, moves in zip(embedded.unbind(1), real.unbind(1), strict=True):
            state = self.cell(torch.cat([token, context], dim=-1), state).where(moves, state)
            weights = self.attend(state, keys, encoder_out["padding"])
            context = torch.bmm(weights.unsqueeze(1), encoder_out["states"]).squeeze(1) * moves
            steps.append(torch.cat([state, context, token], dim=-1))
            attention.append(weights)

        carried = {"state": state, "context": context, "keys": keys}
        self.set_incremental_state(incremental_state, "carried", carried)
        features = self.dropout(self.readout(torch.stack(steps, dim=1)).tanh())
        return features, {"attn": [torch.stack(attention, dim=1)]}

    def attend(self, state: Tensor, keys: Tensor, padding: Tensor) -> Tensor:
        """Weights over the source, as (batch, source time)."""
        energies = self.energy((keys + self.query(state).unsqueeze(1)).tanh()).squeeze(-1)
        return energies.float().masked_fill(padding, -math.inf).softmax(dim=-1).type_as(keys)
