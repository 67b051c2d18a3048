"""The soft attention model of Xu et al. 2015, "Show, Attend and Tell"."""

import math
from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models import register_model, register_model_architecture
from torch import Tensor, nn

from fairseq_s2sdm.models.att2in import Att2inConfig, RegionEncoder, att2in2_small
from fairseq_s2sdm.models.image_model import ImageModel, mean_region
from fairseq_s2sdm.models.recurrent_decoder import RecurrentDecoder, additive_attention
from s2sdm.errors import UserError


@dataclass
class SoftAttentionConfig(Att2inConfig):
    attention_penalty: float = field(
        default=0.0,
        metadata={"help": "λ of the doubly stochastic penalty; for fairseq's cross-entropy alone"},
    )


class SoftAttentionDecoder(RecurrentDecoder):
    """One LSTM layer. The gated context enters every gate, and the deep output too."""

    def __init__(self, dictionary: Dictionary, region_size: int, cfg: SoftAttentionConfig) -> None:
        super().__init__(dictionary)
        embed_dim, size = cfg.decoder_embed_dim, cfg.decoder_hidden_size
        self.embed_tokens = nn.Embedding(len(dictionary), embed_dim, dictionary.pad())
        self.first_state_and_cell = nn.Linear(region_size, 2 * size)
        self.query = nn.Linear(size, cfg.attention_size, bias=False)
        self.energy = nn.Linear(cfg.attention_size, 1, bias=False)
        self.gate = nn.Linear(size, 1)
        self.cell = nn.LSTMCell(embed_dim + region_size, size)
        self.readout = nn.Linear(size + region_size, embed_dim)
        self.dropout = nn.Dropout(cfg.dropout)
        self.output_projection = nn.Linear(embed_dim, len(dictionary))
        self.penalty = cfg.attention_penalty

    def extract_features(
        self,
        prev_output_tokens: Tensor,
        encoder_out: dict[str, Tensor],
        incremental_state: dict[str, Any] | None = None,
        **unused: Any,
    ) -> tuple[Tensor, dict[str, Any]]:
        """Returns (batch, time, embed_dim); when decoding incrementally, the last step alone."""
        regions, keys, padding = (encoder_out[name] for name in ("regions", "keys", "padding"))
        carried = self.get_incremental_state(incremental_state, "carried")
        if carried is None:
            first = self.first_state_and_cell(mean_region(regions, padding))
            state, cell = first.tanh().chunk(2, dim=1)
        else:
            state, cell = carried["state"], carried["cell"]
            prev_output_tokens = prev_output_tokens[:, -1:]

        embedded, steps, attention = self.embed_tokens(prev_output_tokens), [], []
        for word in embedded.unbind(1):
            weights = additive_attention(self.query(state), keys, self.energy, padding)
            seen = torch.bmm(weights.type_as(regions), regions).squeeze(1)
            context = self.gate(state).sigmoid() * seen
            state, cell = self.cell(torch.cat([word, context], dim=1), (state, cell))
            steps.append(torch.cat([state, context], dim=1))
            attention.append(weights)

        self.set_incremental_state(incremental_state, "carried", {"state": state, "cell": cell})
        extra: dict[str, Any] = {"attn": None}
        if self.training and self.penalty:
            words = prev_output_tokens.ne(self.dictionary.pad())
            extra["penalties"] = self.penalties(torch.cat(attention, dim=1), words, padding)
        return self.dropout(embedded + self.readout(torch.stack(steps, dim=1))), extra

    def penalties(self, attention: Tensor, words: Tensor, padding: Tensor) -> Tensor:
        """λ·Σ (1 − the attention that a region has had)², shared among the caption's words.

        attention: (batch, time, regions). words, and the result: (batch, time).
        """
        had = (attention.float() * words.unsqueeze(2)).sum(dim=1)
        total = self.penalty * (1 - had).square().masked_fill(padding, 0).sum(dim=1, keepdim=True)
        return total * words / words.sum(dim=1, keepdim=True)

    def get_normalized_probs(self, net_output: Any, log_probs: bool, sample: Any = None) -> Tensor:
        """Cross-entropy takes the penalty's gradient from here, at its own scale. Values are as
        they were, so the logged loss still compares with other models'."""
        found = super().get_normalized_probs(net_output, log_probs, sample)
        if (penalties := (net_output[1] or {}).get("penalties")) is None:
            return found
        return found - (penalties - penalties.detach()).unsqueeze(2)


@register_model("soft_attention", dataclass=SoftAttentionConfig)
class SoftAttentionModel(ImageModel):
    @property
    def penalty_flag(self) -> str | None:
        """Our own criteria read the logits, and refuse a model whose penalty they would miss."""
        return "--attention-penalty" if self.decoder.penalty else None

    @classmethod
    def build_model(cls, cfg: SoftAttentionConfig, task: Any) -> "SoftAttentionModel":
        if not 0 <= cfg.attention_penalty < math.inf:
            raise UserError(f"--attention-penalty {cfg.attention_penalty} must be 0 or more")
        encoder = RegionEncoder(cls.feature_width(task), cfg)
        return cls(encoder, SoftAttentionDecoder(task.target_dictionary, encoder.output_size, cfg))


@register_model_architecture("soft_attention", "soft_attention_small")
def soft_attention_small(args: Namespace) -> None:
    """With projected regions, or a ResNet's 2,048 channels would enter every gate at each word."""
    att2in2_small(args)
