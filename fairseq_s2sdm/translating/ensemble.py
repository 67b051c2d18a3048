"""One model or several, checked against each other: their search, samples and likelihoods."""

import copy
import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from fairseq import utils
from fairseq.dataclass.configs import GenerationConfig
from fairseq.sequence_generator import EnsembleModel
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fairseq_s2sdm.plugin.sampling import SHRINK_AT
from fairseq_s2sdm.speed.stepping import for_stepping
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.settings import TextOptions
from fairseq_s2sdm.translating.checkpoint_file import weights_files
from fairseq_s2sdm.translating.checkpoints import Checkpoint
from fairseq_s2sdm.translating.practice import PRACTICE_FILE, Practice
from s2sdm.errors import UserError

LOGITS_AT_ONCE, TOKENS_AT_ONCE = 2**25, 4000
# A model of few pairs has a poor tail, so samples come from its likeliest tokens.
TOP_TOKENS, TEMPERATURE = 10, 0.7

Beam = list[tuple[list[int], float]]  # target ids with the end mark, and their log-probability


class Ensemble:
    def __init__(
        self,
        checkpoints: Path | str | Sequence[Path | str],
        data: DataFolder | Path | str | None = None,
        options: TextOptions | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        paths = [checkpoints] if isinstance(checkpoints, Path | str) else list(checkpoints)
        if not paths:
            raise UserError("name at least one checkpoint")
        members = [Checkpoint.open(f, data, options) for path in paths for f in weights_files(path)]
        for member in members[1:]:
            _require_same_input(members[0], member)
        self.data, self.task, self.tags = members[0].data, members[0].task(), members[0].tags
        self.lenpen = fmean(member.lenpen for member in members)
        self.max_len, self._folders = members[0].max_len, [each.path.parent for each in members]
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self.models = [member.model().to(self.device) for member in members]
        for model, member in zip(self.models, members, strict=True):
            # Otherwise fconv assumes batches of whole beams, of the size saved in training.
            member.state["cfg"].generation.no_beamable_mm = True
            model.prepare_for_inference_(member.state["cfg"])
        self._stepping = list(map(for_stepping, self.models))
        positions = [self.task.max_positions(), *(m.max_positions() for m in self.models)]
        source, target = utils.resolve_max_positions(*positions)
        # In subwords, without a tag and the end mark.
        self.longest_source = source - 1 - len(self.tags.source)
        self.longest_target = target - 1 - len(self.tags.target)

    def practice(self) -> Practice:
        """That of the first member that has one."""
        stored = (folder for folder in self._folders if (folder / PRACTICE_FILE).is_file())
        return Practice.find(next(stored, self._folders[0]), self.data)

    def search(self, sources: Sequence[list[str]], beam: int, longest: int) -> list[Beam]:
        """One batch of sources, as subwords. A hypothesis is ended after `longest` subwords."""
        batch, tag = self._batch(sources), self.ids("target", "")[:-1]
        settings = GenerationConfig(beam=beam, max_len_b=longest, unnormalized=True)
        generator = self.task.build_generator(self._stepping, settings)
        prefix = tag.expand(len(sources), -1) if len(tag) else None
        found = self.task.inference_step(generator, self._stepping, batch, prefix)
        return [
            [(each["tokens"][len(tag) :].tolist(), float(each["score"])) for each in found[row]]
            for row in batch["id"].argsort().tolist()  # the collater sorts by length
        ]

    @torch.no_grad()
    def sample(
        self, sources: Sequence[list[str]], count: int, longest: int, seed: int
    ) -> list[Beam]:
        """As `search`. Every source has the same luck, so its samples do not hang on its batch.

        fairseq's own sampler would go on with all of a source's samples until the last has ended.
        """
        batch, tag = self._batch(sources), self.ids("target", "")[:-1].tolist()
        dictionary, models = self.data.target_dictionary, EnsembleModel(self._stepping)
        steps = min(longest, self.longest_target) + len(tag) + 1
        luck = even_luck(steps, count, seed).to(self.device)
        rows = torch.arange(len(sources) * count, device=self.device)  # those still being written
        tokens = rows.new_full((len(rows), 1 + steps), dictionary.eos())
        scores = torch.zeros(len(rows), device=self.device)
        running, barred = torch.ones_like(rows).bool(), [dictionary.pad(), dictionary.bos()]
        caches: list[dict[str, Any]] = [{} for _ in self.models]
        encoded = models.forward_encoder(batch["net_input"])
        encoded = models.reorder_encoder_out(encoded, rows // count)
        for step in range(steps - 1):
            log_probs = models.forward_decoder(tokens[rows, : step + 1], encoded, caches)[0]
            log_probs[:, barred if step > len(tag) else [*barred, dictionary.eos()]] = -math.inf
            token = draw_likely(log_probs, luck[step, rows % count])
            token = token.fill_(tag[step]) if step < len(tag) else token
            tokens[rows, step + 1] = token
            scores[rows] += log_probs.gather(1, token.unsqueeze(1)).squeeze(1) * running
            running &= token.ne(dictionary.eos())
            if not len(left := running.nonzero().squeeze(1)):
                break
            if len(left) <= SHRINK_AT * len(rows):
                models.reorder_incremental_state(caches, left)
                encoded = models.reorder_encoder_out(encoded, left)
                rows, running = rows[left], running[left]
        found = [
            (ids[: ids.index(dictionary.eos()) + 1], score)
            for ids, score in zip(tokens[:, 1 + len(tag) :].tolist(), scores.tolist(), strict=True)
        ]
        return [found[row * count :][:count] for row in batch["id"].argsort().tolist()]

    def token_scores(self, source: list[str], targets: Sequence[list[str]]) -> list[list[float]]:
        """The log-probability of each target's subwords and end mark."""
        scores = _scores(self, " ".join(source), list(map(" ".join, targets)))
        return [own[len(self.tags.target) :].tolist() for own in scores]

    def _batch(self, sources: Sequence[list[str]]) -> dict[str, Any]:
        ids = [self.ids("source", " ".join(source)).cpu() for source in sources]
        dataset = self.task.build_dataset_for_inference(ids, [len(row) for row in ids])
        dataset.left_pad_source = self.task.cfg.left_pad_source
        batch = dataset.collater([dataset[row] for row in range(len(ids))])
        return utils.apply_to_sample(lambda tensor: tensor.to(self.device), batch)

    def ids(self, side: str, subwords: str) -> Tensor:
        """Of a "source" or a "target", with the end mark, and after any tag."""
        dictionary = getattr(self.data, f"{side}_dictionary")
        ids = [
            dictionary.index(subword) for subword in (*getattr(self.tags, side), *subwords.split())
        ]
        return torch.tensor([*ids, dictionary.eos()], device=self.device)

    def encode(self, subwords: str) -> list[Any]:
        """Each model's encoder output for a batch of this one source."""
        ids = self.ids("source", subwords).unsqueeze(0)
        lengths = torch.tensor([ids.size(1)], device=self.device)
        return [model.encoder(ids, src_lengths=lengths) for model in self.models]


def _require_same_input(first: Checkpoint, other: Checkpoint) -> None:
    problem = None
    if (first.data.source_dictionary, first.data.target_dictionary) != (
        other.data.source_dictionary,
        other.data.target_dictionary,
    ):
        problem = "their dictionaries differ"
    elif first.data.target_lang != other.data.target_lang:
        problem = "their target languages differ"
    elif first.tags != other.tags:
        problem = "their language tags differ"
    elif first.task().cfg.left_pad_source != other.task().cfg.left_pad_source:
        problem = "they differ in --left-pad-source"
    if problem:
        raise UserError(f"{first.path} and {other.path} cannot be an ensemble: {problem}")


def even_luck(steps: int, count: int, seed: int) -> Tensor:
    """Uniform numbers, as (steps, count). Each step's are spread evenly, so that a few samples
    stand for many. More steps begin with the same."""
    uniform = torch.from_numpy(np.random.default_rng(seed).random((steps, 2, count))).float()
    return (uniform[:, 0].argsort(dim=1) + uniform[:, 1]) / count


def draw_likely(log_probs: Tensor, luck: Tensor) -> Tensor:
    """From (rows, vocabulary) and (rows,) to (rows,)."""
    best, tokens = log_probs.topk(min(TOP_TOKENS, log_probs.size(1)), dim=1)
    bounds = (best.float() / TEMPERATURE).softmax(dim=1).cumsum(dim=1)
    passed = bounds[:, :-1] < luck.unsqueeze(1) * bounds[:, -1:]
    return tokens.gather(1, passed.sum(dim=1, keepdim=True)).squeeze(1)


def log_probabilities(ensemble: Ensemble, source: str, targets: Sequence[str]) -> list[float]:
    """In nats, end mark included. The texts are subwords, and the source is encoded once."""
    return [float(own.sum()) for own in _scores(ensemble, source, targets)]


@torch.no_grad()
def _scores(ensemble: Ensemble, source: str, targets: Sequence[str]) -> list[Tensor]:
    encoded, dictionary = ensemble.encode(source), ensemble.data.target_dictionary
    rows = [ensemble.ids("target", target) for target in targets]
    tokens_at_once = min(LOGITS_AT_ONCE // len(dictionary), TOKENS_AT_ONCE)
    # The encoder's output is copied for each row, so a long source counts too.
    size = max(1, tokens_at_once // max(len(source.split()), *map(len, rows)))
    scores: list[Tensor] = []
    for start in range(0, len(rows), size):
        batch = pad_sequence(rows[start : start + size], True, dictionary.pad())
        scores += _batch_scores(ensemble, encoded, batch).cpu().unbind()
    return [own[: len(row)] for own, row in zip(scores, rows, strict=True)]


def _batch_scores(ensemble: Ensemble, encoded: Sequence[object], targets: Tensor) -> Tensor:
    """Both are (rows, time). As in fairseq, members average each token's probability."""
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
    return torch.stack(members).logsumexp(dim=0) - math.log(len(members))
