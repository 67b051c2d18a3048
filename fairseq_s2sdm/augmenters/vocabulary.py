"""Which tokens are text, as opposed to instructions to the model, and of which language."""

import re

import torch
from fairseq.data import Dictionary
from torch import Tensor

# <mask> and <2de>, __de__, [de_DE], >>de<<, and the filler that pads a dictionary's size.
CONTROL_SYMBOL = re.compile(r"<\S+>|__\S+__|\[[a-z]{2,3}(_[A-Z]\w+)?\]|>>\S+<<|madeupword\d+")


def ordinary_tokens(dictionary: Dictionary) -> Tensor:
    """False for special symbols and language tags, as (vocabulary,)."""
    ordinary = torch.tensor([not CONTROL_SYMBOL.fullmatch(word) for word in dictionary.symbols])
    ordinary[: dictionary.nspecial] = False
    return ordinary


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
