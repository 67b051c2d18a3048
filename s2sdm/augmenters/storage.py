"""Augmenters in a checkpoint: plain tensors, numbers and strings, which load without this package.

Format 2 added the synonyms to the weights. Format 1 is format 2 without them.
"""

import dataclasses
from typing import Any

from s2sdm.augmenters.base import (
    AUGMENTERS,
    Augmenter,
    AugmenterSettings,
    FeatureAugmenter,
    build_augmenter,
)
from s2sdm.errors import UserError, refuse_newer_format
from s2sdm.protocols import Vocabulary
from s2sdm.vocabulary import dictionary_hash

VERSION_KEY, FORMAT_VERSION = "s2sdm_format_version", 2


def holds_augmenters(criterion_state: dict[str, Any] | None) -> bool:
    """Whether a checkpoint's `criterion` entry is ours. One from a later release is refused."""
    version = (criterion_state or {}).get(VERSION_KEY, 0)
    refuse_newer_format("the checkpoint's entry of augmenters", version, FORMAT_VERSION)
    return version > 0


def describe(augmenter: Augmenter | FeatureAugmenter) -> dict[str, Any]:
    settings = dataclasses.asdict(augmenter.settings)
    del settings["synonyms"]  # the weights hold the synonyms themselves
    input_name, weights = augmenter.identify_input(), augmenter.state_dict()
    return {"settings": settings, "dictionary": input_name, "weights": weights}


def fits(saved: dict[str, Any], augmenter: Augmenter | FeatureAugmenter) -> bool:
    """Whether the weights can be taken over. The edit rate may differ."""
    settings = AugmenterSettings(**saved["settings"])
    return (
        settings.kind == augmenter.settings.kind
        and (settings.width == augmenter.settings.width or settings.kind == "lexical")  # a table
        and saved["dictionary"] == augmenter.identify_input()
        and without_synonyms(saved["weights"]) == without_synonyms(augmenter.state_dict())
    )


def without_synonyms(weights: dict[str, Any]) -> set[str]:
    """Their names. Training finds the synonyms again when it starts."""
    return {name for name in weights if not name.startswith("synonyms.")}


def restore_augmenter(
    criterion_state: dict[str, Any] | None, side: str, dictionary: Vocabulary
) -> Augmenter:
    """The "source" or "target" augmenter in a checkpoint's `criterion` entry."""
    if criterion_state is None or not holds_augmenters(criterion_state):
        raise UserError("the checkpoint has no augmenters: train with distribution matching")
    saved = criterion_state[side]
    settings = AugmenterSettings(**saved["settings"])
    if settings.kind not in AUGMENTERS:
        raise UserError(
            f"the checkpoint's {side} augmenter, {settings.kind}, is not registered. In Python, "
            "import the --user-dir that defines it, and then use Paraphraser."
        )
    if saved["dictionary"] != dictionary_hash(dictionary):
        raise UserError(f"the checkpoint was trained with another {side} dictionary")
    augmenter = build_augmenter(dictionary, settings)
    augmenter.load_state_dict(saved["weights"])
    return augmenter
