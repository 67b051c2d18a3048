"""What a comparison is judged by: BLEU for translations, and CIDEr-D for captions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.captioning.scores import caption_scores, cider_of_each
from fairseq_s2sdm.experiments.any_data import Data
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.scoring import (
    References,
    bleu_metric,
    bleu_of,
    chrf_metric,
    corpus_score,
    sentence_statistics,
)

HEADINGS = {
    "bleu": "BLEU",
    "chrf": "chrF",
    "cider": "CIDEr",
    "bleu4": "BLEU-4",
    "rouge_l": "ROUGE-L",
}
REFERENCE_LENGTH = 1  # its column in `statistics`


class TranslationMeasure:
    key, name, items, outputs = "bleu", "BLEU", "sentences", "translations"

    def __init__(self, data: DataFolder) -> None:
        self.bleu, self.chrf = bleu_metric(data), chrf_metric(data)

    def statistics(self, outputs: Sequence[str], references: References) -> np.ndarray:
        """A row for each output, from which `score` gives that of any choice of rows."""
        return sentence_statistics(self.bleu, outputs, references)

    def score(self, statistics: np.ndarray) -> float:
        return bleu_of(self.bleu, statistics)

    def all_scores(self, outputs: Sequence[str], references: References) -> dict[str, float]:
        metrics: dict[str, Any] = {"bleu": self.bleu, "chrf": self.chrf}
        return {key: corpus_score(m, outputs, references).score for key, m in metrics.items()}

    def signatures(self) -> dict[str, str]:
        """Ask after `all_scores`: a signature counts the references of its latest call."""
        return {"bleu": str(self.bleu.get_signature()), "chrf": str(self.chrf.get_signature())}


class CaptionMeasure:
    key, name, items, outputs = "cider", "CIDEr", "images", "captions"

    def statistics(self, outputs: Sequence[str], references: References) -> np.ndarray:
        lengths = [round(np.mean([len(each.split()) for each in own])) for own in references]
        return np.column_stack([cider_of_each(outputs, references), lengths])

    def score(self, statistics: np.ndarray) -> float:
        return float(statistics[:, 0].mean())

    def all_scores(self, outputs: Sequence[str], references: References) -> dict[str, float]:
        return caption_scores(outputs, references)

    def signatures(self) -> dict[str, str]:
        return {}


Measure = TranslationMeasure | CaptionMeasure


def measure_for(data: Data) -> Measure:
    return CaptionMeasure() if isinstance(data, CaptionFolder) else TranslationMeasure(data)
