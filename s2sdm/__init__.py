"""Distribution matching for any encoder-decoder in torch. `s2sdm.hf` adapts it to transformers."""

from s2sdm.augmenters.base import (
    Augmenter,
    AugmenterSettings,
    LearntAugmenter,
    PairAugmenter,
    Paraphrases,
    register_augmenter,
)
from s2sdm.batch import Batch
from s2sdm.corpus import Corpus, Direction
from s2sdm.errors import UserError
from s2sdm.matcher import Matcher
from s2sdm.protocols import Model, Progress, Vocabulary
from s2sdm.settings import Settings

__all__ = [
    "Augmenter",
    "AugmenterSettings",
    "Batch",
    "Corpus",
    "Direction",
    "LearntAugmenter",
    "Matcher",
    "Model",
    "PairAugmenter",
    "Paraphrases",
    "Progress",
    "Settings",
    "UserError",
    "Vocabulary",
    "register_augmenter",
]
