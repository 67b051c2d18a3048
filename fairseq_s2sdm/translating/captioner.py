"""Photos in, captions out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq import utils
from fairseq.models import BaseFairseqModel

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.captioning.images import (
    ARRAY_SUFFIXES,
    HIDDEN_FOLDER,
    Backbone,
    open_photo,
    read_regions,
)
from fairseq_s2sdm.captioning.store import BATCH
from fairseq_s2sdm.captioning.task import (
    BACKBONE_FOLDER,
    PAPERS_BEAM,
    TASK_NAME,
    CaptioningTask,
    as_model_input,
)
from fairseq_s2sdm.captioning.words import readable
from fairseq_s2sdm.translating.checkpoint_file import (
    build_model,
    load_state,
    task_setting,
    weights_file,
)
from s2sdm.errors import UserError


@dataclass(frozen=True)
class CaptionCheckpoint:
    """It holds its own words, and says how its features were made."""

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

    @property
    def backbone(self) -> str | None:
        """Its name on the hub, or its folder."""
        name, packed = self.task.features.backbone, self.path.with_name(BACKBONE_FOLDER)
        if name and name.startswith(HIDDEN_FOLDER):
            return str(packed) if packed.is_dir() else None
        return name

    def model(self) -> BaseFairseqModel:
        return build_model(self.path, self.state, self.task)


class Captioner:
    """`Captioner("checkpoint_best.pt").caption(["dog.jpg"])`

    `backbone` says where the backbone of training is now, if its folder has moved.
    """

    def __init__(
        self,
        checkpoint: Path | str,
        data: Path | str | None = None,
        beam: int = PAPERS_BEAM,
        *,
        backbone: str | None = None,
    ) -> None:
        opened = CaptionCheckpoint.open(checkpoint, CaptionFolder(Path(data)) if data else None)
        self._task, self._beam = opened.task, beam
        self._backbone_name = backbone or opened.backbone
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._model = opened.model().to(self._device)

    def caption(self, images: Sequence[Path | str]) -> list[str]:
        """A caption for each photo, or for each .npz or .npy file of features."""
        if isinstance(images, Path | str):
            raise TypeError("caption takes a list of files")
        captions = []
        for start in range(0, len(images), BATCH):
            regions = [self._regions(Path(image)) for image in images[start : start + BATCH]]
            sample = {"net_input": as_model_input(regions)}
            sample = utils.apply_to_sample(lambda tensor: tensor.to(self._device), sample)
            for tokens in self._task.captions_of([self._model], sample, self._beam):
                captions.append(readable(self._task.dictionary.string(tokens.cpu())))
        return captions

    def _regions(self, image: Path) -> np.ndarray:
        if image.suffix.lower() in ARRAY_SUFFIXES:
            return read_regions(image, self._task.features.width)
        photo = open_photo(image)
        return self._backbone.regions([self._backbone.pixels(photo)])[0]

    @cached_property
    def _backbone(self) -> Backbone:
        trained = self._task.features
        if not trained.image_size:
            raise UserError("the model learnt from imported features: give it .npz or .npy files")
        if not self._backbone_name:
            raise UserError(
                "the model's backbone is not beside it: name its folder with --backbone"
            )
        backbone = Backbone(self._backbone_name, trained.image_size, trained.grid)
        if backbone.settings.width != trained.width:
            raise UserError(f"the model was trained on {trained}, which gives other features")
        return backbone
