"""For each word of one token, the words that may stand in for it."""

import torch
from fairseq.data import Dictionary
from torch import Tensor, nn

from fairseq_s2sdm.augmenters.vocabulary import WordStarts, following


class Synonyms(nn.Module):
    tokens: Tensor  # (vocabulary, most synonyms), filled up with padding
    log_odds: Tensor  # the same shape: of the synonym against the word, whatever the context

    def __init__(self, dictionary: Dictionary, tokens: Tensor, log_odds: Tensor) -> None:
        super().__init__()
        self.pad: int = dictionary.pad()
        self.register_buffer("tokens", tokens)
        self.register_buffer("log_odds", log_odds)
        self.word_starts = WordStarts(dictionary)

    def of(self, sentences: Tensor) -> tuple[Tensor, Tensor]:
        """Both tables' rows for (batch, time). A piece of a longer word gets only padding."""
        starts = self.word_starts(sentences)
        whole = (starts & following(starts)).unsqueeze(-1)
        return torch.where(whole, self.tokens[sentences], self.pad), self.log_odds[sentences]
