"""Which tokens are text and not instructions to the model, and of which word and language."""

import hashlib
import re

import regex
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from s2sdm.protocols import Vocabulary

CONTINUED, WORD_START = "@@", "▁"  # the marks of subword-nmt and of sentencepiece
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# <mask> and <2de>, __de__, [de_DE], >>de<<, and the filler that pads a dictionary's size.
CONTROL_SYMBOL = re.compile(r"<\S+>|__\S+__|\[[a-z]{2,3}(_[A-Z]\w+)?\]|>>\S+<<|madeupword\d+")
UNSPACED_SCRIPT = regex.compile(f"[{UNSPACED}]")
IDEOGRAPH = regex.compile(r"\p{Han}")
# In those scripts. A longer run between spaces is a clause, whose words we cannot find.
LONGEST_WORD, LETTERS_IN_AN_IDEOGRAPH = 12, 3
APOSTROPHES = "'’‘`´"
PUNCTUATION = regex.compile(rf"[^\P{{P}}{APOSTROPHES}]+")
# In tokenised text these stand where a word was cut. Subwords may cut them in turn.
JOINERS = (*APOSTROPHES, "&apos;", "@-@", "@.@", "@,@")
JOINER_HEADS = {joiner[:cut] for joiner in JOINERS for cut in range(1, len(joiner))}
JOINER_TAILS = {joiner[cut:] for joiner in JOINERS for cut in range(1, len(joiner))}
NOT_IN_A_WORD = regex.compile(rf"[^\P{{P}}{APOSTROPHES}]|\d")
SPELLING = [
    regex.compile(letters)
    for letters in (r"\d", r"\p{Lu}", r"[^\P{L}\p{Lu}]", r"[^\w\p{Sc}.,:/%-]", r"[\p{Sc}.,:/%]")
]
MOSES_MARK = re.compile(r"&apos|^apos;?$|@-@")


def dictionary_hash(dictionary: Vocabulary) -> str:
    """Of the symbols in their order. Their counts mean nothing to a model."""
    return hashlib.sha256("\n".join(dictionary.symbols).encode()).hexdigest()


def ordinary_tokens(dictionary: Vocabulary) -> Tensor:
    """False for special symbols and language tags, as (vocabulary,)."""
    ordinary = torch.tensor([not CONTROL_SYMBOL.fullmatch(word) for word in dictionary.symbols])
    ordinary[: dictionary.nspecial] = False
    return ordinary


def punctuation_tokens(dictionary: Vocabulary) -> Tensor:
    """Those with any punctuation but an apostrophe, as (vocabulary,)."""
    texts = (symbol.removesuffix(CONTINUED) for symbol in dictionary.symbols)
    return torch.tensor([bool(PUNCTUATION.search(text)) for text in texts])


def lettered_tokens(dictionary: Vocabulary) -> Tensor:
    """False for a token with a digit, or any punctuation but an apostrophe, as (vocabulary,)."""
    texts = (symbol.removesuffix(CONTINUED) for symbol in dictionary.symbols)
    return torch.tensor([not NOT_IN_A_WORD.search(text) for text in texts])


def spelling_traits(dictionary: Vocabulary) -> Tensor:
    """As (vocabulary, 5): whether a token has a digit, a capital, another letter, what belongs in
    no word or number, and what belongs in a number alone."""
    texts = [s.removeprefix(WORD_START).removesuffix(CONTINUED) for s in dictionary.symbols]
    return torch.tensor([[bool(trait.search(text)) for trait in SPELLING] for text in texts])


def unspaced_letters(dictionary: Vocabulary) -> Tensor:
    """How much of a word's length each token takes up in a script without spaces, as (vocabulary,).

    Where such text has been split into single letters, spaces say nothing of its words either, and
    each letter is too long to be one.
    """
    letters = [len(UNSPACED_SCRIPT.findall(symbol)) for symbol in dictionary.symbols]
    entries = zip(dictionary.symbols, letters, dictionary.count, strict=True)
    if not any(count and own + (own and s.endswith(CONTINUED)) > 1 for s, own, count in entries):
        return torch.tensor(letters) * (LONGEST_WORD + 1)
    ideographs = torch.tensor([len(IDEOGRAPH.findall(symbol)) for symbol in dictionary.symbols])
    return torch.tensor(letters) + (LETTERS_IN_AN_IDEOGRAPH - 1) * ideographs


class WordStarts(nn.Module):
    """Tells where the words of a sentence begin, as its writer would count them.

    Subwords are told by the marks of subword-nmt or sentencepiece. What a tokeniser has cut from a
    word is part of it again: `don 't`, `l&apos; été`, `geht ' s`, `well @-@ known`. A quotation
    mark can look the same, and then makes two words count as one, which spoils neither. In a script
    without spaces, a word runs to the next space too, since a subword may be half of one.
    """

    traits: Tensor  # (vocabulary, 7), as `forward` names them

    def __init__(self, dictionary: Vocabulary) -> None:
        super().__init__()
        symbols, ordinary = dictionary.symbols, ordinary_tokens(dictionary).tolist()
        marks_spaces = any(symbol.startswith(WORD_START) for symbol in symbols)
        # A parent's dictionary has many symbols that the text never uses.
        used = (symbol for symbol, count in zip(symbols, dictionary.count, strict=True) if count)
        tokenised = not marks_spaces or any(map(MOSES_MARK.search, used))

        def traits(index: int, symbol: str) -> list[bool]:
            text = symbol.removeprefix(WORD_START).removesuffix(CONTINUED)
            control = not ordinary[index] and index != dictionary.unk()
            return [
                not marks_spaces or symbol.startswith(WORD_START) or control,
                not symbol.endswith(CONTINUED),
                not tokenised and bool(PUNCTUATION.fullmatch(text)),
                tokenised and text.startswith(JOINERS),
                tokenised and text.endswith(JOINERS),
                tokenised and text in JOINER_HEADS,
                tokenised and text in JOINER_TAILS,
            ]

        table = torch.tensor([traits(*entry) for entry in enumerate(symbols)])
        self.register_buffer("traits", table, persistent=False)

    def forward(self, sentences: Tensor) -> Tensor:
        """Which positions of (batch, time) start a word."""
        traits = self.traits[sentences].unbind(2)
        space_before, space_after, punctuation, joins_left, joins_right, head, tail = traits
        spaced = space_before & previous(space_after)
        # Punctuation that more letters follow, as in e-mail, is inside its word.
        starts = spaced | (punctuation & following(spaced | punctuation))
        joins_left = joins_left | (head & ~following(spaced))
        joins_right = joins_right | (tail & ~spaced)
        return F.pad((starts & ~joins_left)[:, 1:] & ~joins_right[:, :-1], (1, 0), value=True)


def previous(mask: Tensor) -> Tensor:
    return F.pad(mask[:, :-1], (1, 0), value=True)


def following(mask: Tensor) -> Tensor:
    return F.pad(mask[:, 1:], (0, 1), value=True)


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
