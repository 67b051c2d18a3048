"""Experiments on parallel text, from `s2sdm prepare` or from `fairseq-preprocess`."""

import dataclasses
import json
import logging
import math
import shutil
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from fairseq.tasks.translation import TranslationConfig, TranslationTask

from fairseq_s2sdm.metrics.translation import Metric, References, metrics_for
from fairseq_s2sdm.metrics.wholeness import wholeness
from fairseq_s2sdm.models import pretrained
from fairseq_s2sdm.plugin.dictionaries import record_of
from fairseq_s2sdm.plugin.mixture import copies_in_an_epoch
from fairseq_s2sdm.recipe import values as recipe
from fairseq_s2sdm.text.binarized import binarize, lengths_of
from fairseq_s2sdm.text.directions import Direction, spelt, with_tags
from fairseq_s2sdm.text.folder import EXTRAS, MONOLINGUAL, SYNTHETIC, DataFolder, write_references
from fairseq_s2sdm.text.settings import FolderSettings
from fairseq_s2sdm.training.datasets.base import Dataset, Json, Measure, Outputs, Searcher
from fairseq_s2sdm.training.datasets.multilingual import for_multilingual_task
from fairseq_s2sdm.training.datasets.text_examples import contrasts, paraphrased_pairs
from fairseq_s2sdm.training.flags import Flags, flags_in, flags_of, without
from fairseq_s2sdm.translating.checkpoint_file import with_fellows
from fairseq_s2sdm.translating.checkpoints import Checkpoint, export_model, require_trained_on
from fairseq_s2sdm.translating.confidence import fitted_gauge
from fairseq_s2sdm.translating.language_tags import MULTILINGUAL_TASKS
from fairseq_s2sdm.translating.practice import MBR, RECALLS, Practice
from fairseq_s2sdm.translating.search import Search
from fairseq_s2sdm.translating.translator import Translator
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

TASK = "s2sdm_translation"
OUR_TASKS = (TASK, "s2sdm_multilingual")
ALWAYS_REPORTED = ("chrf++", "bleu", "chrf")
USELESS = {"chrf++": 15, "chrf": 15, "bleu": 5, "exact": 5}
MAX_LEN_B = 10  # the tokens that an output may have beyond a multiple of its source's
FITTING_SHARE = 0.99
REFERENCE_LENGTH = 1  # its column in BLEU's statistics
LONGEST_CANDIDATE = 1.1  # against a real source of the same target, with the tag
PARENT_HAS_ONE_DIRECTION = "a pretrained parent is tuned for one direction at a time"

Lengths = tuple[np.ndarray, np.ndarray]  # of sources and of their targets


class TextSearcher(Searcher):
    def __init__(self, translator: Translator, split: str, folder: Path, chrf: Metric) -> None:
        self.translator, self.folder, self.chrf = translator, folder, chrf
        self.job = translator.job(translator.read_split(split))

    def outputs(self, search: Search) -> list[str]:
        return self.job.texts(search)

    def keep(self, search: Search, references: Mapping[int, list[str]]) -> None:
        texts, signs = self.job.texts(search), self.job.signs(search)
        rows = [row for row in references if signs[row]]
        counts = self.chrf.statistics([texts[r] for r in rows], [references[r] for r in rows])
        scores = [self.chrf.score(own[None]) / 100 for own in counts]
        gauge = fitted_gauge([signs[row] for row in rows], scores)
        translator = self.translator
        lenpen = search.lenpen if len(translator.model.tags.directions) > 1 else None
        practice = Practice(translator.practice.habits, search.kind, search.recall, gauge, lenpen)
        practice.add_to(self.folder, translator.data.direction)


class TextDataset(Dataset):
    """The `tagged` directions of a folder, or else its own direction alone and with no tag.

    Planning is for all of them together. Searching and scoring are for the direction of `folder`.
    """

    folder: DataFolder
    length_penalties = recipe.LENGTH_PENALTIES
    recalls = RECALLS
    longest_output = 1.1  # chrF rewards padding, and a reader does not

    def __init__(
        self,
        folder: DataFolder,
        metric: str,
        tagged: Sequence[Direction] = (),
        task: str = TASK,
        *,
        back_translates: bool = False,
    ) -> None:
        own = folder.source_lang, folder.target_lang
        if tagged and own not in tagged:
            raise UserError(f"--lang-pairs lacks {folder.direction}, which -s and -t name")
        self.folder, self.metrics = folder, metrics_for(folder)
        self.tagged, self.task, self.back_translates = tagged, task, back_translates
        self.folders = [folder if d == own else folder.in_direction(*d) for d in tagged or [own]]
        chosen = self.metrics[metric]
        self.measure = Measure(
            metric, "sentences", "translations", USELESS[metric], chosen.statistics, chosen.score
        )
        self.reported = {key: self.metrics[key] for key in (*ALWAYS_REPORTED, metric)}

    def directions(self) -> "list[TextDataset]":
        if not self.tagged:
            return [self]
        first_ours = sorted(self.folders, key=lambda data: data is not self.folder)
        return [TextDataset(data, self.measure.key) for data in first_ours]

    def check(self, out: Path) -> None:
        first = self.folder
        for path in (first.path, out) if self._needs_view else (first.path,):
            if ":" in str(path.resolve()):
                raise UserError(f"fairseq splits a data path at colons: rename {path.resolve()}")
        for data in self.folders:
            if record_of(data) != record_of(first):
                raise UserError(
                    "one model needs one dictionary for all sources and one for all targets, "
                    f"but {data.direction} has others. Preprocess with --joined-dictionary."
                )
        for direction in self.directions():
            direction._check_splits(f" for {direction.folder.direction}" * bool(self.tagged))

    def _check_splits(self, which: str) -> None:
        data = self.folder
        for split in ("train", "valid"):
            if split not in data.splits:
                raise UserError(f"{data.path} has no {split} split{which}, and training needs one")
        if not any(data.path.glob("train.*.idx")):
            raise UserError(
                f"{data.path} is not binarised: preprocess it without --dataset-impl raw"
            )
        if left_out := data.size("valid") - len(self.validation_references()):
            logger.warning(
                f"{left_out:,} of {data.size('valid'):,} validation references hold unknown tokens,"
                " and are left out. To use them, give the raw text: --references valid=FILE"
            )

    def default_flags(self, given: Flags, start: Flags | None) -> Flags:
        data = self.folder
        # The user may ask for the stock task. It logs BLEU alone, and must be told of subwords.
        metric = self.measure.key if given.get("--task", TASK) == TASK else "bleu"
        greedy = {"beam": 1, "max_len_a": self._max_len_a, "max_len_b": MAX_LEN_B}
        flags: Flags = {
            "--task": TASK,
            "--source-lang": data.source_lang,
            "--target-lang": data.target_lang,
            "--best-checkpoint-metric": metric,
            "--eval-bleu": None,
            "--eval-bleu-args": json.dumps(greedy, separators=(",", ":")),
        }
        if self.tagged:
            flags["--lang-pairs"] = spelt(self.tagged)
            if (given | (start or {})).get("--arch") == pretrained.ARCH:
                raise UserError(PARENT_HAS_ONE_DIRECTION)
        if given.get("--task") in MULTILINGUAL_TASKS and start:
            raise UserError(f"--task {given['--task']} starts from scratch: leave out it or --from")
        if subwords := data.target_pipeline.settings.subwords:
            kind = "subword_nmt" if subwords == "bpe" else "sentencepiece"
            flags["--eval-bleu-remove-bpe"] = kind
        tokens, task = self.target_tokens(), given.get("--task", TASK)
        default = recipe.model_for(tokens, joined_dictionary=data.joined_dictionary)
        model = start or ({} if "--arch" in given else flags_of(default))
        if task not in OUR_TASKS:
            model = without(model, ["--aligned-start", "--spare-positions"])
        if task in MULTILINGUAL_TASKS:
            flags = for_multilingual_task(flags, given)
        ours = start.get("--optimizer") == "muon" if start else bool(model)
        return flags | flags_of(recipe.training_for(tokens) if ours else recipe.Training()) | model

    def target_tokens(self) -> int:
        """Of different text, by which the recipe sizes the model and holds it back."""
        return sum(map(sum, self._target_tokens))

    def training_lengths(self) -> Lengths:
        copies = copies_in_an_epoch(self._target_tokens)
        if self.task != TASK:
            copies = [(1, 0)] * len(copies)
        epoch = []
        for data, (real, synthetic) in zip(self.folders, copies, strict=True):
            epoch += real * [_lengths(data, "train")] + synthetic * self._synthetic_lengths(data)
        sources, targets = map(np.concatenate, zip(*epoch, strict=True))
        return sources + bool(self.tagged), targets

    @cached_property
    def _target_tokens(self) -> list[tuple[int, int]]:
        """Each direction's real ones, and those that have a synthetic source."""
        return [
            (
                int(_lengths(data, "train")[1].sum()),
                sum(int(targets.sum()) for _, targets in self._synthetic_lengths(data)),
            )
            for data in self.folders
        ]

    def _synthetic_lengths(self, data: DataFolder) -> list[Lengths]:
        """The reverse model's sources are not yet written, so their lengths are a guess."""
        found = []
        if self.back_translates and data.has_monolingual(data.target_lang):
            source, target = _lengths(data, "train")
            alone = lengths_of(data.target_ids(MONOLINGUAL))
            guess = LONGEST_CANDIDATE * source.sum() / target.sum() * alone
            found.append((guess.round().astype(np.int64), alone))
        if self.task == TASK and data.has_synthetic:
            sources, targets = _lengths(data, SYNTHETIC)
            found.append((sources + 1, targets))
        return found

    def reverse(self) -> "TextDataset | None":
        """One model serves all the directions that have text in their target language alone."""
        served = [data for data in self.folders if data.has_monolingual(data.target_lang)]
        if not (self.back_translates and served):
            return None
        turned = [(data.target_lang, data.source_lang) for data in served]
        tagged = turned if len(turned) > 1 else ()
        return TextDataset(self.folder.in_direction(*turned[0]), self.measure.key, tagged)

    def fingerprint(self) -> str:
        return "".join(data.fingerprint() for data in self.folders)

    def default_updates(self, updates_per_epoch: int) -> int:
        return recipe.default_updates(updates_per_epoch)

    def warmup_updates(self, updates: int) -> int:
        return recipe.warmup_updates(updates)

    def starting_checkpoint(self, path: Path) -> tuple[Path, Json]:
        require_trained_on(path, data := with_tags(self.folder, self.tagged), or_grown=True)
        checkpoint = Checkpoint.open(path, data, or_grown=True)
        checkpoint.model()  # where nothing records the dictionaries, their sizes still show
        return checkpoint.path, checkpoint.state

    def fine_tuning_rate(self, first_peak: float) -> float:
        return first_peak

    def fine_tuning_updates(self, from_scratch: int, first_training: int) -> int:
        """Half as long again, unless the first training was on far more than this data."""
        return min(from_scratch, first_training or from_scratch) // 2

    def build_task(self, arch: str) -> TranslationTask:
        data = self.folder
        return TranslationTask(TranslationConfig(), data.source_dictionary, data.target_dictionary)

    def decoding_flags(self) -> Flags:
        return flags_in(
            f"--beam {recipe.BEAM} --max-len-a {self._max_len_a} --max-len-b {MAX_LEN_B}"
        )

    def searcher(self, checkpoint: Path, split: str, flags: Flags) -> Searcher:
        device = "cpu" if "--cpu" in flags else None
        members, beam = with_fellows(checkpoint), int(str(flags["--beam"]))
        translator = Translator(members, self.folder, beam, device=device)
        translator.model.max_len = float(str(flags["--max-len-a"])), int(str(flags["--max-len-b"]))
        return TextSearcher(translator, split, checkpoint.parent, self.metrics["chrf++"])

    def test_command(self, checkpoint: Path, search: Search, flags: Flags) -> list[str]:
        data = self.folder
        if not (raw := data.raw_file("test", data.source_lang)).is_file():
            return []
        own = self.arguments()["options"] | {"references": None, "search": search.kind}
        own |= {"source_lang": data.source_lang, "target_lang": data.target_lang}
        own |= {"data": data.path.resolve(), "input": raw.resolve()}
        own["lenpen"] = None if search.kind == MBR else search.lenpen
        words = (f"--{name.replace('_', '-')}={v}" for name, v in own.items() if v is not None)
        return ["s2sdm", "translate", *map(str, with_fellows(checkpoint)), *words]

    @cached_property
    def _max_len_a(self) -> int:
        """Long enough for nearly every training pair, and still a stop to a model that loops."""
        own = (_lengths(data, "train") for data in self.folders)
        needed = (
            np.quantile((target - MAX_LEN_B) / source, FITTING_SHARE) for source, target in own
        )
        return max(2, *map(math.ceil, needed))

    def arguments(self) -> Json:
        data = self.folder
        options = dataclasses.asdict(data.options)
        if self.tagged:
            options |= {"source_lang": data.source_lang, "target_lang": data.target_lang}
        absolute = json.loads(json.dumps(options, default=lambda path: str(path.resolve())))
        return {"options": absolute, "metric": self.measure.key, "lang_pairs": spelt(self.tagged)}

    @property
    def _needs_view(self) -> bool:
        """A view has one direction. Several are validated on the folder as it is."""
        data = self.folder
        lacks_references = "valid" in data.options.references or not FolderSettings.load(data.path)
        return lacks_references and not self.tagged

    def training_path(self, run_folder: Path) -> Path:
        return run_folder / "data" if self._needs_view else self.folder.path.resolve()

    def prepare_training(self, run_folder: Path) -> None:
        """Makes a plain folder look like one of `prepare`, by links.

        Otherwise `fairseq-train` would score validation against binarised references, unknown
        tokens and all, and on other text than the test scores use.
        """
        if not self._needs_view:
            return
        data, view = self.folder, self.training_path(run_folder)
        shutil.rmtree(view, ignore_errors=True)  # its links break if the data folder moves
        view.mkdir(parents=True)
        data.save_text_processing(view)
        for pattern in ("train*", *(f"{name}.*" for name in EXTRAS)):
            for file in data.path.resolve().glob(pattern):
                (view / file.name).symlink_to(file)

        references = self.validation_references()
        write_references(view, "valid", data.target_lang, list(references.values()))
        for language, ids, dictionary in (
            (data.source_lang, data.source_ids("valid"), data.source_dictionary),
            (data.target_lang, data.target_ids("valid"), data.target_dictionary),
        ):
            prefix = view / f"valid.{data.source_lang}-{data.target_lang}.{language}"
            binarize((dictionary.string(ids[row]) for row in references), dictionary, prefix)

    def validation_references(self) -> dict[int, list[str]]:
        """Where there is no raw text, a reference with an unknown token is left out."""
        data = self.folder
        if "valid" in data.options.references or FolderSettings.load(data.path):
            return super().validation_references()
        ids, dictionary = data.target_ids("valid"), data.target_dictionary
        rows = [row for row in range(len(ids)) if dictionary.unk() not in ids[row]]
        if not rows:
            raise UserError(
                f"every validation reference in {data.path} holds unknown tokens. "
                "Give the raw text: --references valid=FILE"
            )
        return {row: [data.target_pipeline.decode(dictionary.string(ids[row]))] for row in rows}

    def can_score_test(self) -> bool:
        if not super().can_score_test():
            return False
        try:
            self.folder.all_references("test")
        except UserError as error:
            if "test" in self.folder.options.references:
                raise
            logger.warning(f"The test set will not be scored: {error}")
            return False
        return True

    def export(self, checkpoint: Path, length_penalty: float, out: Path) -> None:
        export_model(checkpoint, self.folder, out, length_penalty, (self._max_len_a, MAX_LEN_B))

    def scores(self, outputs: Sequence[str], references: References) -> dict[str, float]:
        return {key: m.corpus_score(outputs, references) for key, m in self.reported.items()}

    def wholeness(self, outputs: Sequence[str], split: str = "test") -> dict[str, float]:
        return wholeness(*self.scored_rows(outputs, split), self.metrics["chrf++"])

    def scored_rows(
        self, outputs: Sequence[str], split: str
    ) -> tuple[list[str], list[str], References]:
        """The sources, outputs and references of a split's rows that can be scored."""
        data, sources = self.folder, self.folder.sources(split)
        if split != "valid":
            return sources, list(outputs), data.all_references(split)
        rows = self.validation_references()
        return [sources[row] for row in rows], [outputs[row] for row in rows], list(rows.values())

    def signatures(self, references: References) -> dict[str, str]:
        return {key: metric.signature(references) for key, metric in self.reported.items()}

    def reference_lengths(self, references: References) -> np.ndarray:
        """In BLEU's own tokens, so that Chinese has a length too."""
        firsts = [own[0] for own in references]
        return self.metrics["bleu"].statistics(firsts, references)[:, REFERENCE_LENGTH]

    def description(self) -> Json:
        data = self.folder
        languages = {"source_lang": data.source_lang, "target_lang": data.target_lang}
        return {"path": str(data.path.resolve()), **languages, "pairs": self.sizes()}

    def examples(self, runs: Sequence[Outputs], baseline: str) -> Json:
        return {
            "paraphrased": paraphrased_pairs(runs, self.folder),
            "contrasts": contrasts(runs, baseline, self.folder),
        }


def _lengths(data: DataFolder, split: str) -> Lengths:
    return lengths_of(data.source_ids(split)), lengths_of(data.target_ids(split))
