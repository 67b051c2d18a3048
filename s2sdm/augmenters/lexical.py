"""The default augmenter: it cuts a subword in two, or gives a word one of its synonyms.

Another cut of the same word is an exact paraphrase, and a synonym is a loose one. Its weights are
a table, so it needs no pre-training, and costs next to nothing beside the model.
"""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from s2sdm.augmenters.base import (
    NEVER,
    Augmenter,
    AugmenterSettings,
    Paraphrases,
    register_augmenter,
)
from s2sdm.augmenters.synonyms import Synonyms, stored_synonyms, synonyms_in
from s2sdm.corpus import Corpus
from s2sdm.protocols import Vocabulary
from s2sdm.vocabulary import CONTINUED, WORD_START, ordinary_tokens

MOST_CUTS = 4  # of one token
PREFERENCE_LIMIT = 3.0  # in log-odds, so that no edit is ruled out
TINY = 1e-12


@dataclass(frozen=True)
class Edited(Paraphrases):
    """Its `log_prob` is that of the edits, and keeps its gradient."""

    prior_log_prob: Tensor  # (batch, samples), of the same edits had nothing been learnt


@register_augmenter("lexical")
class LexicalAugmenter(Augmenter):
    """Learns which tokens to edit and how, while each sentence keeps to the edit rate."""

    gradient = "edits"
    cuts: Tensor  # (vocabulary, cuts, 2), filled up with padding

    def __init__(self, dictionary: Vocabulary, settings: AugmenterSettings) -> None:
        super().__init__(dictionary, settings)
        self.register_buffer("cuts", cuts_of(dictionary), persistent=False)
        self.synonyms: Synonyms | None = None
        # A token's log-odds: of each cut, of giving way to a synonym, and of standing in as one.
        self.preferences = nn.Parameter(torch.zeros(len(dictionary), MOST_CUTS + 2))

    def fit(self, corpus: Corpus, side: str) -> None:
        most = self.settings.synonyms
        self.synonyms = corpus.once(synonyms_in, side, most) if most else None
        super().fit(corpus, side)

    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        self.synonyms = stored_synonyms(state_dict, self.dictionary, self.cuts.device)
        return super().load_state_dict(state_dict, *args, **kwargs)

    def sample(self, reference: Tensor, count: int, share: float = 1.0) -> Edited:
        """`share` scales the edit rate."""
        pieces, prior, preferences = self.options(reference)
        rate = share * self.settings.edit_rate
        learnt = prior * (PREFERENCE_LIMIT * torch.tanh(preferences / PREFERENCE_LIMIT)).exp()
        chances = at_rate(torch.stack([learnt, prior]), rate * prior.sum(dim=(1, 2), keepdim=True))

        # Option 0 is the token itself. As (batch, time, samples).
        bounds = chances[0].detach().cumsum(dim=2)
        uniform = torch.rand(*reference.shape, count, device=reference.device)
        chosen = torch.searchsorted(bounds, uniform * bounds[..., -1:], right=True)
        log_probs = chances.gather(3, chosen.expand(2, -1, -1, -1)).clamp_min(TINY).log().sum(dim=2)
        written = pieces.gather(2, chosen.unsqueeze(3).expand(-1, -1, -1, 2))
        tokens = without_gaps(written.transpose(1, 2).flatten(2), self.pad)
        return Edited(tokens, log_probs[0], chosen.ne(0).sum(dim=1).float(), log_probs[1].detach())

    def options(self, reference: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What may be written for each token, as (batch, time, 1 + edits, 2), and the edits' prior
        and learnt log-odds, as (batch, time, edits). A token's prior sums to one, or to zero."""
        has_room = 2 * reference.ne(self.pad).sum(dim=1) - 1 <= self.max_length
        pieces, own = self.cuts[reference], F.embedding(reference, self.preferences)
        languages = self.languages(reference).unsqueeze(2)
        known = self.token_counts[languages.unsqueeze(3), pieces].gt(0).all(dim=3)
        prior = F.normalize((known & has_room.view(-1, 1, 1)).float(), p=1, dim=2)
        preferences = own[..., :MOST_CUTS]
        if self.synonyms is not None:
            words, log_odds = self.synonyms.of(reference)  # (batch, time, synonyms)
            known = self.token_counts[languages, words] > 0
            prior = torch.cat([prior, log_odds.masked_fill(~known, NEVER).exp()], dim=2)
            pieces = torch.cat([pieces, self.alone(words)], dim=2)
            standing_in = F.embedding(words, self.preferences[:, -1:]).squeeze(3)
            preferences = torch.cat([preferences, own[..., -2:-1] + standing_in], dim=2)
        prior = F.normalize(prior, p=1, dim=2) * self.editable(reference).unsqueeze(2)
        return torch.cat([self.alone(reference.unsqueeze(2)), pieces], dim=2), prior, preferences

    def alone(self, tokens: Tensor) -> Tensor:
        return F.pad(tokens.unsqueeze(-1), (0, 1), value=self.pad)

    def measure(self, reference: Tensor, drawn: Paraphrases, fidelity: str) -> tuple[Tensor, ...]:
        """Fidelity is the share of tokens left alone, since BLEU would count a cut as an error."""
        lengths = reference.ne(self.pad).sum(dim=1, keepdim=True)
        editable = self.editable(reference).sum() * drawn.edits.size(1)
        return 1 - drawn.edits / lengths, lengths, editable


def at_rate(odds: Tensor, wanted: Tensor) -> Tensor:
    """From the edits' odds, (..., batch, time, edits), to the chances of no edit and of each.

    wanted: (batch, 1, 1), the edits in each sentence. It has fewer if one token would need two.
    """
    chances = odds * (wanted / odds.sum(dim=(-2, -1), keepdim=True).clamp_min(TINY))
    total = chances.sum(dim=-1, keepdim=True)
    return torch.cat([(1 - total).clamp_min(0), chances / total.clamp_min(1)], dim=-1)


def without_gaps(tokens: Tensor, pad: int) -> Tensor:
    """Moves the padding of (..., time) to the right, and drops what every row can spare."""
    real = tokens.ne(pad)
    places = real.cumsum(dim=-1) * real  # place 0 takes the padding
    packed = tokens.new_full((*tokens.shape[:-1], int(places.max()) + 1), pad)
    return packed.scatter_(-1, places, tokens)[..., 1:]


def cuts_of(dictionary: Vocabulary) -> Tensor:
    """The pairs of tokens that spell each token, the most even first.

    There are none unless the dictionary has the marks of sentencepiece or subword-nmt: its tokens
    may be whole words, or mere numbers, and then two do not join into one.
    """
    symbols, ordinary = dictionary.symbols, ordinary_tokens(dictionary).tolist()
    cuts = torch.full((len(symbols), MOST_CUTS, 2), dictionary.pad())
    if any(symbol.startswith(WORD_START) for symbol in symbols):
        mark = ""
    elif any(symbol.endswith(CONTINUED) for symbol in symbols):
        mark = CONTINUED
    else:
        return cuts
    index = {symbol: place for place, symbol in enumerate(symbols) if ordinary[place]}
    for symbol, token in index.items():
        length = len(symbol.removesuffix(mark))
        places = sorted(range(1, length), key=lambda place: abs(2 * place - length))
        halves = [(symbol[:place] + mark, symbol[place:]) for place in places]
        found = [(index[a], index[b]) for a, b in halves if a in index and b in index][:MOST_CUTS]
        if found:
            cuts[token, : len(found)] = torch.tensor(found)
    return cuts
