"""The translation model of Sutskever et al.: two deep LSTMs joined only by a final state."""

from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any

from fairseq.dataclass import FairseqDataclass
from fairseq.models import FairseqEncoderDecoderModel, register_model, register_model_architecture
from torch import nn

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.models.state_decoder import StateDecoder
from fairseq_s2sdm.models.state_encoder import StateEncoder

INITIAL_RANGE = 0.08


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
