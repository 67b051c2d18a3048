"""Replaces phrases of a pair, on both sides at once, by phrases from the training pairs."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fairseq_s2sdm.augmenters.swaps.lexicon import Lexicon
from fairseq_s2sdm.augmenters.swaps.phrases import Phrases, find_phrases
from fairseq_s2sdm.augmenters.swaps.pivots import translated_tokens
from fairseq_s2sdm.augmenters.swaps.words import WordFinder, Words, joined_key

LONGEST_SENTENCE = 256  # tokens; aligning costs the product of the two lengths
CELLS_AT_ONCE = 200_000
FREQUENCY_POWER = 0.5  # below 1, so that rare phrases come up more often than in the data
TokenPair = tuple[Tensor, Tensor]


class PhraseSwapper:
    """It is built on the CPU without chance, so a resumed run, and every rank, has the same."""

    tokens: Tensor  # (tokens,), all the donors' sentences end to end
    slots: Tensor  # (donors,), sorted
    donor_starts: Tensor  # (donors, 2), in `tokens`
    weights_before: Tensor  # (donors + 1,), the running sum of the donors' weights
    translated: tuple[Tensor, Tensor]  # each side's `translated_tokens`

    def __init__(
        self, finders: tuple[WordFinder, WordFinder], pairs: Sequence[TokenPair], pad: int
    ) -> None:
        self.finders, self.pad = finders, pad
        batches = _batches(pairs, pad)
        words = [self.words(*batch) for batch in batches]
        self.lexicon = Lexicon([each[:2] for each in words])

        slots, starts, spellings, translated, offset = [], [], [], [], 0
        for batch, (source, target, direction) in zip(batches, words, strict=True):
            links = self.lexicon.align(source, target)
            found = find_phrases(source, target, links, direction)
            translated.append(
                (
                    translated_tokens(batch[0], source, target, links),
                    translated_tokens(batch[1], target, source, links.mT),
                )
            )
            widths = torch.tensor([side.size(1) for side in batch])
            offsets = torch.tensor([offset, offset + batch[0].numel()])
            starts.append(offsets + found.rows.unsqueeze(1) * widths + found.starts)
            slots.append(found.slots)
            spellings.append(_spellings(batch, found))
            offset += sum(side.numel() for side in batch)
        self.tokens = torch.cat([side.flatten() for batch in batches for side in batch])
        sources, targets = zip(*translated, strict=True)
        self.translated = torch.cat(sources), torch.cat(targets)
        self._keep_donors(*map(torch.cat, (slots, starts, spellings)))

    def to(self, device: torch.device) -> "PhraseSwapper":
        """Not a module's, since fairseq would cast a module's tensors to half precision."""
        for part in (self, self.lexicon, *self.finders):
            tensors = {name: each for name, each in vars(part).items() if torch.is_tensor(each)}
            vars(part).update({name: tensor.to(device) for name, tensor in tensors.items()})
        for finder in self.finders:
            finder.word_starts.to(device)
        return self

    def words(self, source: Tensor, target: Tensor) -> tuple[Words, Words, Tensor]:
        """Each side's, and a key for each pair's two languages."""
        first, second = self.finders
        direction = joined_key(first.languages(source), second.languages(target))
        return first.find(source, direction), second.find(target, direction), direction

    def swap(self, source: Tensor, target: Tensor, rate: float) -> TokenPair:
        """Both are (batch, time), and keep their lengths. It draws from torch's global generator.

        About `rate` phrases are drawn for each target word. Of two that overlap, one is dropped.
        """
        if max(source.size(1), target.size(1)) > LONGEST_SENTENCE:
            return self._swap_short_pairs(source, target, rate)
        if not len(self.slots) or not len(source):
            return source, target
        source_words, target_words, direction = self.words(source, target)
        links = self.lexicon.align(source_words, target_words)
        phrases = find_phrases(source_words, target_words, links, direction)
        low, high = (torch.searchsorted(self.slots, phrases.slots, right=r) for r in (False, True))
        has_rivals = high - low > 1
        phrases, low, high = phrases[has_rivals], low[has_rivals], high[has_rivals]

        chosen = _choose(phrases, rate * target_words.usable.sum(dim=1), target.size(1))
        phrases, low, high = phrases[chosen], low[chosen], high[chosen]
        bounds = self.weights_before[low], self.weights_before[high]
        lots = torch.lerp(*bounds, torch.rand_like(bounds[0]))
        donors = (torch.searchsorted(self.weights_before, lots, right=True) - 1).clamp(
            low, high - 1
        )
        source, target = source.clone(), target.clone()
        for side, tokens in enumerate((source, target)):
            which, places = _places(phrases, side, tokens.size(1)).nonzero(as_tuple=True)
            shift = self.donor_starts[donors, side] - phrases.starts[:, side]
            tokens[phrases.rows[which], places] = self.tokens[shift[which] + places]
        return source, target

    def _swap_short_pairs(self, source: Tensor, target: Tensor, rate: float) -> TokenPair:
        beyond = torch.cat([source[:, LONGEST_SENTENCE:], target[:, LONGEST_SENTENCE:]], dim=1)
        short = beyond.eq(self.pad).all(dim=1), slice(LONGEST_SENTENCE)
        source, target = source.clone(), target.clone()
        source[short], target[short] = self.swap(source[short], target[short], rate)
        return source, target

    def _keep_donors(self, slots: Tensor, starts: Tensor, spellings: Tensor) -> None:
        """One for each spelling in each slot, weighted by how often it was seen there."""
        spellings, order = spellings.sort(stable=True)
        counts = spellings.unique_consecutive(return_counts=True)[1]
        distinct = order[counts.cumsum(dim=0) - counts]
        slots, order = slots[distinct].sort(stable=True)
        weights = counts[order].double() ** FREQUENCY_POWER
        self.slots, self.donor_starts = slots, starts[distinct[order]]
        self.weights_before = F.pad(weights.cumsum(dim=0), (1, 0))


def _batches(pairs: Sequence[TokenPair], pad: int) -> list[TokenPair]:
    """Of like length, so that little is padding."""
    groups: list[list[TokenPair]] = [[]]
    for pair in sorted(pairs, key=lambda pair: max(map(len, pair))):
        if len(groups[-1]) * max(map(len, pair)) ** 2 > CELLS_AT_ONCE:
            groups.append([])
        groups[-1].append(pair)
    return [
        (pad_sequence([s for s, _ in own], True, pad), pad_sequence([t for _, t in own], True, pad))
        for own in groups
    ]


def _places(phrases: Phrases, side: int, width: int) -> Tensor:
    """The tokens that each phrase covers, as (phrases, time)."""
    offsets = torch.arange(width, device=phrases.rows.device) - phrases.starts[:, side, None]
    return (offsets >= 0) & (offsets < phrases.lengths[:, side, None])


def _spellings(batch: TokenPair, phrases: Phrases) -> Tensor:
    """A key for each phrase's slot and tokens."""
    keys = phrases.slots
    for side, tokens in enumerate(batch):
        offsets = torch.arange(tokens.size(1)) - phrases.starts[:, side, None]
        each = joined_key(joined_key(offsets, tokens[phrases.rows]), 0)
        keys = joined_key(keys, (each * _places(phrases, side, tokens.size(1))).sum(dim=1))
    return keys


def _choose(phrases: Phrases, wanted: Tensor, width: int) -> Tensor:
    """A mask of phrases that share no target token, and hence none of the source.

    wanted: (batch,), how many each pair should draw on average.
    """
    available = torch.bincount(phrases.rows, minlength=len(wanted))
    lots = torch.rand(len(phrases.rows), device=wanted.device)
    drawn = (lots < (wanted / available)[phrases.rows]).nonzero().squeeze(1)
    which, places = _places(phrases[drawn], 1, width).nonzero(as_tuple=True)
    # A token goes to the phrase that comes first in a shuffle. One that loses a token drops out.
    ranks = torch.randperm(len(drawn), device=wanted.device)[which]
    cells = phrases.rows[drawn][which] * width + places
    winners = ranks.new_zeros(len(wanted) * width).scatter_reduce_(0, cells, ranks, "amax")
    chosen = torch.zeros_like(lots, dtype=torch.bool).index_fill_(0, drawn, True)
    return chosen.index_fill_(0, drawn[which[winners[cells] > ranks]], False)
