"""The translation model of Chen et al.: a bidirectional GRU encoder and additive attention."""

from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any

from fairseq.data import Dictionary
from fairseq.dataclass import FairseqDataclass
from fairseq.models import FairseqEncoderDecoderModel, register_model, register_model_architecture
from fairseq.models.transformer import Embedding

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.models.gru_decoder import GRUDecoder
from fairseq_s2sdm.models.gru_encoder import GRUEncoder


@dataclass
class AttentionGRUConfig(FairseqDataclass):
    encoder_embed_dim: int = field(default=256, metadata={"help": "width of source embeddings"})
    decoder_embed_dim: int = field(default=256, metadata={"help": "width of target embeddings"})
    encoder_hidden_size: int = field(
        default=512, metadata={"help": "width of the encoder's state in each direction"}
    )
    decoder_hidden_size: int = field(default=512, metadata={"help": "width of the decoder's state"})
    dropout: float = field(default=0.2, metadata={"help": "dropout probability"})
    share_decoder_input_output_embed: bool = field(
        default=False, metadata={"help": "share the decoder's input and output embeddings"}
    )
    share_all_embeddings: bool = field(
        default=False, metadata={"help": "share all embeddings; needs a joined dictionary"}
    )


@register_model("attention_gru", dataclass=AttentionGRUConfig)
class AttentionGRUModel(FairseqEncoderDecoderModel):
    @classmethod
    def build_model(cls, cfg: AttentionGRUConfig, task: Any) -> "AttentionGRUModel":
        return cls.from_dictionaries(cfg, task.source_dictionary, task.target_dictionary)

    @classmethod
    def from_dictionaries(
        cls, cfg: AttentionGRUConfig, source: Dictionary, target: Dictionary
    ) -> "AttentionGRUModel":
        source_embedding = Embedding(len(source), cfg.encoder_embed_dim, source.pad())
        if not cfg.share_all_embeddings:
            target_embedding = Embedding(len(target), cfg.decoder_embed_dim, target.pad())
        elif source == target and cfg.encoder_embed_dim == cfg.decoder_embed_dim:
            target_embedding = source_embedding
        else:
            raise UserError(
                "--share-all-embeddings needs a joined dictionary, "
                "and --encoder-embed-dim equal to --decoder-embed-dim"
            )
        encoder = GRUEncoder(source, source_embedding, cfg.encoder_hidden_size, cfg.dropout)
        decoder = GRUDecoder(
            target,
            target_embedding,
            hidden_size=cfg.decoder_hidden_size,
            context_size=encoder.output_size,
            dropout=cfg.dropout,
            share_embeddings=cfg.share_all_embeddings or cfg.share_decoder_input_output_embed,
        )
        return cls(encoder, decoder)


@register_model_architecture("attention_gru", "attention_gru_small")
def attention_gru_small(args: Namespace) -> None:
    for side in ("encoder", "decoder"):
        vars(args).setdefault(f"{side}_embed_dim", 64)
        vars(args).setdefault(f"{side}_hidden_size", 128)
