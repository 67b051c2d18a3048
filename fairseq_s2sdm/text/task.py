"""fairseq's translation task, with the raw text that `s2sdm prepare` keeps put to use."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq import utils
from fairseq.data import Dictionary
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from sacrebleu.metrics.bleu import BLEUScore
from torch import Tensor

from fairseq_s2sdm.engine.batch import Batch
from fairseq_s2sdm.engine.dictionaries import keep_dictionaries
from fairseq_s2sdm.engine.distributed import private_randomness
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.options import TextOptions
from fairseq_s2sdm.text.scoring import bleu_metric, corpus_score
from fairseq_s2sdm.text.settings import FolderSettings

logger = logging.getLogger(__name__)

# A young model rambles on to fairseq's limit of 200 tokens, which makes validation very slow.
QUICK_SEARCH = {"beam": 1, "max_len_a": 1.5, "max_len_b": 10}
SHOWN_PAIRS = 3


@dataclass
class PreparedTranslationConfig(TranslationConfig):
    """The flags of the stock task, so that a checkpoint decodes under either."""


@register_task("s2sdm_translation", dataclass=PreparedTranslationConfig)
class PreparedTranslationTask(TranslationTask):
    """On a folder that `prepare` did not make, it scores as the stock task does."""

    def __init__(self, cfg: TranslationConfig, src_dict: Dictionary, tgt_dict: Dictionary) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        keep_dictionaries(self)
        self.folder: DataFolder | None = None
        self.references: dict[str, list[list[str]]] = {}
        self.split: str | None = None
        self.shows_paraphrases = False
        path = Path(utils.split_paths(cfg.data)[0])
        if FolderSettings.load(path) is not None:
            direction = TextOptions(source_lang=cfg.source_lang, target_lang=cfg.target_lang)
            self.folder = DataFolder.open(path, direction)
            cfg.eval_bleu = True
            if cfg.eval_bleu_args == "{}":
                cfg.eval_bleu_args = json.dumps(QUICK_SEARCH)

    def get_batch_iterator(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        # Asking for its batches is the only sign that fairseq gives of which split comes next.
        self.split = next((name for name, d in self.datasets.items() if d is dataset), None)
        return super().get_batch_iterator(dataset, *args, **kwargs)

    def begin_valid_epoch(self, epoch: int, model: Any) -> None:
        self.shows_paraphrases = True

    def valid_step(self, sample: dict[str, Any], model: Any, criterion: Any) -> Any:
        if self.shows_paraphrases and hasattr(criterion, "paraphrase"):
            self.log_paraphrases(Batch.from_sample(sample, self), criterion)
        self.shows_paraphrases = False
        return super().valid_step(sample, model, criterion)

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

    def text(self, side: str, tokens: Tensor) -> str:
        dictionary = getattr(self, f"{side}_dictionary")
        subwords = dictionary.string(utils.strip_pad(tokens, dictionary.pad()))
        if self.folder is None:
            return subwords
        return getattr(self.folder, f"{side}_pipeline").decode(subwords)

    def _inference_with_bleu(self, generator: Any, sample: dict[str, Any], model: Any) -> BLEUScore:
        if self.folder is None or self.split not in self.folder.splits:
            return super()._inference_with_bleu(generator, sample, model)
        if self.split not in self.references:
            self.references[self.split] = self.folder.all_references(self.split)
        references = [self.references[self.split][index] for index in sample["id"].tolist()]
        found = self.inference_step(generator, [model], sample, prefix_tokens=None)
        hypotheses = [self.text("target", beam[0]["tokens"]) for beam in found]
        if self.cfg.eval_bleu_print_samples:
            logger.info(f"example hypothesis: {hypotheses[0]}")
            logger.info(f"example reference: {references[0][0]}")
        return corpus_score(bleu_metric(self.folder), hypotheses, references)
