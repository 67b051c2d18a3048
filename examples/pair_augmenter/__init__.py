"""A pair augmenter of your own, in one file. It needs a joined dictionary.

fairseq-train DATA ... --user-dir examples/pair_augmenter \
    --criterion distribution_matching --dm-pair-augmenters renumber
"""

from dataclasses import replace

import torch

from fairseq_s2sdm import Batch, Corpus, PairAugmenter, register_augmenter


@register_augmenter("renumber")
class Renumber(PairAugmenter):
    """Gives each number another value, the same on both sides, so the model learns to copy."""

    def fit(self, corpus: Corpus) -> None:
        symbols = corpus.dictionaries["target"].symbols
        self.tokens = torch.arange(len(symbols), device=corpus.device)
        self.numbers = self.tokens[[symbol.isdigit() for symbol in symbols]]

    def __call__(self, batch: Batch) -> Batch:
        new = self.tokens.clone()
        new[self.numbers] = self.numbers[torch.randperm(len(self.numbers))]
        return replace(batch, source=new[batch.source], target=new[batch.target])
