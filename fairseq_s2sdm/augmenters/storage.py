"""Augmenters in a checkpoint: plain tensors, numbers and strings, which any fairseq can load."""

import dataclasses
import hashlib
from typing import Any

from fairseq.data import Dictionary

from fairseq_s2sdm.augmenters.base import Augmenter, AugmenterSettings
from fairseq_s2sdm.augmenters.features import FeatureAugmenter
from fairseq_s2sdm.augmenters.registry import AUGMENTERS, build_augmenter
from fairseq_s2sdm.errors import UserError

VERSION_KEY, FORMAT_VERSION = "s2sdm_format_version", 2


def holds_augmenters(criterion_state: dict[str, Any] | None) -> bool:
    """Whether a checkpoint's `criterion` entry is ours. One from a later release is refused."""
    version = (criterion_state or {}).get(VERSION_KEY)
    if version is not None and version > FORMAT_VERSION:
        raise UserError(
            f"the checkpoint's augmenters are in format {version}, and this release reads up to "
            f"format {FORMAT_VERSION}. Upgrade fairseq-s2sdm."
        )
    return version is not None


def dictionary_hash(dictionary: Dictionary) -> str:
    return hashlib.sha256("\n".join(dictionary.symbols).encode()).hexdigest()


def identity_of_input(augmenter: Augmenter | FeatureAugmenter) -> str:
    if isinstance(augmenter, FeatureAugmenter):
        return f"features of width {augmenter.width}"
    return dictionary_hash(augmenter.dictionary)


def describe(augmenter: Augmenter | FeatureAugmenter) -> dict[str, Any]:
    return {
        "settings": dataclasses.asdict(augmenter.settings),
        "dictionary": identity_of_input(augmenter),
        "weights": augmenter.state_dict(),
    }


def fits(saved: dict[str, Any], augmenter: Augmenter | FeatureAugmenter) -> bool:
    """Whether the weights can be taken over. The edit rate may differ."""
    settings = AugmenterSettings(**saved["settings"])
    return (
        (settings.kind, settings.width) == (augmenter.settings.kind, augmenter.settings.width)
        and saved["dictionary"] == identity_of_input(augmenter)
        and without_synonyms(saved["weights"]) == without_synonyms(augmenter.state_dict())
    )


def without_synonyms(weights: dict[str, Any]) -> set[str]:
    """Their names. Training finds the synonyms again when it starts, and format 1 has none."""
    return {name for name in weights if not name.startswith("synonyms.")}


def restore_augmenter(
    criterion_state: dict[str, Any] | None, side: str, dictionary: Dictionary
) -> Augmenter:
    """The "source" or "target" augmenter in a checkpoint's `criterion` entry."""
    if criterion_state is None or not holds_augmenters(criterion_state):
        raise UserError("the checkpoint has no augmenters: train with distribution matching")
    saved = criterion_state[side]
    settings = AugmenterSettings(**saved["settings"])
    if settings.kind not in AUGMENTERS:
        raise UserError(f"the checkpoint's {side} augmenter, {settings.kind}, is not registered")
    if saved["dictionary"] != dictionary_hash(dictionary):
        raise UserError(f"the checkpoint was trained with another {side} dictionary")
    augmenter = build_augmenter(dictionary, settings)
    augmenter.load_state_dict(saved["weights"])
    return augmenter
