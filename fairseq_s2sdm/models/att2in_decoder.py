"""The decoder of `att2in`."""

import math
from typing import Any

import torch
from fairseq.data import Dictionary
from torch import Tensor, nn

from fairseq_s2sdm.models.recurrent_decoder import RecurrentDecoder


class Att2inDecoder(RecurrentDecoder):
    """One LSTM layer. The image enters only the cell's input, a maxout of two pieces."""

    def __init__(
        self,
        dictionary: Dictionary,
        *,
        embed_dim: int,
        hidden_size: int,
        attention_size: int,
        region_size: int,
        dropout: float,
    ) -> None:
        super().__init__(dictionary)
        self.embed_tokens = nn.Embedding(len(dictionary), embed_dim, dictionary.pad())
        # Each gives the input, forget and output gates, and then the two pieces.
        self.from_word = nn.Linear(embed_dim, 5 * hidden_size)
        self.from_state = nn.Linear(hidden_size, 5 * hidden_size, bias=False)
        self.from_image = nn.Linear(region_size, 2 * hidden_size, bias=False)
        self.query = nn.Linear(hidden_size, attention_size, bias=False)
        self.energy = nn.Linear(attention_size, 1, bias=False)
        self.dropout = nn.Dropout(dropout)
        self.output_projection = nn.Linear(hidden_size, len(dictionary))

    def extract_features(
        self,
        prev_output_tokens: Tensor,
        encoder_out: dict[str, Tensor],
        incremental_state: dict[str, Any] | None = None,
        **unused: Any,
    ) -> tuple[Tensor, dict[str, Any]]:
        """Returns (batch, time, hidden); when decoding incrementally, the last step alone."""
        size = self.from_state.in_features
        carried = self.get_incremental_state(incremental_state, "carried")
        if carried is None:
            state = cell = encoder_out["keys"].new_zeros(len(prev_output_tokens), size)
        else:
            state, cell = carried["state"], carried["cell"]
            prev_output_tokens = prev_output_tokens[:, -1:]

        states = []
        for word in self.from_word(self.embed_tokens(prev_output_tokens)).unbind(1):
            gates, pieces = (word + self.from_state(state)).split([3 * size, 2 * size], dim=1)
            pieces = pieces + self.from_image(self.attend(state, encoder_out))
            admit, keep, show = gates.sigmoid().chunk(3, dim=1)
            cell = keep * cell + admit * pieces.unflatten(1, (2, size)).max(dim=1).values
            states.append(state := show * cell.tanh())

        self.set_incremental_state(incremental_state, "carried", {"state": state, "cell": cell})
        return self.dropout(torch.stack(states, dim=1)), {"attn": None}

    def attend(self, state: Tensor, image: dict[str, Tensor]) -> Tensor:
        """The weighted mean of the regions, as (batch, width)."""
        energies = self.energy((image["keys"] + self.query(state).unsqueeze(1)).tanh()).squeeze(-1)
        weights = energies.float().masked_fill(image["padding"], -math.inf).softmax(dim=-1)
        return torch.bmm(weights.type_as(image["regions"]).unsqueeze(1), image["regions"]).squeeze(
            1
        )
