"""What our attending decoders share."""

from typing import Any

from fairseq.models import FairseqIncrementalDecoder
from torch import Tensor, nn


class RecurrentDecoder(FairseqIncrementalDecoder):
    """Between steps, `extract_features` keeps tensors with the batch first, under "carried"."""

    output_projection: nn.Linear

    def forward(
        self,
        prev_output_tokens: Tensor,
        encoder_out: dict[str, Tensor],
        incremental_state: dict[str, Any] | None = None,
        **unused: Any,
    ) -> tuple[Tensor, dict[str, Any]]:
        features, extra = self.extract_features(prev_output_tokens, encoder_out, incremental_state)
        return self.output_layer(features), extra

    def output_layer(self, features: Tensor, **unused: Any) -> Tensor:
        return self.output_projection(features)

    def reorder_incremental_state(
        self, incremental_state: dict[str, Any], new_order: Tensor
    ) -> None:
        carried = self.get_incremental_state(incremental_state, "carried")
        if carried is not None:
            reordered = {name: value.index_select(0, new_order) for name, value in carried.items()}
            self.set_incremental_state(incremental_state, "carried", reordered)
