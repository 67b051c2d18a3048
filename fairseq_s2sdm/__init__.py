"""Distribution matching for fairseq. Importing the package registers it with fairseq."""

import fairseq_s2sdm.captioning.task
import fairseq_s2sdm.models
import fairseq_s2sdm.plugin.criterion
import fairseq_s2sdm.plugin.task
import fairseq_s2sdm.recipe.muon
import fairseq_s2sdm.rivals  # noqa: F401
from fairseq_s2sdm.translating.captioner import Captioner
from fairseq_s2sdm.translating.paraphraser import Paraphrase, Paraphraser
from fairseq_s2sdm.translating.translator import Translation, Translator
from s2sdm import (
    Augmenter,
    AugmenterSettings,
    Batch,
    Corpus,
    LearntAugmenter,
    PairAugmenter,
    Paraphrases,
    UserError,
    register_augmenter,
)

__all__ = [
    "Augmenter",
    "AugmenterSettings",
    "Batch",
    "Captioner",
    "Corpus",
    "LearntAugmenter",
    "PairAugmenter",
    "Paraphrase",
    "Paraphraser",
    "Paraphrases",
    "Translation",
    "Translator",
    "UserError",
    "register_augmenter",
]
