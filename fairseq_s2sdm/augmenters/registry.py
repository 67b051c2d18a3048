"""Augmenters by the name that `--dm-source-augmenter` and `--dm-target-augmenter` take."""

from collections.abc import Callable
from typing import TypeVar

from fairseq.data import Dictionary

from fairseq_s2sdm.augmenters.base import Augmenter, AugmenterSettings
from fairseq_s2sdm.augmenters.features import FeatureAugmenter

AUGMENTERS: dict[str, type[Augmenter]] = {}
FEATURE_AUGMENTERS: dict[str, type[FeatureAugmenter]] = {}
AugmenterClass = TypeVar("AugmenterClass", bound=type[Augmenter] | type[FeatureAugmenter])


def register_augmenter(name: str) -> Callable[[AugmenterClass], AugmenterClass]:
    def register(augmenter: AugmenterClass) -> AugmenterClass:
        kind: dict = FEATURE_AUGMENTERS if issubclass(augmenter, FeatureAugmenter) else AUGMENTERS
        if name in AUGMENTERS | FEATURE_AUGMENTERS:
            raise ValueError(f"an augmenter named {name!r} is already registered")
        kind[name] = augmenter
        return augmenter

    return register


def build_augmenter(dictionary: Dictionary, settings: AugmenterSettings) -> Augmenter:
    """At an edit rate of zero, every kind is the reference itself."""
    return AUGMENTERS[settings.kind if settings.edit_rate > 0 else "none"](dictionary, settings)
