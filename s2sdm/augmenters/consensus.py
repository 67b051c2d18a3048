"""An image's captions are paraphrases of each other already, and some are more typical."""

import math
from dataclasses import replace

import torch

from s2sdm.augmenters.base import PairAugmenter, register_augmenter
from s2sdm.batch import Batch
from s2sdm.corpus import Corpus
from s2sdm.protocols import Reward


@register_augmenter("consensus")
class Consensus(PairAugmenter):
    """Draws a caption in proportion to exp(--dm-consensus × its reward against all the image's)."""

    reward: Reward | None = None

    def fit(self, corpus: Corpus) -> None:
        self.dictionary = corpus.dictionaries["target"]
        if self.settings.consensus and corpus.reward and len(corpus):
            self.reward = corpus.reward()

    def __call__(self, batch: Batch) -> Batch:
        if self.reward is None:
            return batch
        references = batch.all_references  # (batch, captions, time)
        absent = references[..., 0].eq(batch.pad)
        logits = self.settings.consensus * self.reward(references, references).sum(dim=2)
        chosen = torch.multinomial(logits.masked_fill(absent, -math.inf).softmax(dim=1), 1)
        captions = references.take_along_dim(chosen.unsqueeze(2), dim=1).squeeze(1)
        captions = captions[:, : int(captions.ne(batch.pad).sum(dim=1).max())]
        rare = captions >= len(self.dictionary)
        return replace(batch, target=captions.masked_fill(rare, self.dictionary.unk()))
