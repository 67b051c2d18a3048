"""Raw text in and raw text out, through fairseq's beam search."""

import logging
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

import torch
from fairseq import utils
from fairseq.dataclass.configs import GenerationConfig

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.inference.ensemble import Ensemble
from fairseq_s2sdm.inference.long_lines import cut_to_fit
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.languages import WRITTEN_WITHOUT_SPACES
from fairseq_s2sdm.text.options import TextOptions
from fairseq_s2sdm.text.pipeline import TextPipeline
from fairseq_s2sdm.text.tokenizers import shows_moses

logger = logging.getLogger(__name__)

MAX_BEAM = 100
MAX_PART_SUBWORDS = 250  # `prepare` trains on nothing longer
BEAM_SUBWORDS_PER_BATCH = 10_000


class Translator:
    """Translates with a checkpoint or a model folder, or with an ensemble of several.

    `data` is the folder with the dictionaries, if they have moved since training. `options`
    describes the text of a plain `fairseq-preprocess` folder. A GPU is used if there is one.
    """

    def __init__(
        self,
        checkpoints: Path | str | Sequence[Path | str],
        data: DataFolder | Path | str | None = None,
        beam: int = 5,
        *,
        options: TextOptions | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        if not 1 <= beam <= MAX_BEAM:
            raise UserError(f"--beam {beam} is outside 1 to {MAX_BEAM}")
        self.ensemble = ensemble = Ensemble(checkpoints, data, options, device)
        self.data, self._task = ensemble.data, ensemble.task
        self._generator = self._task.build_generator(ensemble.models, GenerationConfig(beam=beam))
        self._limit = min(ensemble.longest_source, MAX_PART_SUBWORDS)

    def translate(self, lines: Iterable[str]) -> list[str]:
        """One translation a line, in order. An empty line gives an empty one."""
        if isinstance(lines, str):
            raise UserError("translate takes a list of lines: write translate([text])")
        return self._translate([self._source_pipeline.encode(line).split() for line in lines])

    def translate_split(self, split: str) -> list[str]:
        """Translates the data folder's binarised sources, which needs no subword model."""
        ids, dictionary = self.data.source_ids(split), self.data.source_dictionary
        return self._translate([dictionary.string(ids[i]).split() for i in range(len(ids))])

    @cached_property
    def _source_pipeline(self) -> TextPipeline:
        pipeline = self.data.source_pipeline
        symbols = [*pipeline.vocabulary, *self.data.target_pipeline.vocabulary]
        if not pipeline.settings.tokenizer and shows_moses(symbols):
            logger.warning("the model's data was tokenised: for raw text add --tokenizer moses")
        return pipeline

    def _translate(self, lines: Sequence[list[str]]) -> list[str]:
        parts = [[line[part] for part in cut_to_fit(line, self._limit)] for line in lines]
        if long := sum(len(cut) > 1 for cut in parts):
            logger.warning(f"lines over {self._limit} subwords, translated in parts: {long}")
        outputs = iter(self._search([part for cut in parts for part in cut]))
        pipeline = self.data.target_pipeline
        space = "" if pipeline.language in WRITTEN_WITHOUT_SPACES else " "
        return [space.join(map(pipeline.decode, islice(outputs, len(c)))).strip() for c in parts]

    def _search(self, sentences: Sequence[list[str]]) -> list[str]:
        """The best hypothesis for each sentence, as subwords."""
        if not sentences:
            return []
        encode = self.data.source_dictionary.encode_line
        ids = [encode(" ".join(s), add_if_not_exist=False).long() for s in sentences]
        dataset = self._task.build_dataset_for_inference(ids, [len(row) for row in ids])
        dataset.left_pad_source = self._task.cfg.left_pad_source
        dataset.shuffle = False
        budget = max(BEAM_SUBWORDS_PER_BATCH // self._generator.beam_size, self._limit + 1)
        best = [""] * len(sentences)
        for rows in dataset.batch_by_size(dataset.ordered_indices(), max_tokens=budget):
            batch = dataset.collater([dataset[row] for row in rows])
            batch = utils.apply_to_sample(lambda tensor: tensor.to(self.ensemble.device), batch)
            # fairseq's default would cut the translation of a long sentence short.
            width = batch["net_input"]["src_tokens"].size(1)
            self._generator.max_len_b = max(GenerationConfig.max_len_b, 2 * width)
            beams = self._task.inference_step(self._generator, self.ensemble.models, batch)
            for row, hypotheses in zip(batch["id"].tolist(), beams, strict=True):
                best[row] = self.data.target_dictionary.string(hypotheses[0]["tokens"].cpu())
        return best
