"""Builds the two sides from the flags."""

import logging
import math
from typing import Any

import torch

from fairseq_s2sdm.augmenters.base import AugmenterSettings, LearntAugmenter
from fairseq_s2sdm.augmenters.parallel import ParallelAugmenter
from fairseq_s2sdm.augmenters.registry import FEATURE_AUGMENTERS, build_augmenter
from fairseq_s2sdm.augmenters.swaps.pivots import learn_synonyms
from fairseq_s2sdm.augmenters.swaps.swapper import PhraseSwapper
from fairseq_s2sdm.engine.distributed import private_randomness
from fairseq_s2sdm.matching.feature_side import FixedFeatures, NoisyFeatures
from fairseq_s2sdm.matching.flags import DistributionMatchingConfig
from fairseq_s2sdm.matching.learning_side import LearningSide
from fairseq_s2sdm.matching.side import Side
from fairseq_s2sdm.matching.step import Matching

logger = logging.getLogger(__name__)

# How far one edit lowers a sentence's fidelity times its length. For BLEU it spoils 1 to 4 n-grams.
FIDELITY_PER_EDIT = {"bleu": 2.5, "edit": 1.0}


def build_matching(cfg: DistributionMatchingConfig, task: Any) -> Matching:
    has_features = task.source_dictionary is None
    return Matching(
        source=build_features(cfg, task) if has_features else build_side("source", cfg, task),
        target=build_side("target", cfg, task),
        label_smoothing=cfg.label_smoothing,
        credit=cfg.dm_source_credit,
        regulariser_weight=cfg.dm_source_regulariser_weight,
        counts_correct=cfg.report_accuracy,
        slices=cfg.dm_grid_slices,
    )


def settings_of(side: str, cfg: DistributionMatchingConfig) -> AugmenterSettings:
    return AugmenterSettings(
        kind=getattr(cfg, f"dm_{side}_augmenter"),
        edit_rate=getattr(cfg, f"dm_{side}_edit_rate"),
        width=cfg.dm_augmenter_width,
        protected_prefix=cfg.ignore_prefix_size if side == "target" else 0,
    )


def build_features(cfg: DistributionMatchingConfig, task: Any) -> FixedFeatures:
    settings = settings_of("source", cfg)
    if settings.kind == "none" or settings.edit_rate == 0:
        return FixedFeatures(cfg.dm_source_samples)
    with private_randomness(torch.device("cpu"), cfg.seed, "source"):
        augmenter = FEATURE_AUGMENTERS[settings.kind](task.features.width, settings)
    weight = cfg.dm_source_regulariser_weight
    return NoisyFeatures(
        augmenter, cfg.dm_source_samples, lr=cfg.dm_augmenter_lr, entropy_weight=weight
    )


def build_side(side: str, cfg: DistributionMatchingConfig, task: Any) -> Side:
    dictionary, settings = getattr(task, f"{side}_dictionary"), settings_of(side, cfg)
    with private_randomness(torch.device("cpu"), cfg.seed, side):  # the same on every rank
        augmenter = build_augmenter(dictionary, settings)
    samples = getattr(cfg, f"dm_{side}_samples")
    if not isinstance(augmenter, LearntAugmenter):
        return Side(augmenter, samples, cfg.dm_fidelity)

    # λ starts at about the price of an edit that holds the rate against the other terms.
    keeps_prior = side == "source" and cfg.dm_source_regulariser == "prior"
    price = -math.log(settings.edit_rate)
    if side == "source":
        spread = 0.0 if keeps_prior else price + math.log(len(dictionary))
        price = cfg.dm_source_regulariser_weight * spread
    return LearningSide(
        augmenter,
        samples,
        cfg.dm_fidelity,
        name=side,
        lr=cfg.dm_augmenter_lr,
        multiplier=price / FIDELITY_PER_EDIT[cfg.dm_fidelity],
        keeps_prior=keeps_prior,
    )


def give_synonyms(matching: Matching, swapper: PhraseSwapper | None, most: int) -> None:
    """To each `parallel` augmenter and its prior, in place of any that they had."""
    for index, name in enumerate(("source", "target")):
        side, found = getattr(matching, name), None
        if not (isinstance(side, LearningSide) and isinstance(side.augmenter, ParallelAugmenter)):
            continue
        if swapper and most:
            found = learn_synonyms(swapper.translated[index], side.augmenter.dictionary, most)
            words = int(found.tokens[:, 0].ne(side.augmenter.pad).sum()) if found else 0
            logger.info(f"found synonyms for {words:,} {name} words")
        for augmenter in (side.augmenter, side.prior):
            if isinstance(augmenter, ParallelAugmenter):
                augmenter.synonyms = found
