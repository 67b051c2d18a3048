"""The method's settings, their presets, and the values that they refuse.

A setting is what was given, or else its preset's, or else the default for the kind of data. No
other setting has a say in it. Under fairseq each is a flag, `--dm-` and its name, which is how
messages name it.
"""

import dataclasses
import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NoReturn

from s2sdm.errors import UserError

PREFIX = "dm_"
MOST_SAMPLES, MOST_SYNONYMS, WIDEST_AUGMENTER = 64, 64, 4096
LEAST_DROPOUT = 0.05  # agreement needs two passes that differ
LEAST_SMOOTHING = 0.1
OWN_PAIR_AUGMENTERS = ("consensus", "trust", "swaps")  # each has a setting that turns it off at 0


def flag(
    default: Any,
    description: str,
    *,
    lowest: float | None = None,
    highest: float = math.inf,
    choices: Collection[str] = (),
) -> Any:
    allowed = {"range": None if lowest is None else (lowest, highest), "allowed": choices}
    return field(default=default, metadata={"help": description, **allowed})


@dataclass(frozen=True)
class Settings:
    """The defaults are those for text."""

    source_augmenter: str = flag("lexical", "lexical, parallel, rnn, uniform, gaussian or none")
    target_augmenter: str = flag("none", "lexical, parallel, rnn, uniform or none")
    pair_augmenters: str | None = flag(
        None,
        "pair augmenters from your --user-dir, with commas between. They run in that order, after "
        "consensus, trust and swaps unless those are named too",
    )
    source_samples: int = flag(
        2, "N, the sources drawn for each pair", lowest=1, highest=MOST_SAMPLES
    )
    sampling_interval: int = flag(
        1,
        "one update in this many draws the N sources, and makes up for the others in its "
        "agreement; they draw one",
        lowest=1,
    )
    target_samples: int = flag(
        1, "M, the targets drawn for each pair", lowest=1, highest=MOST_SAMPLES
    )
    source_edit_rate: float = flag(
        0.1,
        "the share of tokens that a source paraphrase changes; for gaussian, the noise's variance "
        "as a share of the features' mean square",
        lowest=0,
        highest=1,
    )
    target_edit_rate: float = flag(
        0.02,
        "the share of tokens that a target paraphrase changes",
        lowest=0,
        highest=1,
    )
    swap_rate: float = flag(
        0.3,
        "phrases that are replaced on both sides at once, for each target word",
        lowest=0,
        highest=1,
    )
    copy_rate: float = flag(
        0.16,
        "made-up names and numbers that are put on both sides, for each target word; fewer in a "
        "corpus that copies little",
        lowest=0,
        highest=1,
    )
    most_mismatched: float = flag(
        0.5,
        "pairs that seem to be no translations get another pair's source or none, unless more "
        "than this share do",
        lowest=0,
        highest=1,
    )
    strength: float | None = flag(
        None,
        "the share of pairs that get swaps, and of its edit rate that a lexical augmenter uses "
        "(default: it rises with the epochs, and falls with the learning rate)",
        lowest=0,
        highest=1,
    )
    consensus: float = flag(
        0.0,
        "how strongly an image's most typical captions are preferred as its target",
        lowest=0,
    )
    agreement: float = flag(
        0.5,
        "the weight of the divergence between the predictions from a pair's sources",
        lowest=0,
    )
    tempering: float = flag(
        0.5,
        "importance weights come from log-likelihoods divided by this power of the target's "
        "length: 0 is the paper's, and 2 makes them even",
        lowest=0,
        highest=2,
    )
    synonyms: int = flag(
        6,
        "the most synonyms to keep for a word; at 0 a parallel augmenter writes any token",
        lowest=0,
        highest=MOST_SYNONYMS,
    )
    dropout_cut: float = flag(
        0.2,
        "how much of each dropout rate, and of the label smoothing, matching replaces by its own "
        f"noise, down to no less than {LEAST_DROPOUT} and {LEAST_SMOOTHING}; 0 leaves both alone",
        lowest=0,
        highest=1,
    )
    augmenter_warmup: int | None = flag(
        None,
        "updates in which the augmenters pre-train and the model trains by MLE (default: five "
        "epochs, but from 100 to 4000 updates; none if no augmenter pre-trains)",
        lowest=0,
    )
    schedule: str = flag(
        "joint",
        "joint: the augmenters learn from the model's samples; alternate: from fresh ones, "
        "after the model's step",
        choices=("joint", "alternate"),
    )
    augmenter_interval: int = flag(
        1,
        "the model's updates for each of the augmenters'; the source's also waits for one that "
        "draws N sources",
        lowest=1,
    )
    fidelity: str = flag(
        "bleu", "a paraphrase's similarity to its reference: bleu or edit", choices=("bleu", "edit")
    )
    source_regulariser: str = flag(
        "prior",
        "prior: keep the source augmenter near its pre-trained self; entropy: spread it",
        choices=("prior", "entropy"),
    )
    source_regulariser_weight: float = flag(1.0, "the weight of that term", lowest=0)
    source_credit: str = flag(
        "leave_one_out",
        "a source's share of the learning signal: leave_one_out (unbiased) or weights",
        choices=("leave_one_out", "weights"),
    )
    augmenter_width: int = flag(
        64,
        "embedding width of a learnt augmenter; states are twice it",
        lowest=1,
        highest=WIDEST_AUGMENTER,
    )
    augmenter_lr: float = flag(
        0.005, "learning rate of the augmenters' own Adam", lowest=0, highest=1
    )
    grid_slices: int = flag(
        1,
        "above 1, hold the model's activations for one slice of a batch at a time, and recompute",
        lowest=1,
    )

    # An adapter takes these from its host's own options.
    seed: int = 1
    label_smoothing: float = 0.0  # as fairseq counts it: the share that the other tokens get
    report_accuracy: bool = False
    source_prefix: int = 0  # tokens at the start of each source that are never edited
    target_prefix: int = 0

    def __post_init__(self) -> None:
        check_values(self, Settings, PREFIX)

    @property
    def lowered_smoothing(self) -> float:
        """The label smoothing of matching's own loss."""
        return self.cut(self.label_smoothing, LEAST_SMOOTHING)

    def cut(self, rate: float, least: float) -> float:
        return (
            min(rate, max(round(rate - self.dropout_cut, 6), least)) if self.dropout_cut else rate
        )

    @classmethod
    def of(cls, preset: str | None = None, *, images: bool = False, **given: Any) -> "Settings":
        return cls(**preset_values(preset, images=images) | given)


FOR_IMAGES = {
    "source_augmenter": "gaussian",
    "target_augmenter": "parallel",
    "target_edit_rate": 0.1,
    "swap_rate": 0.0,
    "copy_rate": 0.0,
    "most_mismatched": 0.0,
    "consensus": 6.0,
    "tempering": 0.0,
    "synonyms": 0,
    "dropout_cut": 0.0,
}
NO_ADDITIONS = {
    "swap_rate": 0.0,
    "copy_rate": 0.0,
    "most_mismatched": 0.0,
    "consensus": 0.0,
    "agreement": 0.0,
    "tempering": 0.0,
    "synonyms": 0,
    "dropout_cut": 0.0,
}
PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        **NO_ADDITIONS,
        "source_augmenter": "rnn",
        "target_augmenter": "rnn",
        "source_samples": 2,
        "target_samples": 2,
        "source_edit_rate": 0.05,
        "target_edit_rate": 0.1,
        "schedule": "alternate",
        "augmenter_interval": 4,
        "source_regulariser": "entropy",
        "source_credit": "weights",
    },
    "switchout": {
        **NO_ADDITIONS,
        "source_augmenter": "uniform",
        "target_augmenter": "uniform",
        "source_samples": 1,
        "target_samples": 1,
        "source_edit_rate": 0.1,
        "target_edit_rate": 0.1,
    },
    "off": {
        **NO_ADDITIONS,
        "source_augmenter": "none",
        "target_augmenter": "none",
        "source_samples": 1,
        "target_samples": 1,
    },
}


def preset_values(preset: str | None, *, images: bool) -> dict[str, Any]:
    """What a preset and the kind of data put in the place of the defaults."""
    if preset is not None and preset not in PRESETS:
        refuse("dm_preset", preset, f"choose from {', '.join(sorted(PRESETS))}")
    values = (FOR_IMAGES if images else {}) | PRESETS.get(str(preset), {})
    if images and preset == "paper":
        values["source_augmenter"] = "gaussian"
    return values


def check_values(cfg: Any, config_class: Any, prefix: str = "") -> None:
    """Against what `flag` was told."""
    for each in dataclasses.fields(config_class):
        span, choices = each.metadata.get("range"), each.metadata.get("allowed")
        if not (span or choices) or (value := getattr(cfg, each.name)) is None:
            continue
        if choices and value not in choices:
            refuse(prefix + each.name, value, f"choose from {', '.join(sorted(choices))}")
        if span and not (span[0] <= value <= span[1] and math.isfinite(value)):
            limits = "{} or more" if span[1] == math.inf else "from {} to {}"
            refuse(prefix + each.name, value, f"it must be {limits.format(*span)}")


def refuse(name: str, value: Any, reason: str) -> NoReturn:
    raise UserError(f"{as_flag(name)} {value} cannot work: {reason}")


def as_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
