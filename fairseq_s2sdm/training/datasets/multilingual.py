"""Several directions in one model, by a multilingual task. One of them is scored."""

import re
from pathlib import Path

import numpy as np

from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.training.datasets.base import Json
from fairseq_s2sdm.training.datasets.text import TextDataset
from fairseq_s2sdm.training.flags import Flags, refuse, without
from fairseq_s2sdm.translating.language_tags import UNSUPPORTED
from s2sdm.errors import UserError

TAG_FLAGS = ("--encoder-langtok", "--decoder-langtok", "--langtoks")
TASK_FLAGS = ("--task", "--lang-pairs", "--langs", "--lang-tok-style", *TAG_FLAGS)
# The task has no search of its own, and takes given languages as a sign that it is decoding.
OF_ONE_DIRECTION = (
    *("--source-lang", "--target-lang", "--eval-bleu", "--eval-bleu-args"),
    "--eval-bleu-remove-bpe",
)
NO_FINE_TUNING = "a model of several directions starts from scratch: leave out --from"


def directions_in(given: Flags) -> list[list[str]]:
    pairs = given.get("--lang-pairs")
    if pairs and not re.fullmatch(r"\w+-\w+(,\w+-\w+)*", pairs):
        raise UserError(f"--lang-pairs {pairs} is not a list of directions, such as de-en,en-de")
    return [pair.split("-") for pair in pairs.split(",")] if pairs else []


class MultilingualDataset(TextDataset):
    """By default both directions of the folder, with the target language's tag on the source."""

    def __init__(self, folder: DataFolder, metric: str, given: Flags) -> None:
        super().__init__(folder, metric)
        reason = "s2sdm translate could not use the model. fairseq-train takes it"
        refuse(given, dict.fromkeys(UNSUPPORTED, reason), "after --")
        scored = [folder.source_lang, folder.target_lang]
        directions = directions_in(given) or [scored, scored[::-1]]
        if scored not in directions:
            raise UserError(f"--lang-pairs lacks {'-'.join(scored)}, the direction to be scored")
        self._directions = [
            TextDataset(folder.in_direction(*languages), metric) for languages in directions
        ]
        self._flags: Flags = {"--lang-pairs": ",".join(map("-".join, directions))}
        if given.keys().isdisjoint(TAG_FLAGS):
            self._flags["--encoder-langtok"] = "tgt"
        self._flags |= {flag: given[flag] for flag in TASK_FLAGS if flag in given}

    def check(self, out: Path) -> None:
        super().check(out)
        for data in (direction.folder for direction in self._directions):
            pair = f"{data.source_lang}-{data.target_lang}"
            if not {"train", "valid"}.issubset(data.splits):
                raise UserError(f"{data.path} needs a train and a valid split for {pair}")
            if (data.source_dictionary, data.target_dictionary) != (
                self.folder.source_dictionary,
                self.folder.target_dictionary,
            ):
                raise UserError(
                    "one model needs one dictionary for all sources and one for all "
                    f"targets, but {pair} has others. Preprocess with --joined-dictionary."
                )

    def default_flags(self, given: Flags, start: Flags | None) -> Flags:
        if start:
            raise UserError(NO_FINE_TUNING)
        flags = without(super().default_flags(given, start), OF_ONE_DIRECTION)
        return flags | self._flags | {"--best-checkpoint-metric": "loss"}

    def starting_checkpoint(self, path: Path) -> tuple[Path, Json]:
        raise UserError(NO_FINE_TUNING)

    def pair_lengths(self, split: str = "train") -> tuple[np.ndarray, np.ndarray]:
        sources, targets = zip(
            *(each.pair_lengths(split) for each in self._directions), strict=True
        )
        return np.concatenate(sources), np.concatenate(targets)

    def fingerprint(self) -> str:
        return super().fingerprint() + "".join(each.fingerprint() for each in self._directions)

    def training_path(self, run_folder: Path) -> Path:
        return self.folder.path.resolve()

    def prepare_training(self, run_folder: Path) -> None:
        """Validation goes by the loss, and needs no raw text."""
