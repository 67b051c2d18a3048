"""One checkpoint or several, checked against each other and ready to run."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from fairseq import utils
from torch import Tensor

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.inference.checkpoints import Checkpoint
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.options import TextOptions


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
        members = [Checkpoint.open(path, data, options) for path in paths]
        for member in members[1:]:
            _require_same_input(members[0], member)
        self.data, self.task = members[0].data, members[0].task()
        self.lenpen = fmean(member.lenpen for member in members)
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self.models = [member.model().to(self.device) for member in members]
        for model, member in zip(self.models, members, strict=True):
            # Otherwise fconv assumes batches of whole beams, of the size saved in training.
            member.state["cfg"].generation.no_beamable_mm = True
            model.prepare_for_inference_(member.state["cfg"])
        positions = [self.task.max_positions(), *(m.max_positions() for m in self.models)]
        # In subwords, without the end mark.
        self.longest_source, self.longest_target = (
            limit - 1 for limit in utils.resolve_max_positions(*positions)
        )

    def ids(self, side: str, subwords: str) -> Tensor:
        """Of a "source" or a "target", with the end mark."""
        dictionary = getattr(self.data, f"{side}_dictionary")
        ids = [dictionary.index(subword) for subword in subwords.split()]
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
    elif first.task().cfg.left_pad_source != other.task().cfg.left_pad_source:
        problem = "they differ in --left-pad-source"
    if problem:
        raise UserError(f"{first.path} and {other.path} cannot be an ensemble: {problem}")
