"""The default recipe for translation, which `s2sdm train` and `s2sdm compare` give every method.

The less text there is, the more often it is seen, and the harder the model is held back from
learning it by heart. Flags are written as `fairseq-train` takes them, with no space in a value.
"""

import math

import numpy as np

TRANSFORMER = (
    "--arch transformer --encoder-attention-heads 4 --decoder-attention-heads 4"
    " --encoder-normalize-before --decoder-normalize-before --share-decoder-input-output-embed"
)
# The decoder's widths follow the encoder's, so one flag changes both.
MODEL = (
    f"{TRANSFORMER} --encoder-layers 2 --decoder-layers 2"
    " --encoder-embed-dim 128 --encoder-ffn-embed-dim 384"
)
LARGER_MODEL = (
    f"{TRANSFORMER} --encoder-layers 4 --decoder-layers 3"
    " --encoder-embed-dim 256 --encoder-ffn-embed-dim 768"
)
POSITIONS = "--aligned-start --spare-positions"  # flags of our task, which a stock one lacks
LARGER_FROM_TOKENS = 2_000_000

BATCHES = "--max-tokens 1500 --required-batch-size-multiple 1 --clip-norm 1 --adam-betas (0.9,0.98)"
VALIDATION_BATCHES = "--max-tokens-valid 6000"  # a step of search costs much the same for few rows
# For a model that is not ours, which our optimiser's rate and decay might wreck.
CAUTIOUS_TRAINING = f"{BATCHES} --optimizer adam --lr 0.0005 --label-smoothing 0.1"

# Each setting at two sizes of corpus, in target tokens. Between them it follows the logarithm.
SMALL, LARGE = 100_000, 600_000
DROPOUT, SMOOTHING, WEIGHT_DECAY, RATE = (0.3, 0.15), (0.3, 0.2), (0.4, 0.15), (0.007, 0.005)

LONGER_BY_CHANCE, MOST_JOINED = 1.2, 0.7

LONG_RUN = 20_000  # updates, past which ten epochs will do in place of twenty

BEAM = 5
AVERAGED_CHECKPOINTS = 3  # the last ones, of the ten that a run validates
LENGTH_PENALTIES = (1.0, 0.6, 1.4, 2.0, 3.0)  # validation chooses; the first wins a tie


def model_flags(target_tokens: int, *, joined_dictionary: bool) -> str:
    """A user's own --arch, or a checkpoint to fine-tune, replaces all of these."""
    larger = target_tokens >= LARGER_FROM_TOKENS
    dropout = _suited(DROPOUT, target_tokens) + 0.1 * larger
    shared = " --share-all-embeddings" * joined_dictionary
    return f"{LARGER_MODEL if larger else MODEL} --dropout {dropout:.2f} {POSITIONS}{shared}"


def training_flags(target_tokens: int) -> str:
    """The learning rate is the peak of a schedule that rises and then falls linearly to zero."""
    return (
        f"{BATCHES} --optimizer muon --lr {_suited(RATE, target_tokens):.4f}"
        f" --weight-decay {_suited(WEIGHT_DECAY, target_tokens):.2f}"
        f" --label-smoothing {_suited(SMOOTHING, target_tokens):.2f} {VALIDATION_BATCHES}"
    )


def joining_flags(training_length: float, validation_length: float) -> str:
    """By the sources' mean lengths. Validation text stands for what is to be translated."""
    share = min(validation_length / training_length - LONGER_BY_CHANCE, MOST_JOINED)
    return f"--joined-share {share:.2f}" if share > 0 else ""


def default_updates(updates_per_epoch: int) -> int:
    """A small corpus needs many passes and a large one few: about 35 for 5,000 short pairs."""
    least = np.clip(LONG_RUN, 10 * updates_per_epoch, 20 * updates_per_epoch)
    return int(round(max(300 * math.sqrt(updates_per_epoch), float(least)), -2))


def warmup_updates(updates: int) -> int:
    return min(4000, max(1, updates // 10))


def _suited(values: tuple[float, float], target_tokens: int) -> float:
    return float(np.interp(math.log(max(1, target_tokens)), np.log([SMALL, LARGE]), values))
