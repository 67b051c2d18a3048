"""The default recipe for translation, which `s2sdm train` and `s2sdm compare` give every method.

The less text there is, the more often it is seen, and the harder the model is held back from
learning it by heart. Each field has the name of the flag of `fairseq-train` that it becomes.
"""

import math
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Model:
    """The decoder's widths follow the encoder's. A user's --arch, or --from, replaces all this."""

    arch: str = "transformer"
    encoder_layers: int = 2
    decoder_layers: int = 2
    encoder_embed_dim: int = 128
    encoder_ffn_embed_dim: int = 384
    encoder_attention_heads: int = 4
    decoder_attention_heads: int = 4
    encoder_normalize_before: bool = True
    decoder_normalize_before: bool = True
    share_decoder_input_output_embed: bool = True
    share_all_embeddings: bool = False
    dropout: float = 0.1
    aligned_start: bool = False  # these two are flags of our tasks, which a stock one lacks
    spare_positions: bool = False


@dataclass(frozen=True)
class Training:
    """The defaults are for a model that is not ours, which our rate and decay might wreck."""

    optimizer: str = "adam"
    lr: float = 0.0005  # the peak of a schedule that rises and then falls linearly to zero
    adam_betas: str = "(0.9,0.98)"
    weight_decay: float | None = None
    clip_norm: float = 1
    label_smoothing: float = 0.1
    max_tokens: int = 1500
    max_tokens_valid: int | None = None
    required_batch_size_multiple: int = 1


LARGER_MODEL = Model(
    encoder_layers=4, decoder_layers=3, encoder_embed_dim=256, encoder_ffn_embed_dim=768
)
LARGER_FROM_TOKENS = 2_000_000

# Each setting at two sizes of corpus, in target tokens. Between them it follows the logarithm.
SMALL, LARGE = 100_000, 600_000
DROPOUT, SMOOTHING, WEIGHT_DECAY, RATE = (0.3, 0.15), (0.3, 0.2), (0.4, 0.15), (0.007, 0.005)

LONG_RUN = 20_000  # updates, past which ten epochs will do in place of twenty

# Matching's second source nearly doubles an update's cost. The budget spends that on more updates.
SAMPLING_INTERVAL = 4

BEAM = 5
LENGTH_PENALTIES = (1.0, 0.6, 1.4, 2.0, 3.0)  # validation chooses; the first wins a tie


def model_for(target_tokens: int, *, joined_dictionary: bool) -> Model:
    larger = target_tokens >= LARGER_FROM_TOKENS
    return replace(
        LARGER_MODEL if larger else Model(),
        share_all_embeddings=joined_dictionary,
        dropout=round(_suited(DROPOUT, target_tokens) + 0.1 * larger, 2),
        aligned_start=True,
        spare_positions=True,
    )


def training_for(target_tokens: int) -> Training:
    return Training(
        optimizer="muon",
        lr=round(_suited(RATE, target_tokens), 4),
        weight_decay=round(_suited(WEIGHT_DECAY, target_tokens), 2),
        label_smoothing=round(_suited(SMOOTHING, target_tokens), 2),
        max_tokens_valid=6000,  # a step of search costs much the same for few rows
    )


def default_updates(updates_per_epoch: int) -> int:
    """A small corpus needs many passes and a large one few: about 50 for 5,000 short pairs."""
    least = np.clip(LONG_RUN, 10 * updates_per_epoch, 20 * updates_per_epoch)
    return int(round(max(420 * math.sqrt(updates_per_epoch), float(least)), -2))


def warmup_updates(updates: int) -> int:
    return min(4000, max(1, updates // 10))


def _suited(values: tuple[float, float], target_tokens: int) -> float:
    return float(np.interp(math.log(max(1, target_tokens)), np.log([SMALL, LARGE]), values))
