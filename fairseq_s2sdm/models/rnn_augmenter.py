"""The paper's augmenter: `attention_gru` reads the reference and writes a paraphrase."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from fairseq_s2sdm.models.attention_gru import AttentionGRUConfig, AttentionGRUModel
from s2sdm.augmenters.base import (
    MOST_LOGITS,
    NEVER,
    AugmenterSettings,
    LearntAugmenter,
    Paraphrases,
    draw_tokens,
    in_pieces,
    log_prob_of,
    register_augmenter,
)
from s2sdm.protocols import Vocabulary
from s2sdm.similarity import edit_distance

STEERING_GAIN = 0.25
BONUS_LIMIT = 40.0
CACHED_LOGITS = {"cpu": 2**19}  # the size of a piece, where it pays to keep that in the cache


@register_augmenter("rnn")
class RNNAugmenter(LearntAugmenter):
    """It can substitute, insert, delete and reorder, and pre-trains by reconstructing its input.

    Left alone, its edit rate depends on how far pre-training has come. So the token that a copy
    would write next gets a bonus, of either sign, which is steered to meet the rate.
    """

    meets_rate_exactly = False
    copy_bonus: Tensor

    def __init__(self, dictionary: Vocabulary, settings: AugmenterSettings) -> None:
        super().__init__(dictionary, settings)
        shape = AttentionGRUConfig(
            encoder_embed_dim=settings.width,
            decoder_embed_dim=settings.width,
            encoder_hidden_size=2 * settings.width,
            decoder_hidden_size=2 * settings.width,
            dropout=0.0,
            share_all_embeddings=True,
        )
        self.network = AttentionGRUModel.from_dictionaries(shape, dictionary, dictionary)
        # About right for the untrained network, whose guesses are uniform.
        untrained = math.log(len(dictionary) / settings.edit_rate)
        self.register_buffer("copy_bonus", torch.tensor(untrained))

    def steer(self, excess: float) -> None:
        self.copy_bonus.add_(STEERING_GAIN * excess).clamp_(-BONUS_LIMIT, BONUS_LIMIT)

    def pretraining_loss(self, reference: Tensor) -> Tensor:
        def copy(features: Tensor, languages: Tensor, tokens: Tensor) -> Tensor:
            return log_prob_of(tokens, self.token_logits(features, languages))

        editable = self.editable(reference)
        features = self.features(self.network.encoder(reference), reference)
        inputs = (features, self.languages(reference), reference)
        return -in_pieces(copy, len(self.dictionary), *(each[editable] for each in inputs)).sum()

    @torch.no_grad()
    def sample(self, reference: Tensor, count: int) -> Paraphrases:
        return self.sample_to_learn(reference, count)

    def sample_to_learn(self, reference: Tensor, count: int) -> Paraphrases:
        encoded, cursor = self.start(reference, count)
        chooser = Chooser(self)
        written = [torch.full_like(cursor.expected, self.dictionary.eos())]
        languages = self.languages(reference)[:, 0].repeat_interleave(count)
        carried: dict[str, Any] = {}
        choices = []
        while cursor.expected.ne(self.pad).any():
            features, _ = self.network.decoder.extract_features(
                written[-1].unsqueeze(1), encoded, carried
            )
            free, token = cursor.free.nonzero().squeeze(1), cursor.expected
            inputs = features.squeeze(1).index_select(0, free), languages[free], token[free]
            token[free], log_probs = chooser.draw(*inputs)
            choices.append((free, log_probs, token[free], *inputs))
            written.append(token)
            cursor.advance(token)

        tokens = torch.stack(written[1:], dim=1)
        rows, *chosen = map(torch.cat, zip(*choices, strict=True))
        log_probs = WithGradient.apply(chooser, chooser.weight, chooser.bias, *chosen)
        log_prob = log_probs.new_zeros(len(tokens)).index_put((rows,), log_probs, accumulate=True)
        edits = edit_distance(tokens, reference.repeat_interleave(count, dim=0), self.pad)
        return Paraphrases(*(each.unflatten(0, (-1, count)) for each in (tokens, log_prob, edits)))

    def log_prob(self, reference: Tensor, tokens: Tensor) -> Tensor:
        def choose(written: Tensor, *inputs: Tensor) -> Tensor:
            return log_prob_of(written, self.next_token(*inputs))

        encoded, cursor = self.start(reference, tokens.size(1))
        rows = tokens.flatten(0, 1)
        expected, free = torch.empty_like(rows), torch.empty_like(rows, dtype=torch.bool)
        for step, token in enumerate(rows.unbind(1)):
            expected[:, step], free[:, step] = cursor.expected, cursor.free
            cursor.advance(token)
        languages = self.languages(reference)[:, :1].repeat_interleave(tokens.size(1), dim=0)
        inputs = (rows, self.features(encoded, rows), languages.expand_as(rows), expected)
        chosen = in_pieces(choose, len(self.dictionary), *(each[free] for each in inputs))
        return chosen.new_zeros(rows.shape).masked_scatter(free, chosen).view_as(tokens).sum(dim=-1)

    def start(self, reference: Tensor, count: int) -> tuple[dict[str, Tensor], "Cursor"]:
        """The encoder's output, and a cursor with `count` rows for a reference."""
        rows = reference.repeat_interleave(count, dim=0)
        editable = self.editable(reference).repeat_interleave(count, dim=0)
        return self.network.encoder(reference), Cursor(rows, editable, self.pad, self.max_length)

    def features(self, encoded: dict[str, Tensor], tokens: Tensor) -> Tensor:
        previous = F.pad(tokens[:, :-1], (1, 0), value=self.dictionary.eos())
        return self.network.decoder.extract_features(previous, encoded)[0]

    def token_logits(self, features: Tensor, languages: Tensor) -> Tensor:
        projection = self.network.decoder.output_projection
        bias = torch.where(self.counts_in(languages) > 0, projection.bias, NEVER)
        return torch.addmm(bias, features, projection.weight.t())

    def next_token(self, features: Tensor, languages: Tensor, expected: Tensor) -> Tensor:
        """Logits, as (positions, vocabulary)."""
        bonus = self.copy_bonus.expand(len(expected), 1)
        return self.token_logits(features, languages).scatter_add_(1, expected.unsqueeze(1), bonus)


class Chooser:
    """The distribution of `next_token`, made quick for sampling.

    Its columns are the tokens that this side may write: in a joined dictionary, not all.
    """

    def __init__(self, augmenter: RNNAugmenter) -> None:
        allowed, layer = augmenter.token_counts > 0, augmenter.network.decoder.output_projection
        self.tokens = allowed.any(dim=0).nonzero().squeeze(1)
        self.columns = allowed.any(dim=0).cumsum(dim=0) - 1
        self.weight = layer.weight.index_select(0, self.tokens)
        self.bias, self.barred = layer.bias.index_select(0, self.tokens), ~allowed[:, self.tokens]
        self.bonus = augmenter.copy_bonus.clone()

    def chances(self, features: Tensor, languages: Tensor, expected: Tensor) -> Tensor:
        """As (positions, columns)."""
        logits = F.linear(features, self.weight, self.bias)
        if len(self.barred) > 1:  # several languages
            logits.masked_fill_(self.barred[languages], NEVER)
        bonus = self.bonus.expand(len(expected), 1)
        return logits.scatter_add_(1, self.columns[expected, None], bonus).softmax(dim=1)

    @torch.no_grad()
    def draw(self, features: Tensor, languages: Tensor, expected: Tensor) -> tuple[Tensor, Tensor]:
        """A token for each position, and its log-probability."""
        chances, columns = self.chances(features, languages, expected), self.columns[expected]
        # Nearly every token is a copy, so only the rest need a search through the vocabulary.
        of_copy = at(chances, columns)
        of_edit = chances.scatter_(1, columns.unsqueeze(1), 0).sum(dim=1)
        edited = (torch.rand_like(of_edit) < of_edit).nonzero().squeeze(1)
        columns[edited] = draw_tokens(chances[edited].log())
        chosen = of_copy.index_put_((edited,), chances[edited, columns[edited]])
        return self.tokens[columns], chosen.log()


class WithGradient(torch.autograd.Function):
    """Gives the log-probabilities that a `Chooser` drew their gradient. No logits are kept."""

    @staticmethod
    def forward(
        ctx: Any, chooser: Chooser, weight: Tensor, bias: Tensor, known: Tensor, *choices: Tensor
    ) -> Tensor:
        """choices: the tokens, and then the arguments of `draw`."""
        ctx.chooser = chooser
        ctx.save_for_backward(*choices)
        return known.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        chooser, of_features = ctx.chooser, []
        of_weight, of_bias = torch.zeros_like(chooser.weight), torch.zeros_like(chooser.bias)
        size = 1 + CACHED_LOGITS.get(upstream.device.type, MOST_LOGITS) // len(chooser.columns)
        pieces = (each.split(size) for each in (upstream.unsqueeze(1), *ctx.saved_tensors))
        for factors, tokens, features, languages, expected in zip(*pieces, strict=True):
            of_logits = chooser.chances(features, languages, expected).mul_(-factors)
            of_logits.scatter_add_(1, chooser.columns[tokens, None], factors)
            of_features.append(of_logits @ chooser.weight)
            of_weight.addmm_(of_logits.t(), features)
            of_bias += of_logits.sum(dim=0)
        return None, of_weight, of_bias, None, None, torch.cat(of_features), None, None


class Cursor:
    """Knows, for each row, which reference token would come next in a faithful copy.

    It depends on the tokens written so far alone, so probabilities that use it stay exact. It
    never passes a protected token that has not been written, and never lets a row outgrow
    `max_length` or twice its reference.
    """

    def __init__(self, reference: Tensor, editable: Tensor, pad: int, max_length: int) -> None:
        """reference, editable: (rows, time)."""
        self.reference = F.pad(reference, (0, 2), value=pad)
        self.editable = F.pad(editable, (0, 2), value=False)
        self.lengths = reference.ne(pad).sum(dim=1)
        self.room = (2 * self.lengths).clamp_max(max_length)
        self.place = torch.zeros_like(self.lengths)
        self.after_last_match = torch.zeros_like(self.lengths)

    @property
    def expected(self) -> Tensor:
        """As (rows,). It is padding once a row is finished."""
        return at(self.reference, self.place)

    @property
    def free(self) -> Tensor:
        """Whether anything but the expected token may be written, as (rows,)."""
        return at(self.editable, self.place)

    def advance(self, written: Tensor) -> None:
        self.room -= 1
        copied = written.eq(self.expected)
        # The reference picks up where it was left: the tokens in between were insertions.
        resumed = written.eq(at(self.reference, self.after_last_match)) & ~copied
        resumed &= self.lengths - self.after_last_match - 1 <= self.room
        deleted = written.eq(at(self.reference, self.place + 1)) & ~copied & ~resumed
        deleted &= at(self.editable, self.place + 1)

        place = torch.where(resumed, self.after_last_match, self.place) + 1 + deleted
        self.place = torch.minimum(place, self.lengths)
        self.after_last_match = self.place.where(copied | resumed | deleted, self.after_last_match)


def at(rows: Tensor, places: Tensor) -> Tensor:
    return rows.gather(1, places.unsqueeze(1)).squeeze(1)
