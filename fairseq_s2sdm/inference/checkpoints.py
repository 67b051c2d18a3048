"""From a CHECKPOINT or a MODEL folder to its weights, dictionaries and text pipelines."""

import dataclasses
import io
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from fairseq.models import ARCH_MODEL_REGISTRY, MODEL_REGISTRY, BaseFairseqModel
from fairseq.tasks.translation import TranslationConfig, TranslationTask

from fairseq_s2sdm.data.atomic import atomic_folder
from fairseq_s2sdm.data.folder import DataFolder
from fairseq_s2sdm.data.options import TextOptions
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.inference.checkpoint_file import (
    MODEL_FILE,
    load_state,
    task_setting,
    weights_file,
)
from fairseq_s2sdm.inference.training_data import find_data, require_own_dictionaries

logger = logging.getLogger(__name__)

TRANSLATION_TASKS = ("translation", "s2sdm_translation")
TASK_SETTINGS = ("left_pad_source", "max_source_positions", "max_target_positions")


@dataclass(frozen=True)
class Checkpoint:
    path: Path  # the file of weights
    state: dict[str, Any]  # as fairseq loads it: "cfg", "model", "criterion" and so on
    data: DataFolder

    @classmethod
    def open(
        cls,
        path: Path | str,
        data: DataFolder | Path | str | None = None,
        options: TextOptions | None = None,
    ) -> "Checkpoint":
        """Without `data`, the dictionaries are beside the weights or where training read them."""
        file = weights_file(path)
        state = load_state(file)
        task = state["cfg"].task
        if (name := task_setting(task, "_name")) not in TRANSLATION_TASKS:
            raise UserError(
                f"{file} is for --task {name}, not {' or '.join(TRANSLATION_TASKS)}. "
                "Decode it with fairseq-generate or fairseq-interactive."
            )
        trained = task_setting(task, "source_lang"), task_setting(task, "target_lang")
        if not isinstance(data, DataFolder):
            options = options or TextOptions()
            options = dataclasses.replace(
                options,
                source_lang=options.source_lang or trained[0],
                target_lang=options.target_lang or trained[1],
            )
            folder = data or find_data(file, task_setting(task, "data"), state["cfg"], options)
            data = DataFolder.open(folder, options)
        if trained == (data.target_lang, data.source_lang):
            raise UserError(f"{file} translates {trained[0]} to {trained[1]}, not the other way")
        require_own_dictionaries(file, state, data)
        return cls(file, state, data)

    def task(self) -> TranslationTask:
        """The stock task, whichever trained the model: decoding needs nothing of the other."""
        saved = {key: task_setting(self.state["cfg"].task, key) for key in TASK_SETTINGS}
        config = TranslationConfig(**{k: v for k, v in saved.items() if v is not None})
        return TranslationTask(config, self.data.source_dictionary, self.data.target_dictionary)

    def model(self) -> BaseFairseqModel:
        """Builds the model, on the CPU and in evaluation mode."""
        config = self.state["cfg"].model
        name = getattr(config, "_name", None) or getattr(config, "arch", None)
        if name not in ARCH_MODEL_REGISTRY and name not in MODEL_REGISTRY:
            raise UserError(f"{self.path} needs the plugin that defines --arch {name}")
        try:
            model = self.task().build_model(config, from_checkpoint=True)
            # fairseq upgrades old weights in place, so it gets a copy.
            model.load_state_dict(self.state["model"].copy(), strict=True, model_cfg=config)
        except (RuntimeError, ValueError) as error:
            raise UserError(
                f"{self.path} does not fit the dictionaries in {self.data.path}. Name the folder "
                f"it was trained on with --data. ({str(error).splitlines()[-1].strip()})"
            ) from None
        return model.eval()


def export_model(checkpoint: Path | str, data: DataFolder, out: Path | str) -> None:
    """Writes the folder `out`, which can be moved and shared. It must not exist, or be empty."""
    opened = Checkpoint.open(checkpoint, data)
    opened.model()  # weights that do not fit the dictionaries fail here, not for the recipient
    if data.source_pipeline.settings.subwords and not data.source_pipeline.subword_file:
        logger.warning(f"{out} lacks the subword model: translate needs it named by a flag")
    # Read again, because fairseq's loader turns the settings into objects that torch refuses.
    state = torch.load(opened.path, map_location="cpu")
    state.pop("last_optimizer_state", None)
    # Through memory, because torch reports a full disk as an error of its own internals.
    torch.save(state, weights := io.BytesIO())
    with atomic_folder(Path(out)) as folder:
        data.save_text_processing(folder)
        (folder / MODEL_FILE).write_bytes(weights.getbuffer())
