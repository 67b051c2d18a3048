"""From a translator's checkpoint or model folder to its weights, dictionaries and pipelines."""

import contextlib
import dataclasses
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq.models import BaseFairseqModel
from fairseq.tasks import TASK_REGISTRY
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from fairseq.utils import split_paths

from fairseq_s2sdm.captioning.task import TASK_NAME as CAPTIONING
from fairseq_s2sdm.files import atomic_folder
from fairseq_s2sdm.plugin.dictionaries import (
    MODEL_FILE,
    RECORD,
    has_grown,
    record_of,
    require_same_dictionaries,
    stored_record,
)
from fairseq_s2sdm.text.binarized import dictionary_path
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.settings import SETTINGS_FILE, TextOptions
from fairseq_s2sdm.translating.card import Card
from fairseq_s2sdm.translating.checkpoint_file import (
    build_model,
    load_state,
    task_setting,
    upgraded,
    weights_file,
    with_fellows,
    write_shareable,
)
from fairseq_s2sdm.translating.guard import read_checkpoint
from fairseq_s2sdm.translating.language_tags import (
    MULTILINGUAL_TASKS,
    LanguageTags,
    choose_among,
    directions_of,
    with_language_tags,
)
from fairseq_s2sdm.translating.practice import Practice, save_practices
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

TRANSLATION_TASKS = ("translation", "s2sdm_translation", *MULTILINGUAL_TASKS)
TASK_SETTINGS = ("left_pad_source", "max_source_positions", "max_target_positions")


@dataclass(frozen=True)
class Checkpoint:
    path: Path  # the file of weights
    state: dict[str, Any]  # as fairseq loads it: "cfg", "model", "criterion" and so on
    data: DataFolder
    tags: LanguageTags
    grown: bool = False  # the data's dictionaries have symbols that the weights lack

    @classmethod
    def open(
        cls,
        path: Path | str,
        data: DataFolder | Path | str | None = None,
        options: TextOptions | None = None,
        *,
        or_grown: bool = False,
    ) -> "Checkpoint":
        """Without `data`, the dictionaries are beside the weights or where training read them.

        `or_grown` also takes data whose dictionaries have gained symbols, to train further on it.
        """
        saved = read_checkpoint(file := weights_file(path))
        state = upgraded(file, saved)
        task = state["cfg"].task
        if (name := task_setting(task, "_name")) == CAPTIONING:
            raise UserError(f"{file} captions images: use s2sdm caption")
        if name not in TRANSLATION_TASKS and not _is_a_users_translation(name):
            raise UserError(
                f"{file} is for --task {name}, not {' or '.join(TRANSLATION_TASKS)}. "
                "Decode it with fairseq-generate or fairseq-interactive."
            )
        trained = task_setting(task, "source_lang"), task_setting(task, "target_lang")
        directions = directions_of(task)
        if not isinstance(data, DataFolder):
            options = options or TextOptions()
            # fairseq's multilingual task records no usual direction, which leaves it to the folder.
            if directions and any((*trained, options.source_lang, options.target_lang)):
                options = choose_among(file, directions, trained, options)
            options = dataclasses.replace(
                options,
                source_lang=options.source_lang or trained[0],
                target_lang=options.target_lang or trained[1],
            )
            data = DataFolder.open(data or _find_data(file, saved, options), options)
        if trained == (data.target_lang, data.source_lang) and not directions:
            raise UserError(f"{file} translates {trained[0]} to {trained[1]}, not the other way")
        stored, tags = stored_record(file, state), LanguageTags()
        if directions and not or_grown:  # a further training has directions of its own
            data, tags = with_language_tags(file, task, data)
        grown = or_grown and has_grown(stored, data)
        if not grown:
            require_same_dictionaries(file, stored, record_of(data), data.path)
        return cls(file, state, data, tags, grown)

    @property
    def lenpen(self) -> float:
        """The length penalty that training chose, or else fairseq's default."""
        return float(self.state["cfg"].generation.lenpen)

    @property
    def max_len(self) -> tuple[float, int]:
        """fairseq's --max-len-a and -b, as the model was scored with. By default the first is 0."""
        generation = self.state["cfg"].generation
        return float(generation.max_len_a), int(generation.max_len_b)

    def task(self) -> TranslationTask:
        """The stock task, whichever trained the model: decoding needs nothing of the other."""
        saved = {key: task_setting(self.state["cfg"].task, key) for key in TASK_SETTINGS}
        config = TranslationConfig(**{k: v for k, v in saved.items() if v is not None})
        return TranslationTask(config, self.data.source_dictionary, self.data.target_dictionary)

    def in_each_direction(self) -> list["Checkpoint"]:
        """Itself alone, unless it has tags."""
        task, data = self.state["cfg"].task, self.data
        folders = (data.in_direction(*direction) for direction in self.tags.directions)
        tagged = (with_language_tags(self.path, task, each) for each in folders)
        return [dataclasses.replace(self, data=own, tags=tags) for own, tags in tagged] or [self]

    def save_companions(self, folder: Path) -> None:
        """All but the weights that it takes to translate raw text, in every direction."""
        self.data.save_text_processing(folder, self.tags.languages)
        directions = [each.data for each in self.in_each_direction()]
        Card.find(self.path, *directions).save(folder)
        practices = {data.direction: Practice.find(self.path.parent, data) for data in directions}
        save_practices(folder, practices)
        for data in directions if self.tags.directions else ():  # the data's own files lack tags
            data.source_dictionary.save(str(dictionary_path(folder, data.source_lang)))
            data.target_dictionary.save(str(dictionary_path(folder, data.target_lang)))

    def model(self) -> BaseFairseqModel:
        """Builds the model, on the CPU and in evaluation mode."""
        try:
            return build_model(self.path, self.state, self.task(), grown=self.grown)
        except RuntimeError as error:
            raise UserError(
                f"{self.path} does not fit the dictionaries in {self.data.path}. Name the folder "
                f"it was trained on with --data. ({str(error).splitlines()[-1].strip()})"
            ) from None


def require_trained_on(path: Path | str, data: Any, *, or_grown: bool = False) -> None:
    """Before fairseq trains on from a checkpoint of any task: it must be safe, and fit `data`.

    A stock checkpoint has no record of its dictionaries, but its data may still be at hand.
    """
    stored = stored_record(file := weights_file(path), load_state(file))
    if or_grown and has_grown(stored, data):
        return
    if not stored:
        with contextlib.suppress(UserError):
            stored = record_of(Checkpoint.open(file).data)
    require_same_dictionaries(file, stored, record_of(data), data.path)


def export_model(
    checkpoint: Path | str,
    data: DataFolder,
    out: Path | str,
    lenpen: float | None = None,
    max_len: tuple[int, int] | None = None,
) -> None:
    """Writes the folder `out`, which can be moved and shared. It must not exist, or be empty."""
    opened = Checkpoint.open(checkpoint, data)
    opened.model()  # weights that do not fit the dictionaries fail here, not for the recipient
    if data.source_pipeline.lacks_subword_model:
        logger.warning(f"{out} lacks the subword model: translate needs it named by a flag")
    with atomic_folder(Path(out)) as folder:
        opened.save_companions(folder)
        members = with_fellows(opened.path), with_fellows(folder / MODEL_FILE)
        for member, file in zip(*members, strict=True):
            saved = read_checkpoint(member)
            saved["task_state"] = {**saved.get("task_state", {}), RECORD: record_of(opened.data)}
            if lenpen is not None:
                _settings(saved, "generation")["lenpen"] = float(lenpen)
            if max_len is not None:
                a, b = max_len
                _settings(saved, "generation").update(max_len_a=float(a), max_len_b=b)
            write_shareable(saved, file)


def _is_a_users_translation(name: str) -> bool:
    """A task from a --user-dir that is loaded. Those of fairseq's own decode in other ways."""
    task = TASK_REGISTRY.get(name, object)
    return issubclass(task, TranslationTask) and not task.__module__.startswith("fairseq.")


def _settings(saved: dict[str, Any], group: str) -> dict[str, Any]:
    """Of a checkpoint as it was saved. Before 0.10, fairseq had one group for all."""
    settings = saved.get("args") or saved["cfg"][group]
    return settings if isinstance(settings, dict) else vars(settings)


def _find_data(file: Path, saved: dict[str, Any], options: TextOptions) -> Path:
    if (file.parent / SETTINGS_FILE).is_file():
        return file.parent
    # Dictionaries beside the weights do not show the direction, and a checkpoint may not either.
    candidates = [file.parent] if options.target_lang else []
    if recorded := _settings(saved, "task").get("data"):
        shards = recorded if isinstance(recorded, list) else split_paths(str(recorded))
        save_dir = Path(str(_settings(saved, "checkpoint").get("save_dir")))
        candidates += [_working_folder(file, save_dir) / str(shards[0]), Path(str(shards[0]))]
    for folder in [*candidates, file.parent]:
        if any(folder.glob(f"dict.{options.target_lang or '*'}.txt")):
            return folder
    raise UserError(
        f"{file} was trained on {recorded or 'a data folder'}, and its dictionaries are not there "
        "now. Name their folder with --data DIR."
    )


def _working_folder(file: Path, save_dir: Path) -> Path:
    """Where `fairseq-train` ran, if a relative --save-dir shows it."""
    folder, steps = file.resolve().parent, save_dir.parts
    if save_dir.is_absolute() or not steps or folder.parts[-len(steps) :] != steps:
        return Path()
    return folder.parents[len(steps) - 1]
