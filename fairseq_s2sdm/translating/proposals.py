"""A reverse model proposes several sources for each real target.

Sampling needs no beam, and gives candidates that differ. A model of few pairs has a poor tail,
though, so the first candidate is greedy and the others come from its likeliest tokens.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from fairseq.data import Dictionary
from fairseq.data.data_utils import batch_by_size
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fairseq_s2sdm.plugin.back_translated import CANDIDATES
from fairseq_s2sdm.plugin.sampling import sample_targets
from fairseq_s2sdm.speed.stepping import for_stepping
from fairseq_s2sdm.text.binarized import lengths_of
from fairseq_s2sdm.text.directions import tag_for
from fairseq_s2sdm.text.folder import MONOLINGUAL
from fairseq_s2sdm.translating.checkpoints import Checkpoint
from fairseq_s2sdm.translating.ensemble import TEMPERATURE, TOP_TOKENS
from s2sdm.augmenters.base import draw_tokens
from s2sdm.batch import Batch

BATCH_TOKENS = {"cpu": 8000, "cuda": 40_000}
MOST_LOGITS = 2**24  # at one step, which bounds the rows under a large vocabulary


def propose_sources(reverse: Checkpoint, device: torch.device) -> list[str]:
    """The lines that `read_proposals` reads, for the text in the model's input language."""
    data, model = reverse.data, for_stepping(reverse.model().to(device))
    texts, dictionary = data.source_ids(MONOLINGUAL), data.target_dictionary
    sizes = lengths_of(texts)
    ratio = lengths_of(data.target_ids("train")).sum() / lengths_of(data.source_ids("train")).sum()
    lines, longest = [""] * len(sizes), data.target_pipeline.segmenter.longest
    tag = torch.tensor(list(map(data.source_dictionary.index, reverse.tags.source))).long()
    barred = [dictionary.bos(), dictionary.unk()]
    barred += [dictionary.index(tag_for(language)) for language in reverse.tags.languages]
    torch.manual_seed(1)
    for rows in batch_by_size(
        sizes.argsort(kind="stable"),
        sizes.item,
        max_tokens=BATCH_TOKENS[device.type],
        max_sentences=max(1, MOST_LOGITS // (CANDIDATES * len(dictionary))),
    ):
        expected = np.ceil(ratio * sizes[rows]).clip(2, longest).astype(int).tolist()
        batch = _batch([torch.cat([tag, texts[row]]) for row in rows], expected, reverse, device)
        none_given = torch.zeros_like(batch.start)
        greedy, sampled = (
            sample_targets(model, batch, count, none_given, draw=partial(_draw, barred, top))
            for count, top in ((1, 1), (CANDIDATES - 1, TOP_TOKENS))
        )
        found = zip(rows, greedy.tolist(), sampled.tolist(), expected, strict=True)
        for row, first, others, length in found:
            lines[row] = "\t".join(_usable([*first, *others], length, dictionary))
    return lines


def _batch(
    texts: Sequence[Tensor], lengths: Sequence[int], reverse: Checkpoint, device: torch.device
) -> Batch:
    """Its targets are end marks alone, and only tell the sampler what length to expect."""
    pad, end = reverse.data.target_dictionary.pad(), reverse.data.target_dictionary.eos()
    source, target = (
        pad_sequence(list(rows), batch_first=True, padding_value=pad).to(device)
        for rows in (texts, [torch.full((length,), end) for length in lengths])
    )
    return Batch(source, target, target[:, 0], pad, reverse.task().cfg.left_pad_source)


def _draw(barred: list[int], top: int, log_probs: Tensor) -> Tensor:
    """From (rows, vocabulary) to (rows,)."""
    log_probs[:, barred] = -math.inf
    if top == 1:
        return log_probs.argmax(dim=1)
    best, tokens = log_probs.topk(min(top, log_probs.size(1)), dim=1)
    return tokens.gather(1, draw_tokens(best / TEMPERATURE).unsqueeze(1)).squeeze(1)


def _usable(candidates: Sequence[list[int]], expected: int, dictionary: Dictionary) -> list[str]:
    """One that never ended has looped, and would pad its whole batch."""
    ended = [ids[: ids.index(dictionary.eos())] for ids in candidates if dictionary.eos() in ids]
    kept = list(filter(None, ended)) or [candidates[0][:expected]]
    return [" ".join(dictionary[i] for i in ids if i >= dictionary.nspecial) for ids in kept]
