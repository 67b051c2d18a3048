"""One training run: where it lives, how far it has come, and its exact commands."""

import os
import shlex
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.captioning.task import LONGEST_OUTPUT, PAPERS_BEAM, TASK_NAME
from fairseq_s2sdm.experiments.any_data import Data
from fairseq_s2sdm.experiments.data_view import needs_view
from fairseq_s2sdm.experiments.flags import Flags, as_words

FORMAT_VERSION = 1
BEST, LAST = "checkpoint_best.pt", "checkpoint_last.pt"
DECODING: Flags = {
    "--beam": "5",
    "--max-len-a": "2",
    "--max-len-b": "10",
    "--max-tokens": "2000",
    "--num-workers": "0",
    "--skip-invalid-size-inputs-valid-test": None,
}
CAPTION_DECODING: Flags = {
    "--task": TASK_NAME,
    "--beam": str(PAPERS_BEAM),
    "--max-len-b": str(LONGEST_OUTPUT),
    "--batch-size": "64",
    "--num-workers": "0",
}
SHARED_WITH_DECODING = (
    *("--user-dir", "--source-lang", "--target-lang", "--cpu", "--fp16"),
    *("--left-pad-source", "--left-pad-target", "--max-source-positions", "--max-target-positions"),
)
WITH_PLUGIN = "fairseq_s2sdm.experiments.with_plugin"


@dataclass(frozen=True)
class Run:
    method: str
    settings: Flags  # its point on the method's grid
    seed: int
    data: Data
    flags: Flags
    planned_updates: int
    splits: tuple[str, ...]  # those to translate
    folder: Path

    @property
    def label(self) -> str:
        return " ".join([self.method, *as_words(self.settings), f"(seed {self.seed})"])

    @property
    def data_view(self) -> Path | None:
        return self.folder / "data" if needs_view(self.data) else None

    @property
    def checkpoints(self) -> Path:
        return self.folder / "checkpoints"

    @property
    def best_checkpoint(self) -> Path:
        return self.checkpoints / BEST

    @property
    def last_checkpoint(self) -> Path:
        return self.checkpoints / LAST

    @property
    def summary_file(self) -> Path:
        """Written once training has ended."""
        return self.folder / "trained.json"

    @property
    def history_file(self) -> Path:
        return self.folder / "history.json"

    @property
    def failure_file(self) -> Path:
        return self.folder / "failure.txt"

    @property
    def failure(self) -> str | None:
        file = self.failure_file
        return file.read_text(encoding="utf-8").strip() if file.exists() else None

    def translations_file(self, split: str) -> Path:
        return self.folder / f"{split}.translations.txt"

    @property
    def status(self) -> str:
        if self.summary_file.exists() and not self.splits_left:
            return "finished"
        if self.failure_file.exists():
            return "failed"
        return "started" if self.folder.exists() else "waiting"

    @property
    def splits_left(self) -> list[str]:
        return [split for split in self.splits if not self.translations_file(split).exists()]

    def train_command(self) -> list[str]:
        flags = self.flags | {"--save-dir": str(self.checkpoints)}
        data = self.data_view or self.data.path.resolve()
        return [*self._program("train"), str(data), *as_words(flags)]

    def generate_command(self, split: str) -> list[str]:
        flags = {name: self.flags[name] for name in SHARED_WITH_DECODING if name in self.flags}
        flags |= decoding_flags(self.data) | {
            "--path": str(self.best_checkpoint),
            "--gen-subset": split,
        }
        flags |= {"--results-path": str(self.folder)}
        return [*self._program("generate"), str(self.data.path.resolve()), *as_words(flags)]

    def commands(self) -> list[str]:
        commands = [self.train_command(), *map(self.generate_command, self.splits)]
        return [shlex.join(command) for command in commands]

    def _program(self, name: str) -> list[str]:
        if self.flags["--user-dir"] == "fairseq_s2sdm":
            return [_installed(f"fairseq-{name}")]
        return [sys.executable, "-m", WITH_PLUGIN, name]


def decoding_flags(data: Data) -> Flags:
    return CAPTION_DECODING if isinstance(data, CaptionFolder) else DECODING


def _installed(command: str) -> str:
    """Prefers the command of our own environment, which need not be on the PATH."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    return shutil.which(command, path=path) or command
