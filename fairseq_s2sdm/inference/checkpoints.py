"""From a CHECKPOINT or a MODEL folder to its weights, dictionaries and text pipelines."""

import dataclasses
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq.models import BaseFairseqModel
from fairseq.tasks.translation import TranslationConfig, TranslationTask

from fairseq_s2sdm.captioning.task import TASK_NAME as CAPTIONING
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.files import atomic_folder
from fairseq_s2sdm.inference.checkpoint_file import (
    build_model,
    copy_weights,
    load_state,
    task_setting,
    weights_file,
)
from fairseq_s2sdm.inference.training_data import find_data, require_own_dictionaries
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.options import TextOptions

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
        if (name := task_setting(task, "_name")) == CAPTIONING:
            raise UserError(f"{file} captions images: use s2sdm caption")
        if name not in TRANSLATION_TASKS:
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
        try:
            return build_model(self.path, self.state, self.task())
        except UserError:
            raise
        except (RuntimeError, ValueError) as error:
            raise UserError(
                f"{self.path} does not fit the dictionaries in {self.data.path}. Name the folder "
                f"it was trained on with --data. ({str(error).splitlines()[-1].strip()})"
            ) from None


def export_model(checkpoint: Path | str, data: DataFolder, out: Path | str) -> None:
    """Writes the folder `out`, which can be moved and shared. It must not exist, or be empty."""
    opened = Checkpoint.open(checkpoint, data)
    opened.model()  # weights that do not fit the dictionaries fail here, not for the recipient
    if data.source_pipeline.settings.subwords and not data.source_pipeline.subword_file:
        logger.warning(f"{out} lacks the subword model: translate needs it named by a flag")
    with atomic_folder(Path(out)) as folder:
        data.save_text_processing(folder)
        copy_weights(opened.path, folder)
