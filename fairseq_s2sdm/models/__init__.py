"""Our architectures, and the augmenter that is one of them. Importing registers them all."""

from fairseq_s2sdm.models import (
    att2in,
    attention_gru,
    pretrained,
    rnn_augmenter,
    show_and_tell,
    soft_attention,
    sutskever_lstm,
)

__all__ = [
    "att2in",
    "attention_gru",
    "pretrained",
    "rnn_augmenter",
    "show_and_tell",
    "soft_attention",
    "sutskever_lstm",
]
