"""A captioning checkpoint. It holds its own words, and says how its features were made."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq.models import BaseFairseqModel

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.captioning.task import TASK_NAME, CaptioningTask
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.inference.checkpoint_file import (
    build_model,
    load_state,
    task_setting,
    weights_file,
)


@dataclass(frozen=True)
class CaptionCheckpoint:
    path: Path  # the file of weights
    state: dict[str, Any]
    task: CaptioningTask

    @classmethod
    def open(cls, path: Path | str, data: CaptionFolder | None = None) -> "CaptionCheckpoint":
        """It must fit `data`, if that is given."""
        state = load_state(file := weights_file(path))
        if (name := task_setting(state["cfg"].task, "_name")) != TASK_NAME:
            raise UserError(f"{file} is for --task {name}, and does not caption images")
        task = CaptioningTask.from_state(state["task_state"])
        if data is not None:
            task.require_same(data.target_dictionary, data.features)
        return cls(file, state, task)

    def model(self) -> BaseFairseqModel:
        return build_model(self.path, self.state, self.task)
