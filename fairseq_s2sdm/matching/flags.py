"""The flags of `distribution_matching`, and the check that their values can work."""

import math
from dataclasses import dataclass, field
from typing import Any, Optional

from omegaconf import II

from fairseq_s2sdm.augmenters.registry import AUGMENTERS, FEATURE_AUGMENTERS
from fairseq_s2sdm.engine.base import TrainingCriterionConfig
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.matching.estimator import CREDITS
from fairseq_s2sdm.metrics.rewards import SIMILARITIES

MOST_SAMPLES, MOST_SYNONYMS, WIDEST_AUGMENTER = 64, 64, 4096
# For the source and target augmenters below, and then for any others.
TUNED_PAIRS = (("parallel", "parallel"), ("gaussian", "parallel"))
DEPENDENT_DEFAULTS = {
    "dm_source_edit_rate": (0.02, 0.1, 0.05),  # beside swaps, larger edit rates underfit
    "dm_target_edit_rate": (0.02, 0.1, 0.1),
    "dm_synonyms": (6, 0, 0),
    "dm_swap_rate": (0.3, 0.0, 0.0),
    "dm_consensus": (0.0, 6.0, 0.0),
    "dm_agreement": (0.5, 0.5, 0.0),
}


def flag(default: Any, description: str) -> Any:
    return field(default=default, metadata={"help": description})


def dependent_flag(name: str, description: str) -> Any:
    default = (
        "default: {:g} if both augmenters are parallel, {:g} with gaussian and parallel, else {:g}"
    )
    return flag(None, f"{description} ({default.format(*DEPENDENT_DEFAULTS[name])})")


@dataclass
class DistributionMatchingConfig(TrainingCriterionConfig):
    dm_source_augmenter: Optional[str] = flag(
        None, "parallel (the default for text), rnn, uniform, gaussian (for images) or none"
    )
    dm_target_augmenter: str = flag("parallel", "parallel, rnn, uniform or none")
    dm_source_samples: int = flag(2, "N, the source paraphrases drawn for each pair")
    dm_target_samples: Optional[int] = flag(
        None, "M, the target paraphrases drawn for each pair (default: 1, or 2 for rnn)"
    )
    dm_source_edit_rate: Optional[float] = dependent_flag(
        "dm_source_edit_rate",
        "the share of tokens that a source paraphrase changes; for gaussian, the noise's variance "
        "as a share of the features' mean square",
    )
    dm_target_edit_rate: Optional[float] = dependent_flag(
        "dm_target_edit_rate", "the share of tokens that a target paraphrase changes"
    )
    dm_swap_rate: Optional[float] = dependent_flag(
        "dm_swap_rate", "phrases that are replaced on both sides at once, for each target word"
    )
    dm_consensus: Optional[float] = dependent_flag(
        "dm_consensus", "how strongly an image's most typical captions are preferred as its target"
    )
    dm_agreement: Optional[float] = dependent_flag(
        "dm_agreement", "the weight of the divergence between the predictions from a pair's sources"
    )
    dm_synonyms: Optional[int] = dependent_flag(
        "dm_synonyms",
        "the most synonyms that a parallel augmenter keeps for a word; at 0 it writes any token",
    )
    dm_augmenter_warmup: Optional[int] = flag(
        None,
        "updates in which the augmenters pre-train and the model trains by MLE (default: five "
        "epochs, but from 100 to 4000 updates; none if no augmenter learns)",
    )
    dm_schedule: str = flag(
        "joint",
        "joint: the augmenters learn from the model's samples; alternate: from fresh ones, "
        "after the model's step",
    )
    dm_fidelity: str = flag("bleu", "a paraphrase's similarity to its reference: bleu or edit")
    dm_source_regulariser: str = flag(
        "prior", "prior: keep the source augmenter near its pre-trained self; entropy: spread it"
    )
    dm_source_regulariser_weight: float = flag(1.0, "the weight of that term")
    dm_source_credit: str = flag(
        "leave_one_out", "how a source is credited: leave_one_out (unbiased) or weights"
    )
    dm_augmenter_width: int = flag(64, "embedding width of a learnt augmenter; states are twice it")
    dm_augmenter_lr: float = flag(0.005, "learning rate of the augmenters' own Adam")
    dm_grid_slices: int = flag(
        1, "above 1, hold the model's activations for one slice of a batch at a time, and recompute"
    )

    train_subset: str = II("dataset.train_subset")
    max_tokens: Optional[int] = II("dataset.max_tokens")
    batch_size: Optional[int] = II("dataset.batch_size")
    required_batch_size_multiple: int = II("dataset.required_batch_size_multiple")
    validate_interval: int = II("dataset.validate_interval")
    validate_interval_updates: int = II("dataset.validate_interval_updates")
    update_freq: Any = II("optimization.update_freq")
    max_update: int = II("optimization.max_update")
    max_epoch: int = II("optimization.max_epoch")
    patience: int = II("checkpoint.patience")

    # New fields go last, since a program may pass the others by position.
    dm_swap_fade: Optional[float] = flag(
        None,
        "the share of the swap rate that is gone by --max-update or --max-epoch (default: from 0 "
        "for a corpus of 100,000 target tokens or fewer, to 1 for 250,000 or more)",
    )


def setting(cfg: Any, name: str) -> float:
    """The value of a flag of `DEPENDENT_DEFAULTS`. An edit rate of 0 turns its augmenter off."""
    if (given := getattr(cfg, name)) is not None:
        return given
    kinds = (cfg.dm_source_augmenter or "parallel", cfg.dm_target_augmenter)
    tuned = kinds in TUNED_PAIRS and 0 not in (cfg.dm_source_edit_rate, cfg.dm_target_edit_rate)
    return DEPENDENT_DEFAULTS[name][TUNED_PAIRS.index(kinds) if tuned else -1]


def check_config(cfg: DistributionMatchingConfig, has_features: bool) -> None:
    def refuse(name: str, expected: str) -> None:
        raise UserError(f"--{name.replace('_', '-')} {getattr(cfg, name)} cannot work: {expected}")

    choices: dict[str, Any] = {
        "dm_source_augmenter": [*FEATURE_AUGMENTERS, "none"] if has_features else AUGMENTERS,
        "dm_target_augmenter": AUGMENTERS,
        "dm_schedule": ("joint", "alternate"),
        "dm_fidelity": SIMILARITIES,
        "dm_source_regulariser": ("prior", "entropy"),
        "dm_source_credit": CREDITS,
    }
    for name, allowed in choices.items():
        if allowed is AUGMENTERS and getattr(cfg, name) in FEATURE_AUGMENTERS:
            refuse(name, f"it adds noise to features. For text use {', '.join(sorted(allowed))}")
        if getattr(cfg, name) not in allowed:
            refuse(name, f"choose from {', '.join(sorted(allowed))}")
    if has_features and cfg.dm_swap_rate:
        refuse("dm_swap_rate", "an image has no phrases to swap")
    if has_features and cfg.dm_synonyms:
        refuse("dm_synonyms", "they are found by aligning two texts")
    if not has_features and cfg.dm_consensus:
        refuse("dm_consensus", "it chooses among an image's captions")

    ranges = {
        "dm_source_samples": (1, MOST_SAMPLES),
        "dm_target_samples": (1, MOST_SAMPLES),
        "dm_source_edit_rate": (0, 1),
        "dm_target_edit_rate": (0, 1),
        "dm_synonyms": (0, MOST_SYNONYMS),
        "dm_swap_rate": (0, 1),
        "dm_swap_fade": (0, 1),
        "dm_consensus": (0, math.inf),
        "dm_agreement": (0, math.inf),
        "dm_augmenter_warmup": (0, math.inf),
        "dm_source_regulariser_weight": (0, math.inf),
        "dm_augmenter_width": (1, WIDEST_AUGMENTER),
        "dm_augmenter_lr": (0, 1),
        "dm_grid_slices": (1, math.inf),
    }
    for name, (lowest, highest) in ranges.items():
        value = getattr(cfg, name)
        if value is not None and not (lowest <= value <= highest and math.isfinite(value)):
            span = f"{lowest} or more" if highest == math.inf else f"from {lowest} to {highest}"
            refuse(name, f"it must be {span}")
