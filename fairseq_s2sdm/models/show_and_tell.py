"""The captioning model of Vinyals et al. 2015, as in NeuralTalk2: an LSTM sees the image once."""

from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.dataclass import FairseqDataclass
from fairseq.models import register_model, register_model_architecture
from torch import Tensor, nn

from fairseq_s2sdm.models.image_model import ImageEncoder, ImageModel, mean_region
from fairseq_s2sdm.models.recurrent_decoder import RecurrentDecoder
from s2sdm.padding import padded_regions


@dataclass
class ShowAndTellConfig(FairseqDataclass):
    decoder_embed_dim: int = field(
        default=512, metadata={"help": "width of the embeddings of words and of the image"}
    )
    decoder_hidden_size: int = field(default=512, metadata={"help": "width of the LSTM's state"})
    dropout: float = field(default=0.5, metadata={"help": "dropout probability"})


class PoolingEncoder(ImageEncoder):
    """Embeds the mean of the regions, which is what a ResNet's own last layer reads."""

    def __init__(self, width: int, cfg: ShowAndTellConfig) -> None:
        super().__init__(None)
        self.projection = nn.Linear(width, cfg.decoder_embed_dim)

    def forward(
        self, src_tokens: Tensor, src_lengths: Tensor | None = None, **unused: Any
    ) -> dict[str, Tensor]:
        """src_tokens: (batch, regions, width)."""
        mean = mean_region(src_tokens, padded_regions(src_tokens))
        return {"image": self.projection(mean.type_as(self.projection.weight)).relu()}


class ShowAndTellDecoder(RecurrentDecoder):
    """One LSTM layer, which reads the image as if it were a word before the first."""

    def __init__(self, dictionary: Dictionary, cfg: ShowAndTellConfig) -> None:
        super().__init__(dictionary)
        self.embed_tokens = nn.Embedding(len(dictionary), cfg.decoder_embed_dim, dictionary.pad())
        self.lstm = nn.LSTM(cfg.decoder_embed_dim, cfg.decoder_hidden_size, batch_first=True)
        self.dropout = nn.Dropout(cfg.dropout)
        self.output_projection = nn.Linear(cfg.decoder_hidden_size, len(dictionary))

    def extract_features(
        self,
        prev_output_tokens: Tensor,
        encoder_out: dict[str, Tensor],
        incremental_state: dict[str, Any] | None = None,
        **unused: Any,
    ) -> tuple[Tensor, dict[str, Any]]:
        """Returns (batch, time, hidden); when decoding incrementally, the last step alone."""
        carried = self.get_incremental_state(incremental_state, "carried")
        if carried is None:
            inputs = [encoder_out["image"].unsqueeze(1), self.embed_tokens(prev_output_tokens)]
            states, (state, cell) = self.lstm(torch.cat(inputs, dim=1))
            states = states[:, 1:]
        else:
            before = carried["state"].unsqueeze(0), carried["cell"].unsqueeze(0)
            states, (state, cell) = self.lstm(self.embed_tokens(prev_output_tokens[:, -1:]), before)

        carried = {"state": state.squeeze(0), "cell": cell.squeeze(0)}
        self.set_incremental_state(incremental_state, "carried", carried)
        return self.dropout(states), {"attn": None}


@register_model("show_and_tell", dataclass=ShowAndTellConfig)
class ShowAndTellModel(ImageModel):
    @classmethod
    def build_model(cls, cfg: ShowAndTellConfig, task: Any) -> "ShowAndTellModel":
        encoder = PoolingEncoder(cls.feature_width(task), cfg)
        return cls(encoder, ShowAndTellDecoder(task.target_dictionary, cfg))


@register_model_architecture("show_and_tell", "show_and_tell_small")
def show_and_tell_small(args: Namespace) -> None:
    for name in ("decoder_embed_dim", "decoder_hidden_size"):
        vars(args).setdefault(name, 256)
