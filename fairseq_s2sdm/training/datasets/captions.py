"""Experiments on a folder of captions."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from fairseq import options
from fairseq_cli import generate

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.captioning.images import thumbnail_uri
from fairseq_s2sdm.captioning.scores import caption_scores, cider_of_each
from fairseq_s2sdm.captioning.task import (
    LONGEST_OUTPUT,
    PAPERS_BEAM,
    TASK_NAME,
    CaptioningConfig,
    CaptioningTask,
    require_image_model,
)
from fairseq_s2sdm.captioning.words import readable
from fairseq_s2sdm.files import atomic_folder, file_lines
from fairseq_s2sdm.metrics.translation import References
from fairseq_s2sdm.text.hypotheses import generated
from fairseq_s2sdm.training.datasets.base import (
    Dataset,
    Json,
    Measure,
    Outputs,
    Searcher,
    first_of_each_method,
)
from fairseq_s2sdm.training.flags import Flags, as_words, flags_in
from fairseq_s2sdm.translating.captioner import CaptionCheckpoint
from fairseq_s2sdm.translating.checkpoint_file import copy_weights
from fairseq_s2sdm.translating.search import Search
from s2sdm.errors import UserError

TRAINING = flags_in(
    f"--task {TASK_NAME} --best-checkpoint-metric cider --label-smoothing 0.1 --optimizer adam"
    " --adam-betas (0.9,0.98) --lr 0.002 --clip-norm 1 --max-tokens 800"
)
MODEL = flags_in("--arch att2in2_small")
MAX_FINE_TUNING_LR = 0.001
SHOWN_PHOTOS = 12


@dataclass(frozen=True)
class Photo:
    name: str
    uri: str  # empty if the features were imported, or the photo has gone
    reference: str
    captions: list[tuple[str, str, float]]  # a method, its caption, and that caption's CIDEr


@dataclass(frozen=True)
class Generated(Searcher):
    captions: list[str]

    def outputs(self, search: Search) -> list[str]:
        return self.captions


class CaptionDataset(Dataset):
    folder: CaptionFolder
    images = True
    measure = Measure(
        "cider",
        "images",
        "captions",
        useless=5,
        statistics=lambda outputs, references: np.asarray(cider_of_each(outputs, references)),
        score=lambda statistics: float(statistics.mean()),
    )

    def __init__(self, folder: CaptionFolder) -> None:
        self.folder = folder

    def check(self, out: Path) -> None:
        for split in ("train", "valid"):
            self.folder.stored_images(split)

    def default_flags(self, given: Flags, start: Flags | None) -> Flags:
        return TRAINING | (start or MODEL)

    def training_lengths(self) -> tuple[np.ndarray, np.ndarray]:
        """An image takes none of a batch's tokens."""
        captions = (caption for own in self.folder.all_references("train") for caption in own)
        lengths = np.array([len(caption.split()) + 1 for caption in captions], np.int64)
        return lengths, lengths

    def default_updates(self, updates_per_epoch: int) -> int:
        """Fewer epochs than for text, because an epoch shows each image several times."""
        return int(round(max(150 * math.sqrt(updates_per_epoch), 10 * updates_per_epoch), -2))

    def warmup_updates(self, updates: int) -> int:
        return min(4000, max(1, updates // 10))

    def starting_checkpoint(self, path: Path) -> tuple[Path, Json]:
        checkpoint = CaptionCheckpoint.open(path, self.folder)
        return checkpoint.path, checkpoint.state

    def fine_tuning_rate(self, first_peak: float) -> float:
        """Gentle, because a captioner is mostly fine-tuned on the rewards of its own samples."""
        return float(f"{min(first_peak / 3, MAX_FINE_TUNING_LR):.2g}")

    def fine_tuning_updates(self, from_scratch: int, first_training: int) -> int:
        return int(round(from_scratch / 3, -2))

    def build_task(self, arch: str) -> CaptioningTask:
        require_image_model(arch)
        data = self.folder
        return CaptioningTask(CaptioningConfig(), data.target_dictionary, data.features)

    def decoding_flags(self) -> Flags:
        return flags_in(
            f"--task {TASK_NAME} --beam {PAPERS_BEAM} --max-len-b {LONGEST_OUTPUT} --batch-size 64"
        )

    def searcher(self, checkpoint: Path, split: str, flags: Flags) -> Searcher:
        words = self._generation_words(checkpoint, split, flags)
        generate.main(options.parse_args_and_arch(options.get_generation_parser(), words))
        output = checkpoint.parents[1] / f"generate-{split}.txt"
        return Generated(generated(list(file_lines(output, any_size=True)), output))

    def test_command(self, checkpoint: Path, search: Search, flags: Flags) -> list[str]:
        return ["fairseq-generate", *self._generation_words(checkpoint, "test", flags)]

    def _generation_words(self, checkpoint: Path, split: str, flags: Flags) -> list[str]:
        own = (
            f"--path={checkpoint}",
            f"--gen-subset={split}",
            f"--results-path={checkpoint.parents[1]}",
        )
        return [str(self.folder.path.resolve()), *as_words(flags), *own]

    def arguments(self) -> Json:
        return {"options": {}, "metric": None}

    def export(self, checkpoint: Path, length_penalty: float, out: Path) -> None:
        with atomic_folder(out) as folder:
            copy_weights(checkpoint, folder)

    def scores(self, outputs: Sequence[str], references: References) -> dict[str, float]:
        return caption_scores(outputs, references)

    def reference_lengths(self, references: References) -> np.ndarray:
        return np.array([round(np.mean([len(one.split()) for one in own])) for own in references])

    def description(self) -> Json:
        path, features = self.folder.path.resolve(), dataclasses.asdict(self.folder.features)
        return {"path": str(path), "features": features, "images": self.sizes()}

    def examples(self, runs: Sequence[Outputs], baseline: str) -> Json:
        """Photos spread evenly over the test set, whatever they show of the methods."""
        images, photos = self.folder.images("test"), []
        for row in np.unique(np.linspace(0, len(images) - 1, SHOWN_PHOTOS, dtype=int)):
            image = images[row]
            try:
                uri = thumbnail_uri(self.folder.store.origin / image.name)
            except UserError:
                uri = ""
            captions = [
                (run.method, readable(run.lines[row]), run.statistics[row])
                for run in first_of_each_method(runs)
            ]
            photos.append(Photo(image.name, uri, readable(image.captions[0]), captions))
        return {"photos": photos}
