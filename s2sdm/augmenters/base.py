"""The three kinds of augmenter, and the registry that the settings choose them from.

An `Augmenter` paraphrases the text of one side, a `FeatureAugmenter` adds noise to an image, and a
`PairAugmenter` edits both sides together. Tokens are padded on the right, and all is in fp32.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from s2sdm.batch import Batch
from s2sdm.corpus import Corpus
from s2sdm.protocols import Vocabulary
from s2sdm.settings import OWN_PAIR_AUGMENTERS, Settings, refuse
from s2sdm.similarity import SIMILARITIES
from s2sdm.vocabulary import dictionary_hash, likeliest_language, ordinary_tokens

NEVER = -1e4  # a logit whose probability is exactly zero, and whose product with zero is too
MOST_LOGITS = 2**24  # that an augmenter holds at once

AUGMENTERS: dict[str, Any] = {}
Registered = TypeVar("Registered", bound=type)


def register_augmenter(name: str) -> Callable[[Registered], Registered]:
    """For --dm-source-augmenter and --dm-target-augmenter, or for --dm-pair-augmenters."""

    def register(augmenter: Registered) -> Registered:
        if name in AUGMENTERS:
            raise ValueError(f"an augmenter named {name!r} is already registered")
        AUGMENTERS[name] = augmenter
        return augmenter

    return register


def names_of(kind: type) -> list[str]:
    return sorted(name for name, augmenter in AUGMENTERS.items() if issubclass(augmenter, kind))


class PairAugmenter:
    """Edits a pair's two sides together. The sides' own augmenters then paraphrase the result.

    No checkpoint stores it, so `fit` must find the same at every start and on every rank.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def fit(self, corpus: Corpus) -> None:
        """Called before the first update. What a batch needs belongs on `corpus.device`."""

    def __call__(self, batch: Batch) -> Batch:
        """The batch with another `source` or `target`, drawn with torch's global generator.

        It has the same rows. Their lengths may change, but the loss is divided by the old ones.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class AugmenterSettings:
    kind: str
    edit_rate: float
    width: int = 64
    protected_prefix: int = 0  # tokens at the start of each sentence that are never edited
    synonyms: int = 0  # the most to keep for a word


@dataclass(frozen=True)
class Paraphrases:
    tokens: Tensor  # (batch, samples, time)
    log_prob: Tensor  # (batch, samples), without a gradient; only reported unless it learns
    edits: Tensor  # (batch, samples), the tokens changed


@dataclass(frozen=True)
class SoftLabels:
    """A target's distribution position by position: the reference token or else a substitute."""

    reference: Tensor  # (positions,)
    gate: Tensor  # (positions,), the probability of a substitute
    edited: Tensor  # (positions,), where the sampled target differs from the reference
    log_substitutes: Tensor  # (edits, vocabulary), finite even where the probability is zero

    def part(self, start: int, length: int) -> "SoftLabels":
        span, earlier = slice(start, start + length), int(self.edited[:start].sum())
        edits = slice(earlier, earlier + int(self.edited[span].sum()))
        return SoftLabels(
            self.reference[span], self.gate[span], self.edited[span], self.log_substitutes[edits]
        )


class Augmenter(nn.Module):
    """A distribution over paraphrases of a sentence. A fixed one needs `sample` alone."""

    gradient: ClassVar[str] = "none"  # how it learns in matching: see sides.py
    token_counts: Tensor  # (languages, vocabulary)

    def __init__(self, dictionary: Vocabulary, settings: AugmenterSettings) -> None:
        super().__init__()
        self.dictionary, self.settings = dictionary, settings
        self.pad: int = dictionary.pad()
        self.max_length = 2**30
        # A token that has no count is never edited, and never written in place of another.
        self.register_buffer("token_counts", ordinary_tokens(dictionary).float().unsqueeze(0))

    def sample(self, reference: Tensor, count: int) -> Paraphrases:
        """Draws `count` paraphrases of each row of (batch, time), with torch's global generator."""
        raise NotImplementedError

    def fit(self, corpus: Corpus, side: str) -> None:
        """Called before the first update, with "source" or "target"."""
        if len(corpus):
            self.restrict_to(corpus.token_counts(side))
        self.to(corpus.device).max_length = corpus.max_lengths[side]

    def restrict_to(self, token_counts: Tensor) -> None:
        """Confines edits to the ordinary tokens seen on this side of the training data."""
        counts = torch.atleast_2d(token_counts).cpu() * ordinary_tokens(self.dictionary)
        has_substitutes = counts.count_nonzero(dim=1).unsqueeze(1) > 1
        self.token_counts = (counts * has_substitutes).to(self.token_counts)

    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        # The number of languages is not known until the data or a checkpoint is read.
        self.restrict_to(state_dict["token_counts"])
        return super().load_state_dict(state_dict, *args, **kwargs)

    def languages(self, reference: Tensor) -> Tensor:
        """The sentence's row of `token_counts`, at each position of (batch, time)."""
        return likeliest_language(self.token_counts, reference).unsqueeze(1).expand_as(reference)

    def counts_in(self, languages: Tensor) -> Tensor:
        """Broadcasts to (positions, vocabulary)."""
        return self.token_counts if len(self.token_counts) == 1 else self.token_counts[languages]

    def editable(self, reference: Tensor) -> Tensor:
        """Which positions of (batch, time) may change."""
        editable = self.token_counts[self.languages(reference), reference] > 0
        editable[:, : self.settings.protected_prefix] = False
        return editable

    def measure(self, reference: Tensor, drawn: Paraphrases, fidelity: str) -> tuple[Tensor, ...]:
        """The samples' fidelity, the references' lengths, and the tokens open to an edit."""
        repeated = reference.repeat_interleave(drawn.tokens.size(1), dim=0)
        similarity = SIMILARITIES[fidelity](drawn.tokens.flatten(0, 1), repeated, self.pad)
        lengths = reference.ne(self.pad).sum(dim=1, keepdim=True)
        return similarity.view_as(drawn.edits), lengths, self.editable(repeated).sum()

    def identify_input(self) -> str:
        return dictionary_hash(self.dictionary)


class LearntAugmenter(Augmenter):
    """An augmenter that pre-trains on the references, and then follows the matching objective."""

    gradient = "score_function"
    meets_rate_exactly: ClassVar[bool] = True  # otherwise it is steered through `steer`

    def pretraining_loss(self, reference: Tensor) -> Tensor:
        """Summed over the batch."""
        raise NotImplementedError

    def log_prob(self, reference: Tensor, tokens: Tensor) -> Tensor:
        """That of paraphrases (batch, samples, time), as (batch, samples), with its gradient."""
        raise NotImplementedError

    def sample_to_learn(self, reference: Tensor, count: int) -> Paraphrases:
        """As `sample`. If its result has the gradient of `log_prob`, that call is spared."""
        return self.sample(reference, count)

    def steer(self, excess: float) -> None:
        """Called after an update, with how far the edit rate ran over its target, in log-odds."""

    def soft_labels(self, reference: Tensor, sampled: Tensor, scored: Tensor) -> SoftLabels:
        """For the gradient "soft_labels", at the `scored` positions. All are (batch, time)."""
        raise NotImplementedError


@register_augmenter("none")
class NoAugmenter(Augmenter):
    """The reference itself."""

    def sample(self, reference: Tensor, count: int) -> Paraphrases:
        zeros = self.token_counts.new_zeros(len(reference), count)
        return Paraphrases(reference.unsqueeze(1).repeat(1, count, 1), zeros, zeros)

    def measure(self, reference: Tensor, drawn: Paraphrases, fidelity: str) -> tuple[Tensor, ...]:
        lengths = reference.ne(self.pad).sum(dim=1, keepdim=True)
        return torch.ones_like(drawn.edits), lengths, lengths.sum()


class FeatureAugmenter(nn.Module):
    """A distribution over an image's features, (batch, regions, width). This one adds no noise."""

    gradient: ClassVar[str] = "none"

    def __init__(self, width: int, settings: AugmenterSettings) -> None:
        super().__init__()
        self.width, self.settings = width, settings

    def sample(self, reference: Tensor, count: int) -> Paraphrases:
        """A region of zeros is padding, and must stay so. The result's fields are:

        tokens: the features, as (batch, count, regions, width), with their gradient.
        log_prob: the negative entropy of one number, averaged, with its gradient.
        edits: the squared distance from the reference, as a share of its squared norm.
        """
        zeros = reference.new_zeros(len(reference), count, dtype=torch.float32)
        return Paraphrases(reference.float().unsqueeze(1).expand(-1, count, -1, -1), zeros, zeros)

    def fit(self, corpus: Corpus, side: str) -> None:
        self.to(corpus.device)

    def measure(self, reference: Tensor, drawn: Paraphrases, fidelity: str) -> tuple[Tensor, ...]:
        """An image counts as one token."""
        ones = torch.ones_like(drawn.edits)
        return (1 - drawn.edits).clamp_min(0), ones[:, :1], ones.sum()

    def identify_input(self) -> str:
        return f"features of width {self.width}"


def pair_augmenter_names(settings: Settings) -> list[str]:
    """In the order in which they run."""
    given = (settings.pair_augmenters or "").replace(",", " ").split()
    if not set(given) <= set(known := names_of(PairAugmenter)):
        refuse("dm_pair_augmenters", settings.pair_augmenters, f"choose from {', '.join(known)}")
    return [*(name for name in OWN_PAIR_AUGMENTERS if name not in given), *given]


def check_suits_data(settings: Settings, *, images: bool) -> None:
    for name in ("dm_source_augmenter", "dm_target_augmenter"):
        kind, allowed = getattr(settings, name.removeprefix("dm_")), names_of(Augmenter)
        if images and name == "dm_source_augmenter":
            allowed = [*names_of(FeatureAugmenter), "none"]
        elif kind in names_of(FeatureAugmenter):
            refuse(name, kind, f"it adds noise to features. For text use {', '.join(allowed)}")
        if kind in names_of(PairAugmenter):
            refuse(name, kind, "it edits both sides, so it belongs in --dm-pair-augmenters")
        if kind not in allowed:
            refuse(name, kind, f"choose from {', '.join(allowed)}")
    if images and settings.swap_rate:
        refuse("dm_swap_rate", settings.swap_rate, "an image has no phrases to swap")
    if images and settings.copy_rate:
        refuse("dm_copy_rate", settings.copy_rate, "an image has no words to copy")
    if images and settings.most_mismatched:
        refuse("dm_most_mismatched", settings.most_mismatched, "only two texts can be compared")
    if images and settings.synonyms:
        refuse("dm_synonyms", settings.synonyms, "they are found by aligning two texts")
    if not images and settings.consensus:
        refuse("dm_consensus", settings.consensus, "it chooses among an image's captions")


def build_augmenter(dictionary: Vocabulary, settings: AugmenterSettings) -> Augmenter:
    """At an edit rate of zero, every kind is the reference itself."""
    return AUGMENTERS[settings.kind if settings.edit_rate > 0 else "none"](dictionary, settings)


def build_feature_augmenter(width: int, settings: AugmenterSettings) -> FeatureAugmenter:
    adds_noise = settings.kind != "none" and settings.edit_rate > 0
    return (AUGMENTERS[settings.kind] if adds_noise else FeatureAugmenter)(width, settings)


def draw_tokens(logits: Tensor) -> Tensor:
    """One token from each row of (positions, vocabulary)."""
    # For a single draw torch makes a random number for every token; for two, one for each draw.
    return torch.multinomial(logits.softmax(dim=-1), 2, replacement=True)[:, 0]


def log_prob_of(tokens: Tensor, logits: Tensor) -> Tensor:
    """tokens: (positions,). logits: (positions, vocabulary)."""
    return -nn.functional.cross_entropy(logits, tokens, reduction="none")


def in_pieces(compute: Callable[..., Tensor], vocabulary: int, *inputs: Tensor) -> Tensor:
    """`compute(*inputs)`, where the first dimension of each input and the result is positions.

    Logits over a large vocabulary are made a piece at a time, and again in the backward pass.
    """
    size = max(1, MOST_LOGITS // vocabulary)
    if len(inputs[0]) <= size:
        return compute(*inputs)
    pieces = zip(*(each.split(size) for each in inputs), strict=True)
    return torch.cat([checkpoint(compute, *piece, use_reentrant=False) for piece in pieces])
