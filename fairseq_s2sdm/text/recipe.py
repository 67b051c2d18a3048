"""The default recipe for translation, which `s2sdm train` and `s2sdm compare` give every method.

Flags are written as `fairseq-train` takes them, with no space inside a value. A user's own flags
override them one by one.
"""

import math

from fairseq_s2sdm.text.folder import DataFolder

# The decoder's widths follow the encoder's, so one flag changes both.
MODEL = (
    "--arch transformer --encoder-layers 2 --decoder-layers 2 --encoder-embed-dim 128"
    " --encoder-ffn-embed-dim 512 --encoder-attention-heads 4 --decoder-attention-heads 4"
    " --encoder-normalize-before --decoder-normalize-before --dropout 0.3"
    " --share-decoder-input-output-embed"
)
CAUTIOUS_LR = 0.0005  # for a user's own --arch: our rate would wreck a deep post-norm transformer

BEAM = 5
AVERAGED_CHECKPOINTS = 3  # the last ones, of the ten that a run validates
LENGTH_PENALTIES = (1.0, 0.6, 1.4, 2.0, 3.0)  # validation chooses; the first wins a tie


def model_flags(data: DataFolder, *, gpu: bool) -> str:
    """A user's own --arch, or a checkpoint to fine-tune, replaces all of these."""
    return MODEL + " --share-all-embeddings" * data.joined_dictionary


def training_flags(data: DataFolder, *, gpu: bool) -> str:
    """The learning rate is the peak of a schedule that rises and then falls linearly to zero."""
    return (
        "--label-smoothing 0.1 --optimizer adam --adam-betas (0.9,0.98) --lr 0.005"
        " --clip-norm 1 --max-tokens 1500"
    )


def default_updates(data: DataFolder, updates_per_epoch: int) -> int:
    """A small corpus needs many passes and a large one few: about 90 for 2,000 short pairs."""
    return int(round(max(400 * math.sqrt(updates_per_epoch), 10 * updates_per_epoch), -2))


def warmup_updates(updates: int) -> int:
    return min(4000, max(1, updates // 10))
