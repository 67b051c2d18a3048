"""Which tokens of a dictionary are text, as opposed to instructions to the model."""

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
