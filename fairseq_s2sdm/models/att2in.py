"""The captioning model of Rennie et al. 2017, which attends to an image's regions."""

from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.dataclass import FairseqDataclass
from fairseq.models import register_model, register_model_architecture
from torch import Tensor, nn

from fairseq_s2sdm.models.image_model import ImageEncoder, ImageModel
from fairseq_s2sdm.models.recurrent_decoder import RecurrentDecoder, additive_attention
from s2sdm.padding import padded_regions


@dataclass
class Att2inConfig(FairseqDataclass):
    decoder_embed_dim: int = field(default=512, metadata={"help": "width of word embeddings"})
    decoder_hidden_size: int = field(default=512, metadata={"help": "width of the LSTM's state"})
    attention_size: int = field(default=512, metadata={"help": "width of the attention's layer"})
    dropout: float = field(default=0.5, metadata={"help": "dropout probability"})
    project_features: bool = field(
        default=False, metadata={"help": "pass features through Linear, ReLU and dropout"}
    )


class RegionEncoder(ImageEncoder):
    def __init__(self, width: int, cfg: Att2inConfig) -> None:
        super().__init__(None)
        self.output_size = cfg.decoder_hidden_size if cfg.project_features else width
        self.projection = nn.Sequential()
        if cfg.project_features:
            layers = nn.Linear(width, self.output_size), nn.ReLU(), nn.Dropout(cfg.dropout)
            self.projection = nn.Sequential(*layers)
        self.key = nn.Linear(self.output_size, cfg.attention_size)

    def forward(
        self, src_tokens: Tensor, src_lengths: Tensor | None = None, **unused: Any
    ) -> dict[str, Tensor]:
        """src_tokens: (batch, regions, width)."""
        regions = self.projection(src_tokens.type_as(self.key.weight))
        return {
            "regions": regions,
            "keys": self.key(regions),
            "padding": padded_regions(src_tokens),
        }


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
        regions, keys = image["regions"], image["keys"]
        weights = additive_attention(self.query(state), keys, self.energy, image["padding"])
        return torch.bmm(weights.type_as(regions), regions).squeeze(1)


@register_model("att2in", dataclass=Att2inConfig)
class Att2inModel(ImageModel):
    @classmethod
    def build_model(cls, cfg: Att2inConfig, task: Any) -> "Att2inModel":
        encoder = RegionEncoder(cls.feature_width(task), cfg)
        decoder = Att2inDecoder(
            task.target_dictionary,
            embed_dim=cfg.decoder_embed_dim,
            hidden_size=cfg.decoder_hidden_size,
            attention_size=cfg.attention_size,
            region_size=encoder.output_size,
            dropout=cfg.dropout,
        )
        return cls(encoder, decoder)


@register_model_architecture("att2in", "att2in_small")
def att2in_small(args: Namespace) -> None:
    sizes = {"decoder_embed_dim": 256, "decoder_hidden_size": 256, "attention_size": 128}
    for name, size in sizes.items():
        vars(args).setdefault(name, size)


@register_model_architecture("att2in", "att2in2")
def att2in2(args: Namespace) -> None:
    args.project_features = True


@register_model_architecture("att2in", "att2in2_small")
def att2in2_small(args: Namespace) -> None:
    att2in_small(args)
    att2in2(args)
