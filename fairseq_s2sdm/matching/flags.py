"""The flags of `distribution_matching`, their defaults and presets, and the values they refuse.

A setting comes from its own flag, or else from `--dm-preset`, or else from the defaults for the
kind of data. No other flag has a say in it.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any, Optional

from omegaconf import II

from fairseq_s2sdm.augmenters.base import Augmenter, FeatureAugmenter, PairAugmenter, names_of
from fairseq_s2sdm.engine.flags import MOST_SAMPLES, TrainingCriterionConfig, flag, refuse
from fairseq_s2sdm.matching.estimator import CREDITS
from fairseq_s2sdm.matching.stages import LEAST_DROPOUT
from fairseq_s2sdm.metrics.rewards import SIMILARITIES

MOST_SYNONYMS, WIDEST_AUGMENTER = 64, 4096
OWN_PAIR_AUGMENTERS = ("consensus", "swaps")  # each has a flag, which turns it off at 0


@dataclass(frozen=True)
class ByData:
    """A value that differs between the two kinds of data."""

    text: Any
    images: Any

    def __str__(self) -> str:
        return f"{self.text} for text, {self.images} for images"


DEFAULTS = {
    "dm_source_augmenter": ByData("lexical", "gaussian"),
    "dm_target_augmenter": ByData("none", "parallel"),
    "dm_source_samples": 2,
    "dm_target_samples": 1,
    "dm_source_edit_rate": 0.1,
    "dm_target_edit_rate": ByData(0.02, 0.1),
    "dm_swap_rate": ByData(0.3, 0.0),
    "dm_copy_rate": ByData(0.16, 0.0),
    "dm_consensus": ByData(0.0, 6.0),
    "dm_agreement": 0.5,
    "dm_tempering": ByData(0.5, 0.0),
    "dm_synonyms": ByData(6, 0),
    "dm_dropout_cut": ByData(0.2, 0.0),
    "dm_schedule": "joint",
    "dm_augmenter_interval": 1,
    "dm_source_regulariser": "prior",
    "dm_source_credit": "leave_one_out",
}
NO_ADDITIONS = {
    "dm_swap_rate": 0.0,
    "dm_copy_rate": 0.0,
    "dm_consensus": 0.0,
    "dm_agreement": 0.0,
    "dm_tempering": 0.0,
    "dm_synonyms": 0,
    "dm_dropout_cut": 0.0,
}
PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        **NO_ADDITIONS,
        "dm_source_augmenter": ByData("rnn", "gaussian"),
        "dm_target_augmenter": "rnn",
        "dm_source_samples": 2,
        "dm_target_samples": 2,
        "dm_source_edit_rate": 0.05,
        "dm_target_edit_rate": 0.1,
        "dm_schedule": "alternate",
        "dm_augmenter_interval": 4,
        "dm_source_regulariser": "entropy",
        "dm_source_credit": "weights",
    },
    "switchout": {
        **NO_ADDITIONS,
        "dm_source_augmenter": "uniform",
        "dm_target_augmenter": "uniform",
        "dm_source_samples": 1,
        "dm_target_samples": 1,
        "dm_source_edit_rate": 0.1,
        "dm_target_edit_rate": 0.1,
    },
    "off": {
        **NO_ADDITIONS,
        "dm_source_augmenter": "none",
        "dm_target_augmenter": "none",
        "dm_source_samples": 1,
        "dm_target_samples": 1,
    },
}


def preset_flag(name: str, description: str, **allowed: Any) -> Any:
    """It is None unless given, since a preset must yield even to a flag at its default value."""
    return flag(None, f"{description} (default: {DEFAULTS[name]})", **allowed)


@dataclass
class DistributionMatchingConfig(TrainingCriterionConfig):
    dm_preset: Optional[str] = flag(
        None, "paper, switchout or off: whole settings, which single flags then override"
    )
    dm_source_augmenter: Optional[str] = preset_flag(
        "dm_source_augmenter", "lexical, parallel, rnn, uniform, gaussian or none"
    )
    dm_target_augmenter: Optional[str] = preset_flag(
        "dm_target_augmenter", "lexical, parallel, rnn, uniform or none"
    )
    dm_pair_augmenters: Optional[str] = flag(
        None,
        "pair augmenters from your --user-dir, with commas between. They run in that order, after "
        "consensus and swaps unless those are named too",
    )
    dm_source_samples: Optional[int] = preset_flag(
        "dm_source_samples", "N, the sources drawn for each pair", lowest=1, highest=MOST_SAMPLES
    )
    dm_target_samples: Optional[int] = preset_flag(
        "dm_target_samples", "M, the targets drawn for each pair", lowest=1, highest=MOST_SAMPLES
    )
    dm_source_edit_rate: Optional[float] = preset_flag(
        "dm_source_edit_rate",
        "the share of tokens that a source paraphrase changes; for gaussian, the noise's variance "
        "as a share of the features' mean square",
        lowest=0,
        highest=1,
    )
    dm_target_edit_rate: Optional[float] = preset_flag(
        "dm_target_edit_rate",
        "the share of tokens that a target paraphrase changes",
        lowest=0,
        highest=1,
    )
    dm_swap_rate: Optional[float] = preset_flag(
        "dm_swap_rate",
        "phrases that are replaced on both sides at once, for each target word",
        lowest=0,
        highest=1,
    )
    dm_copy_rate: Optional[float] = preset_flag(
        "dm_copy_rate",
        "made-up names and numbers that are put on both sides, for each target word; fewer in a "
        "corpus that copies little",
        lowest=0,
        highest=1,
    )
    dm_strength: Optional[float] = flag(
        None,
        "the share of pairs that get swaps, and of its edit rate that a lexical augmenter uses "
        "(default: it rises with the epochs, and falls with the learning rate)",
        lowest=0,
        highest=1,
    )
    dm_consensus: Optional[float] = preset_flag(
        "dm_consensus",
        "how strongly an image's most typical captions are preferred as its target",
        lowest=0,
    )
    dm_agreement: Optional[float] = preset_flag(
        "dm_agreement",
        "the weight of the divergence between the predictions from a pair's sources",
        lowest=0,
    )
    dm_tempering: Optional[float] = preset_flag(
        "dm_tempering",
        "importance weights come from log-likelihoods divided by this power of the target's "
        "length: 0 is the paper's, and 2 makes them even",
        lowest=0,
        highest=2,
    )
    dm_synonyms: Optional[int] = preset_flag(
        "dm_synonyms",
        "the most synonyms to keep for a word; at 0 a parallel augmenter writes any token",
        lowest=0,
        highest=MOST_SYNONYMS,
    )
    dm_dropout_cut: Optional[float] = preset_flag(
        "dm_dropout_cut",
        "how much of each dropout rate matching replaces by its own noise, down to no less than "
        f"{LEAST_DROPOUT}; 0 leaves the model's dropout alone",
        lowest=0,
        highest=1,
    )
    dm_augmenter_warmup: Optional[int] = flag(
        None,
        "updates in which the augmenters pre-train and the model trains by MLE (default: five "
        "epochs, but from 100 to 4000 updates; none if no augmenter pre-trains)",
        lowest=0,
    )
    dm_schedule: Optional[str] = preset_flag(
        "dm_schedule",
        "joint: the augmenters learn from the model's samples; alternate: from fresh ones, "
        "after the model's step",
        choices=("joint", "alternate"),
    )
    dm_augmenter_interval: Optional[int] = preset_flag(
        "dm_augmenter_interval", "the model's updates for each of the augmenters'", lowest=1
    )
    dm_fidelity: str = flag(
        "bleu", "a paraphrase's similarity to its reference: bleu or edit", choices=SIMILARITIES
    )
    dm_source_regulariser: Optional[str] = preset_flag(
        "dm_source_regulariser",
        "prior: keep the source augmenter near its pre-trained self; entropy: spread it",
        choices=("prior", "entropy"),
    )
    dm_source_regulariser_weight: float = flag(1.0, "the weight of that term", lowest=0)
    dm_source_credit: Optional[str] = preset_flag(
        "dm_source_credit",
        "a source's share of the learning signal: leave_one_out (unbiased) or weights",
        choices=CREDITS,
    )
    dm_augmenter_width: int = flag(
        64,
        "embedding width of a learnt augmenter; states are twice it",
        lowest=1,
        highest=WIDEST_AUGMENTER,
    )
    dm_augmenter_lr: float = flag(
        0.005, "learning rate of the augmenters' own Adam", lowest=0, highest=1
    )
    dm_grid_slices: int = flag(
        1,
        "above 1, hold the model's activations for one slice of a batch at a time, and recompute",
        lowest=1,
    )

    max_tokens: Optional[int] = II("dataset.max_tokens")
    batch_size: Optional[int] = II("dataset.batch_size")
    required_batch_size_multiple: int = II("dataset.required_batch_size_multiple")
    validate_interval: int = II("dataset.validate_interval")
    validate_interval_updates: int = II("dataset.validate_interval_updates")
    lr: Any = II("optimization.lr")
    update_freq: Any = II("optimization.update_freq")
    max_update: int = II("optimization.max_update")
    max_epoch: int = II("optimization.max_epoch")
    patience: int = II("checkpoint.patience")


def settings_in_force(cfg: Any, *, images: bool = False) -> dict[str, Any]:
    """The value of each flag of `DEFAULTS`. `cfg` has the flags as given, and may lack any."""
    preset = getattr(cfg, "dm_preset", None)
    if preset in (False, "False"):  # YAML reads a bare `off` so
        preset = "off"
    if preset is not None and preset not in PRESETS:
        refuse("dm_preset", preset, f"choose from {', '.join(sorted(PRESETS))}")
    given = {name: value for name in DEFAULTS if (value := getattr(cfg, name, None)) is not None}
    return {
        name: (value.images if images else value.text) if isinstance(value, ByData) else value
        for name, value in (DEFAULTS | PRESETS.get(str(preset), {}) | given).items()
    }


def left_to_defaults(cfg: Any) -> set[str]:
    """The settings that neither a flag nor a preset gives."""
    unset = {name for name in DEFAULTS if getattr(cfg, name) is None}
    return unset if cfg.dm_preset is None else set()


def as_flags(cfg: Any, leaving: set[str]) -> str:
    """Every other setting, as it would be given to `fairseq-train`."""
    names = [each.name for each in dataclasses.fields(DistributionMatchingConfig)]
    values = {name: getattr(cfg, name) for name in names if name.startswith("dm_")}
    values |= dict.fromkeys(["dm_preset", *leaving])
    return " ".join(f"--{n.replace('_', '-')} {v}" for n, v in values.items() if v is not None)


def pair_augmenter_names(cfg: Any) -> list[str]:
    """In the order in which they run."""
    given = (cfg.dm_pair_augmenters or "").replace(",", " ").split()
    if not set(given) <= set(known := names_of(PairAugmenter)):
        refuse("dm_pair_augmenters", cfg.dm_pair_augmenters, f"choose from {', '.join(known)}")
    return [*(name for name in OWN_PAIR_AUGMENTERS if name not in given), *given]


def check_suits_data(cfg: Any, *, images: bool) -> None:
    for name in ("dm_source_augmenter", "dm_target_augmenter"):
        kind, allowed = getattr(cfg, name), names_of(Augmenter)
        if images and name == "dm_source_augmenter":
            allowed = [*names_of(FeatureAugmenter), "none"]
        elif kind in names_of(FeatureAugmenter):
            refuse(name, kind, f"it adds noise to features. For text use {', '.join(allowed)}")
        if kind in names_of(PairAugmenter):
            refuse(name, kind, "it edits both sides, so it belongs in --dm-pair-augmenters")
        if kind not in allowed:
            refuse(name, kind, f"choose from {', '.join(allowed)}")
    if images and cfg.dm_swap_rate:
        refuse("dm_swap_rate", cfg.dm_swap_rate, "an image has no phrases to swap")
    if images and cfg.dm_copy_rate:
        refuse("dm_copy_rate", cfg.dm_copy_rate, "an image has no words to copy")
    if images and cfg.dm_synonyms:
        refuse("dm_synonyms", cfg.dm_synonyms, "they are found by aligning two texts")
    if not images and cfg.dm_consensus:
        refuse("dm_consensus", cfg.dm_consensus, "it chooses among an image's captions")
