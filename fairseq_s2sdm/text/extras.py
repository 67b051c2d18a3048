"""What a data folder may hold beside its pairs: a word list, text in one language, and pairs
whose sources a machine has made.

The subwords are those of the pairs alone. A word that the pairs lack is then spelt in pieces that
a model of the pairs has learnt, and the extra text adds only its new characters to the dictionary.
The word list also ends the training split, so that every criterion and task learns from it.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fairseq.data import Dictionary
from tqdm import tqdm

from fairseq_s2sdm.files import write_lines
from fairseq_s2sdm.text.binarized import binarize
from fairseq_s2sdm.text.folder import MONOLINGUAL, SYNTHETIC, WORD_LIST, raw_path
from fairseq_s2sdm.text.pipeline import TextPipeline
from fairseq_s2sdm.text.text import Example, Pair
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

USES_OF_TEXT = (
    "which only a model of the opposite direction will learn from",
    "which training will back-translate",
)


@dataclass(frozen=True)
class Extras:
    word_list: Sequence[Pair] = ()
    monolingual: Mapping[int, Sequence[str]] = field(default_factory=dict)  # 0 is the source
    synthetic: Sequence[Pair] = ()

    @property
    def tables(self) -> dict[str, Sequence[Example]]:
        """All the text, in the form of a corpus's splits."""
        texts = {f"{MONOLINGUAL}{side}": list(zip(own)) for side, own in self.monolingual.items()}
        tables = {WORD_LIST: self.word_list, **texts, SYNTHETIC: self.synthetic}
        return {name: rows for name, rows in tables.items() if rows}


NO_EXTRAS = Extras()


class EncodedExtras:
    def __init__(self, extras: Extras, pipelines: Sequence[TextPipeline]) -> None:
        self.pipelines = pipelines
        self.languages = [pipeline.settings.language for pipeline in pipelines]
        self.files: dict[tuple[str, int], list[tuple[str, str]]] = {}  # raw, and as subwords
        if extras.word_list:
            count = self._add(WORD_LIST, (0, 1), extras.word_list)
            logger.info(f"word list: {count:,} senses")
        for side, lines in extras.monolingual.items():
            count = self._add(MONOLINGUAL, (side,), list(zip(lines)))
            logger.info(f"{self.languages[side]} alone: {count:,} sentences, {USES_OF_TEXT[side]}")
        if extras.synthetic:
            count = self._add(SYNTHETIC, (0, 1), extras.synthetic)
            logger.info(f"machine-made: {count:,} pairs, which count as back-translations")

    def _add(self, name: str, sides: Sequence[int], rows: Sequence[Example]) -> int:
        kept, longest = [], self.pipelines[0].segmenter.longest
        for row in tqdm(rows, desc=f"splitting --{name} into subwords", leave=False, disable=None):
            own = [(raw, self.pipelines[s].encode(raw)) for s, raw in zip(sides, row, strict=True)]
            if all(0 < len(subwords.split()) <= longest for _, subwords in own):
                kept.append(own)
        if not kept:
            raise UserError(f"every line of --{name} is over {longest} subwords")
        if long := len(rows) - len(kept):
            logger.warning(f"--{name}: left out {long:,} lines of over {longest} subwords")
        for column, side in enumerate(sides):
            self.files[name, side] = [row[column] for row in kept]
        return len(kept)

    def entries(self) -> tuple[list[Pair], list[Pair]]:
        """The word list, raw and as subwords."""
        rows = list(zip(*(self.files.get((WORD_LIST, side), ()) for side in (0, 1)), strict=True))
        return [(s[0], t[0]) for s, t in rows], [(s[1], t[1]) for s, t in rows]

    def lines(self) -> Iterator[str]:
        """As subwords."""
        return (subwords for rows in self.files.values() for _, subwords in rows)

    def write(self, folder: Path, raw_parent: Path, dictionary: Dictionary) -> None:
        for (name, side), rows in self.files.items():
            raw_file = raw_path(raw_parent, name, self.languages[side])
            raw_file.parent.mkdir(parents=True, exist_ok=True)
            write_lines(raw_file, (raw for raw, _ in rows))
            prefix = folder / f"{name}.{'-'.join(self.languages)}.{self.languages[side]}"
            binarize((subwords for _, subwords in rows), dictionary, prefix)
