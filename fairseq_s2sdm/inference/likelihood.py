"""The log-probability of many targets given one source."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fairseq_s2sdm.inference.ensemble import Ensemble

LOGITS_AT_ONCE, TOKENS_AT_ONCE = 2**25, 4000


@torch.no_grad()
def log_probabilities(ensemble: Ensemble, source: str, targets: Sequence[str]) -> list[float]:
    """In nats, end mark included. The texts are subwords, and the source is encoded once."""
    encoded, dictionary = ensemble.encode(source), ensemble.data.target_dictionary
    rows = [ensemble.ids("target", target) for target in targets]
    tokens_at_once = min(LOGITS_AT_ONCE // len(dictionary), TOKENS_AT_ONCE)
    # The encoder's output is copied for each row, so a long source counts too.
    size = max(1, tokens_at_once // max(len(source.split()), *map(len, rows)))
    scores: list[float] = []
    for start in range(0, len(rows), size):
        batch = pad_sequence(rows[start : start + size], True, dictionary.pad())
        scores += _sentence_scores(ensemble, encoded, batch).tolist()
    return scores


def _sentence_scores(ensemble: Ensemble, encoded: Sequence[object], targets: Tensor) -> Tensor:
    """From (rows, time) to (rows,). As in fairseq, members average each token's probability."""
    dictionary = ensemble.data.target_dictionary
    padding = targets.eq(dictionary.pad())
    previous = targets.roll(1, dims=1).masked_fill(padding, dictionary.pad())
    previous[:, 0] = dictionary.eos()
    members = []
    for model, single in zip(ensemble.models, encoded, strict=True):
        # A copy, because fconv and lightconv reorder in place.
        repeated = model.encoder.reorder_encoder_out(copy.copy(single), targets[:, 0] * 0)
        output = model.decoder(previous, encoder_out=repeated)
        log_probs = model.get_normalized_probs(output, log_probs=True, sample=None)
        members.append(log_probs.gather(2, targets.unsqueeze(2)).squeeze(2))
    mixed = torch.stack(members).logsumexp(dim=0) - math.log(len(members))
    return mixed.masked_fill(padding, 0).sum(dim=1)
