"""fairseq's translation task, with the raw text that `s2sdm prepare` keeps put to use."""

import argparse
import json
import logging
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from fairseq import utils
from fairseq.data import Dictionary
from fairseq.dataclass import FairseqDataclass
from fairseq.dataclass.utils import gen_parser_from_dataclass
from fairseq.logging import metrics
from fairseq.sequence_generator import EnsembleModel, SequenceGenerator
from fairseq.tasks import FairseqTask, LegacyFairseqTask, register_task
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from fairseq.tasks.translation_multi_simple_epoch import TranslationMultiSimpleEpochTask
from omegaconf import II
from torch import Tensor
from torch.utils.data import ConcatDataset

from fairseq_s2sdm.metrics.translation import Metric, References, metrics_for, translation_metrics
from fairseq_s2sdm.plugin.back_translated import read_proposals
from fairseq_s2sdm.plugin.cross_entropy import use_cheap_loss
from fairseq_s2sdm.plugin.data import batch_of, directions
from fairseq_s2sdm.plugin.dictionaries import keep_dictionaries
from fairseq_s2sdm.plugin.joined import join_pairs
from fairseq_s2sdm.plugin.mixture import Mixture, Part
from fairseq_s2sdm.plugin.processor import suit_processor
from fairseq_s2sdm.recipe.initialisation import align_start, spare_positions
from fairseq_s2sdm.recipe.muon import leave_embeddings_to_adam
from fairseq_s2sdm.speed import updates
from fairseq_s2sdm.speed.stepping import for_stepping
from fairseq_s2sdm.text.directions import Direction, add_tags, languages_in, parse_directions
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.settings import FolderSettings, TextOptions
from s2sdm.batch import Batch
from s2sdm.distributed import private_randomness
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

# A young model rambles on to fairseq's limit of 200 tokens, which makes validation very slow.
QUICK_SEARCH = {"beam": 1, "max_len_a": 1.5, "max_len_b": 10}
SHOWN_PAIRS = 3


@dataclass
class RecipeConfig(FairseqDataclass):
    aligned_start: bool = field(
        default=False,
        metadata={
            "help": "start a transformer with each token near its translations, and its attention "
            "on like tokens and on neighbours"
        },
    )
    spare_positions: bool = field(
        default=False,
        metadata={"help": "keep a transformer's dropout off the positions of its input"},
    )
    cpu_bfloat16: bool = field(
        default=False,
        metadata={"help": "on a CPU that can, train any model in bfloat16, as a transformer is"},
    )
    cpu_fp32: bool = field(
        default=False, metadata={"help": "on a CPU, train in fp32 even where bfloat16 is quicker"}
    )


@dataclass
class PreparedTranslationConfig(RecipeConfig, TranslationConfig):
    """The stock task's flags and some for training, so a checkpoint decodes under either task."""

    lang_pairs: str = field(
        default="",
        metadata={
            "help": "directions to train together, as de-en,de-fr. Each source then starts with "
            "the tag of its target's language"
        },
    )
    joined_share: float = field(
        default=0.0,
        metadata={"help": "the share of training batches whose pairs are joined two by two"},
    )
    synthetic_sources_path: str = field(
        default="",
        metadata={
            "help": "back-translations of the monolingual targets, as s2sdm train writes them"
        },
    )
    seed: int = II("common.seed")


class RecipeTask(FairseqTask):
    """What both of our tasks add to fairseq's: the aligned start, and cheaper updates."""

    @property
    def flags(self) -> Any:
        return self.args if isinstance(self, LegacyFairseqTask) else self.cfg

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> Any:
        keep_dictionaries(self)
        model, flags = super().build_model(cfg, from_checkpoint), self.flags
        if flags.aligned_start and not from_checkpoint:
            self.load_dataset(flags.train_subset, combine=True)  # fairseq loads it after the model
            corpora = directions(self.datasets.pop(flags.train_subset))
            align_start(model, ConcatDataset([pairs for *_, pairs in corpora]))
        if flags.spare_positions:
            spare_positions(model)
        leave_embeddings_to_adam(model)
        updates.keep_freed_memory()
        updates.use_cheap_dropout(model)
        return model

    def build_criterion(self, cfg: Any, *args: Any, **kwargs: Any) -> Any:
        criterion = super().build_criterion(cfg, *args, **kwargs)
        use_cheap_loss(criterion)
        bfloat16 = False if self.flags.cpu_fp32 else self.flags.cpu_bfloat16 or None
        suit_processor(self, criterion, bfloat16=bfloat16)
        return criterion


@register_task("s2sdm_translation", dataclass=PreparedTranslationConfig)
class PreparedTranslationTask(RecipeTask, TranslationTask):
    """Validation logs `chrf++`, `bleu`, `chrf` and `exact`, each for the whole split.

    A folder that `prepare` did not make needs `--eval-bleu`, and has the stock task's text.
    """

    def __init__(self, cfg: TranslationConfig, src_dict: Dictionary, tgt_dict: Dictionary) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        self.tagged = parse_directions(cfg.lang_pairs)
        self.directions = self.tagged or [(cfg.source_lang, cfg.target_lang)]
        self.langs = languages_in(self.tagged)
        for dictionary in (src_dict, tgt_dict):
            add_tags(dictionary, self.tagged)
        keep_dictionaries(self)
        self.folders: list[DataFolder] = []  # one for each direction, if `prepare` made the data
        self.references: dict[str, list[list[str]]] = {}
        self.split: str | None = None
        self.shows_paraphrases = False
        self.metrics = translation_metrics("en", tokenised=cfg.eval_tokenized_bleu)
        path = Path(utils.split_paths(cfg.data)[0])
        if FolderSettings.load(path) is not None:
            own = (TextOptions(source_lang=s, target_lang=t) for s, t in self.directions)
            self.folders = [DataFolder.open(path, direction) for direction in own]
            self.metrics = metrics_for(self.folders[0])
            cfg.eval_bleu = True
            if cfg.eval_bleu_args == "{}":
                cfg.eval_bleu_args = json.dumps(QUICK_SEARCH)

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> Any:
        model = super().build_model(cfg, from_checkpoint)
        if type(getattr(self, "sequence_generator", None)) is SequenceGenerator:  # of validation
            self.sequence_generator.model = EnsembleModel([for_stepping(model)])
        return model

    def word_list(self) -> list[tuple[Tensor, Tensor]]:
        """The senses of `prepare --dictionary`, with no end marks. They seed the aligner."""
        return [entry for data in self.folders for entry in data.word_list()]

    def load_dataset(self, split: str, *args: Any, **kwargs: Any) -> None:
        parts = [self._load_part(each, split, *args, **kwargs) for each in self.directions]
        if is_training := split == self.cfg.train_subset:
            self._add_synthetic(parts)
        if self.tagged or parts[0].synthetic:
            self.datasets[split] = Mixture(parts, self.cfg.seed, is_training=is_training)
        if not is_training:
            return
        updates.batch_tightly(self.datasets[split])
        if share := self.cfg.joined_share:
            join_pairs(self.datasets[split], share, min(self.max_positions()), self.cfg.seed)

    def _load_part(self, direction: Direction, split: str, *args: Any, **kwargs: Any) -> Part:
        """The stock task loads whichever direction its settings name."""
        own = self.cfg.source_lang, self.cfg.target_lang
        self.cfg.source_lang, self.cfg.target_lang = direction
        try:
            super().load_dataset(split, *args, **kwargs)
        finally:
            self.cfg.source_lang, self.cfg.target_lang = own
        return Part(direction, self.datasets[split], tagged=bool(self.tagged))

    def _add_synthetic(self, parts: list[Part]) -> None:
        path = self.cfg.synthetic_sources_path
        if path and not self.folders:
            raise UserError("--synthetic-sources-path needs a folder of s2sdm prepare")
        proposals = read_proposals(Path(path), self.folders) if path else None
        for part, data in zip(parts, self.folders, strict=False):
            part.add_synthetic(data, proposals)

    def get_batch_iterator(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        # Asking for its batches is the only sign that fairseq gives of which split comes next.
        self.split = next((name for name, d in self.datasets.items() if d is dataset), None)
        return super().get_batch_iterator(dataset, *args, **kwargs)

    def begin_valid_epoch(self, epoch: int, model: Any) -> None:
        self.shows_paraphrases = True

    def valid_step(self, sample: dict[str, Any], model: Any, criterion: Any) -> Any:
        if self.shows_paraphrases and hasattr(criterion, "paraphrase"):
            self.log_paraphrases(batch_of(sample, self), criterion)
        self.shows_paraphrases = False
        # Past the stock task, which would decode for its BLEU alone.
        loss, sample_size, log = super(TranslationTask, self).valid_step(sample, model, criterion)
        if self.cfg.eval_bleu:
            hypotheses, references = self.translate(sample, model)
            if self.cfg.eval_bleu_print_samples:
                logger.info(f"example hypothesis: {hypotheses[0]}")
                logger.info(f"example reference: {references[0][0]}")
            # An entry for each count, because ranks can only add up single numbers.
            for key, metric in self.metrics.items():
                counts = metric.statistics(hypotheses, references).sum(axis=0).tolist()
                log |= {f"_{key}_{index}": count for index, count in enumerate(counts)}
        return loss, sample_size, log

    def log_paraphrases(self, batch: Batch, criterion: Any) -> None:
        with private_randomness(batch.target.device, "shown paraphrases"):
            paraphrases = {
                side: criterion.paraphrase(side, getattr(batch, side)[:SHOWN_PAIRS])
                for side in ("source", "target")
            }
        for row in range(min(SHOWN_PAIRS, len(batch.target))):
            for side, tokens in paraphrases.items():
                logger.info(f"{side}:     {self.text(side, getattr(batch, side)[row])}")
                logger.info(f"paraphrase: {self.text(side, tokens[row])}")

    def text(self, side: str, tokens: Tensor, direction: int = 0) -> str:
        dictionary = getattr(self, f"{side}_dictionary")
        subwords = dictionary.string(utils.strip_pad(tokens, dictionary.pad()))
        if not self.folders:
            return subwords
        return getattr(self.folders[direction], f"{side}_pipeline").decode(subwords)

    def translate(self, sample: dict[str, Any], model: Any) -> tuple[list[str], References]:
        """A validation batch's translations, and their references."""
        found = self.inference_step(self.sequence_generator, [model], sample, prefix_tokens=None)
        best = [beam[0]["tokens"] for beam in found]
        if not self.folders or self.split not in self.folders[0].splits:
            # As in the stock task, an unknown token matches no other.
            references = [[self.stock_text(row, "UNKNOWNTOKENINREF")] for row in sample["target"]]
            return [self.stock_text(row, "UNKNOWNTOKENINHYP") for row in best], references
        if self.split not in self.references:
            own = (data.all_references(self.split) for data in self.folders)
            self.references[self.split] = list(chain.from_iterable(own))
        rows, dataset = sample["id"].tolist(), self.datasets[self.split]
        directions = [dataset.direction_of(row) if self.tagged else 0 for row in rows]
        texts = [self.text("target", *each) for each in zip(best, directions, strict=True)]
        return texts, [self.references[self.split][row] for row in rows]

    def stock_text(self, tokens: Tensor, unknown: str) -> str:
        ids = utils.strip_pad(tokens, self.tgt_dict.pad()).int().cpu()
        text = self.tgt_dict.string(ids, self.cfg.eval_bleu_remove_bpe, unk_string=unknown)
        return self.tokenizer.decode(text) if self.tokenizer else text

    def reduce_metrics(self, logging_outputs: list[dict[str, Any]], criterion: Any) -> None:
        super().reduce_metrics(logging_outputs, criterion)
        logs = [log for log in logging_outputs if "_exact_0" in log]
        for key, metric in self.metrics.items() if logs else ():
            names = [name for name in logs[0] if name.rpartition("_")[0] == f"_{key}"]
            for name in names:
                metrics.log_scalar_sum(name, int(sum(log[name] for log in logs)))
            metrics.log_derived(key, partial(_score_of_sums, metric, names))


@register_task("s2sdm_multilingual")
class MultilingualTask(RecipeTask, TranslationMultiSimpleEpochTask):
    """fairseq's task for several directions, with the same start and cheaper updates as above."""

    @staticmethod
    def add_args(parser: argparse.ArgumentParser) -> None:
        TranslationMultiSimpleEpochTask.add_args(parser)
        gen_parser_from_dataclass(parser, RecipeConfig())


def _score_of_sums(metric: Metric, names: list[str], meters: Any) -> float:
    return round(metric.score(np.array([[meters[name].sum for name in names]])), 2)
