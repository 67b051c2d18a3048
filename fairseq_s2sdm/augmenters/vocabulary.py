"""Which tokens are text and not instructions to the model, and of which word and language."""

import re

import regex
import torch
import torch.nn.functional as F
from fairseq.data import Dictionary
from torch import Tensor

from fairseq_s2sdm.text.subwords import CONTINUED, WORD_START

# <mask> and <2de>, __de__, [de_DE], >>de<<, and the filler that pads a dictionary's size.
CONTROL_SYMBOL = re.compile(r"<\S+>|__\S+__|\[[a-z]{2,3}(_[A-Z]\w+)?\]|>>\S+<<|madeupword\d+")
# sentencepiece marks spaces alone, but these pieces start a word without one.
WORD_WITHOUT_SPACE = regex.compile(
    r"[\p{P}\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
)


def ordinary_tokens(dictionary: Dictionary) -> Tensor:
    """False for special symbols and language tags, as (vocabulary,)."""
    ordinary = torch.tensor([not CONTROL_SYMBOL.fullmatch(word) for word in dictionary.symbols])
    ordinary[: dictionary.nspecial] = False
    return ordinary


def word_edges(dictionary: Dictionary) -> tuple[Tensor, Tensor]:
    """Which tokens may start a word, and which may end one, as (vocabulary,)."""
    symbols = dictionary.symbols
    may_start = torch.ones(len(symbols), dtype=torch.bool)
    if any(symbol.startswith(WORD_START) for symbol in symbols):
        starts = (s.startswith(WORD_START) or WORD_WITHOUT_SPACE.match(s) for s in symbols)
        may_start = torch.tensor(list(map(bool, starts))) | ~ordinary_tokens(dictionary)
        may_start[dictionary.unk()] = False
    return may_start, torch.tensor([not symbol.endswith(CONTINUED) for symbol in symbols])


def word_starts(sentences: Tensor, may_start: Tensor, may_end: Tensor) -> Tensor:
    """Which positions of (batch, time) start a word, by the two results of `word_edges`."""
    return F.pad(may_end[sentences[:, :-1]] & may_start[sentences[:, 1:]], (1, 0), value=True)


def likeliest_language(token_counts: Tensor, sentences: Tensor) -> Tensor:
    """For each row of (batch, time), the row of (languages, vocabulary) that fits it best.

    A batch does not say: its tags may be missing, or name the other side's language. A language
    that lacks one of the tokens loses to any that has them all.
    """
    if len(token_counts) == 1:
        return sentences.new_zeros(len(sentences))
    shares = token_counts[:, sentences] / token_counts.sum(dim=1).clamp_min(1).view(-1, 1, 1)
    log_shares = shares.double().log().clamp_min(-1e4)  # (languages, batch, time)
    return log_shares.sum(dim=-1).argmax(dim=0)
