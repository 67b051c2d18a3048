"""Raw text in and raw text out, through fairseq's beam search."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path

import torch
from fairseq import utils
from fairseq.dataclass.configs import GenerationConfig

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.inference.ensemble import Ensemble
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.languages import WRITTEN_WITHOUT_SPACES
from fairseq_s2sdm.text.pipeline import TextPipeline, shows_moses
from fairseq_s2sdm.text.settings import TextOptions
from fairseq_s2sdm.text.subwords import CONTINUED, WORD_START

logger = logging.getLogger(__name__)

MAX_BEAM, MAX_LENPEN = 100, 10
MAX_PART_SUBWORDS = 250  # `prepare` trains on nothing longer
BEAM_SUBWORDS_PER_BATCH = 10_000
SENTENCE_ENDS = tuple(".!?。！？।؟።")

Beam = list[tuple[list[int], float]]  # ids with the end mark, and their log-probability
Progress = Callable[[float], object]


class Translator:
    """Translates with a checkpoint or a model folder, or with an ensemble of several.

    `data` is the folder with the dictionaries, if they have moved since training. `options`
    describes the text of a plain `fairseq-preprocess` folder. `lenpen` is fairseq's length
    penalty: by default the one that the model carries, or its members' mean for an ensemble.
    A GPU is used if there is one.
    """

    def __init__(
        self,
        checkpoints: Path | str | Sequence[Path | str],
        data: DataFolder | Path | str | None = None,
        beam: int = 5,
        *,
        lenpen: float | None = None,
        options: TextOptions | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        if not 1 <= beam <= MAX_BEAM:
            raise UserError(f"--beam {beam} is outside 1 to {MAX_BEAM}")
        self.ensemble = ensemble = Ensemble(checkpoints, data, options, device)
        self.data, self._task = ensemble.data, ensemble.task
        self.lenpen = ensemble.lenpen if lenpen is None else lenpen
        if not abs(self.lenpen) <= MAX_LENPEN:
            raise UserError(f"--lenpen {self.lenpen} is outside -{MAX_LENPEN} to {MAX_LENPEN}")
        search = GenerationConfig(beam=beam, unnormalized=True)
        self._generator = self._task.build_generator(ensemble.models, search)
        self._limit = min(ensemble.longest_source, MAX_PART_SUBWORDS)

    def translate(self, lines: Iterable[str], progress: Progress | None = None) -> list[str]:
        """One translation a line, in order. An empty line gives an empty one.

        After each batch, `progress` is told what share of the whole text that batch was.
        """
        if isinstance(lines, str):
            raise UserError("translate takes a list of lines: write translate([text])")
        subwords = [self._source_pipeline.encode(line).split() for line in lines]
        return self._translate(subwords, [self.lenpen], progress)[self.lenpen]

    def translate_split(self, split: str) -> list[str]:
        """Translates the data folder's binarised sources, which needs no subword model."""
        return self.translate_split_at(split, [self.lenpen])[self.lenpen]

    def translate_split_at(self, split: str, lenpens: Sequence[float]) -> dict[float, list[str]]:
        """One search serves all length penalties, which only rank its finished hypotheses."""
        ids, dictionary = self.data.source_ids(split), self.data.source_dictionary
        return self._translate(
            [dictionary.string(ids[i]).split() for i in range(len(ids))], lenpens
        )

    @cached_property
    def _source_pipeline(self) -> TextPipeline:
        pipeline = self.data.source_pipeline
        symbols = [*pipeline.vocabulary, *self.data.target_pipeline.vocabulary]
        if not pipeline.settings.tokenizer and shows_moses(symbols):
            logger.warning("the model's data was tokenised: for raw text add --tokenizer moses")
        return pipeline

    def _translate(
        self, lines: Sequence[list[str]], lenpens: Sequence[float], progress: Progress | None = None
    ) -> dict[float, list[str]]:
        parts = [[line[part] for part in cut_to_fit(line, self._limit)] for line in lines]
        if long := sum(len(cut) > 1 for cut in parts):
            logger.warning(f"lines over {self._limit} subwords, translated in parts: {long}")
        beams = self._search([part for cut in parts for part in cut], progress)
        space = "" if self.data.target_pipeline.language in WRITTEN_WITHOUT_SPACES else " "
        translations = {}
        for lenpen in lenpens:
            texts = iter([self._best_text(beam, lenpen) for beam in beams])
            translations[lenpen] = [space.join(islice(texts, len(cut))).strip() for cut in parts]
        return translations

    def _search(self, sentences: Sequence[list[str]], progress: Progress | None) -> list[Beam]:
        if not sentences:
            return []
        encode = self.data.source_dictionary.encode_line
        ids = [encode(" ".join(s), add_if_not_exist=False).long() for s in sentences]
        dataset = self._task.build_dataset_for_inference(ids, [len(row) for row in ids])
        dataset.left_pad_source = self._task.cfg.left_pad_source
        dataset.shuffle = False
        budget = max(BEAM_SUBWORDS_PER_BATCH // self._generator.beam_size, self._limit + 1)
        beams: list[Beam] = [[] for _ in sentences]
        for rows in dataset.batch_by_size(dataset.ordered_indices(), max_tokens=budget):
            batch = dataset.collater([dataset[row] for row in rows])
            batch = utils.apply_to_sample(lambda tensor: tensor.to(self.ensemble.device), batch)
            # fairseq's default would cut the translation of a long sentence short.
            width = batch["net_input"]["src_tokens"].size(1)
            a, b = self.ensemble.max_len
            self._generator.max_len_b = int(a * width + b) if a else max(b, 2 * width)
            found = self._task.inference_step(self._generator, self.ensemble.models, batch)
            for row, hypotheses in zip(batch["id"].tolist(), found, strict=True):
                beams[row] = [
                    (each["tokens"].tolist(), float(each["score"])) for each in hypotheses
                ]
            if progress:
                progress(batch["ntokens"] / dataset.src_sizes.sum())
        return beams

    def _best_text(self, beam: Beam, lenpen: float) -> str:
        tokens, _ = max(beam, key=lambda each: each[1] / len(each[0]) ** lenpen)
        return self.data.target_pipeline.decode(self.data.target_dictionary.string(tokens))


def cut_to_fit(subwords: Sequence[str], limit: int) -> list[slice]:
    """Cuts an over-long line after each sentence, and an over-long sentence between words."""
    if len(subwords) <= limit:
        return [slice(0, len(subwords))] if subwords else []
    ends = [i for i, subword in enumerate(subwords[:-1], 1) if subword.endswith(SENTENCE_ENDS)]
    return [
        part
        for start, stop in pairwise([0, *ends, len(subwords)])
        for part in _between_words(subwords, start, stop, limit)
    ]


def _between_words(subwords: Sequence[str], start: int, stop: int, limit: int) -> Iterator[slice]:
    while stop - start > limit:
        places = range(start + limit, start, -1)
        word_starts = [i for i in places if subwords[i].startswith(WORD_START)] or [
            i for i in places if not subwords[i - 1].endswith(CONTINUED)
        ]
        cut = word_starts[0] if word_starts else start + limit
        yield slice(start, cut)
        start = cut
    yield slice(start, stop)
