"""Parallel text with further text in the target language, for which the recipe is sized too."""

import numpy as np

from fairseq_s2sdm.plugin.back_translated import copies_of_real_pairs
from fairseq_s2sdm.text.binarized import lengths_of
from fairseq_s2sdm.text.folder import MONOLINGUAL, DataFolder
from fairseq_s2sdm.training.datasets.text import TextDataset

LONGEST_CANDIDATE = 1.1  # against a real source of the same target, with the tag


class BackTranslatedDataset(TextDataset):
    def __init__(self, folder: DataFolder, metric: str) -> None:
        super().__init__(folder, metric)
        self._lengths = lengths_of(folder.target_ids(MONOLINGUAL))

    def reverse(self) -> TextDataset:
        """What the model that proposes the sources learns from."""
        data = self.folder
        return TextDataset(data.in_direction(data.target_lang, data.source_lang), self.measure.key)

    def target_tokens(self) -> int:
        return super().target_tokens() + int(self._lengths.sum())

    def training_lengths(self) -> tuple[np.ndarray, np.ndarray]:
        """The synthetic sources are not yet written, so their lengths are a guess."""
        source, target = self.pair_lengths()
        copies = copies_of_real_pairs(target.sum(), self._lengths.sum())
        guess = LONGEST_CANDIDATE * source.sum() / target.sum() * self._lengths
        return (
            np.concatenate([*copies * [source], guess.round().astype(np.int64)]),
            np.concatenate([*copies * [target], self._lengths]),
        )
