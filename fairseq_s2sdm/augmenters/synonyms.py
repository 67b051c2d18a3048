"""For each word of one token, the words that may stand in for it."""

import torch
import torch.nn.functional as F
from fairseq.data import Dictionary
from torch import Tensor, nn

from fairseq_s2sdm.augmenters.vocabulary import word_edges, word_starts


class Synonyms(nn.Module):
    tokens: Tensor  # (vocabulary, most synonyms), filled up with padding
    log_odds: Tensor  # the same shape: of the synonym against the word, whatever the context
    may_start: Tensor
    may_end: Tensor

    def __init__(self, dictionary: Dictionary, tokens: Tensor, log_odds: Tensor) -> None:
        super().__init__()
        self.pad: int = dictionary.pad()
        self.register_buffer("tokens", tokens)
        self.register_buffer("log_odds", log_odds)
        for name, edges in zip(("may_start", "may_end"), word_edges(dictionary), strict=True):
            self.register_buffer(name, edges, persistent=False)

    def of(self, sentences: Tensor) -> tuple[Tensor, Tensor]:
        """Both tables' rows for (batch, time). A piece of a longer word gets only padding."""
        starts = word_starts(sentences, self.may_start, self.may_end)
        whole = (starts & F.pad(starts[:, 1:], (0, 1), value=True)).unsqueeze(-1)
        return torch.where(whole, self.tokens[sentences], self.pad), self.log_odds[sentences]
