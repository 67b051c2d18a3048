"""The paper's augmenter: `attention_gru` reads the reference and writes a paraphrase."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from fairseq.data import Dictionary
from torch import Tensor

from fairseq_s2sdm.augmenters.base import (
    NEVER,
    AugmenterSettings,
    LearntAugmenter,
    Paraphrases,
    in_pieces,
    log_prob_of,
    register_augmenter,
)
from fairseq_s2sdm.engine.sampling import draw_tokens
from fairseq_s2sdm.metrics.rewards import edit_distance
from fairseq_s2sdm.models.attention_gru import AttentionGRUConfig, AttentionGRUModel

STEERING_GAIN = 0.25
BONUS_LIMIT = 40.0


@register_augmenter("rnn")
class RNNAugmenter(LearntAugmenter):
    """It can substitute, insert, delete and reorder, and pre-trains by reconstructing its input.

    Left alone, its edit rate depends on how far pre-training has come. So the token that a copy
    would write next gets a bonus, of either sign, which is steered to meet the rate.
    """

    meets_rate_exactly = False
    copy_bonus: Tensor

    def __init__(self, dictionary: Dictionary, settings: AugmenterSettings) -> None:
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
        encoded, cursor = self.start(reference, count)
        written = [torch.full_like(cursor.expected, self.dictionary.eos())]
        log_prob = self.token_counts.new_zeros(len(reference) * count)
        languages = self.languages(reference)[:, 0].repeat_interleave(count)
        carried: dict[str, Any] = {}
        while cursor.expected.ne(self.pad).any():
            features, _ = self.network.decoder.extract_features(
                written[-1].unsqueeze(1), encoded, carried
            )
            free, token = cursor.free, cursor.expected
            logits = self.next_token(features[free, 0], languages[free], token[free])
            token[free] = draw_tokens(logits)
            log_prob[free] += log_prob_of(token[free], logits)
            written.append(token)
            cursor.advance(token)

        tokens = torch.stack(written[1:], dim=1)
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
        """The encoder's output and a cursor, each with `count` rows for a reference."""
        rows = torch.arange(len(reference), device=reference.device).repeat_interleave(count)
        encoded = self.network.encoder.reorder_encoder_out(self.network.encoder(reference), rows)
        editable = self.editable(reference)
        return encoded, Cursor(reference[rows], editable[rows], self.pad, self.max_length)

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
