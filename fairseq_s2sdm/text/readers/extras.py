"""Reading the files of --dictionary, --monolingual and --synthetic, beside the pairs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairseq_s2sdm.text.cleaning import HeldOutText
from fairseq_s2sdm.text.extras import Extras
from fairseq_s2sdm.text.languages import folder_code, language_meant
from fairseq_s2sdm.text.monolingual import fit_sentences
from fairseq_s2sdm.text.readers.formats import plain_lines
from fairseq_s2sdm.text.readers.sides import RANGE
from fairseq_s2sdm.text.readers.synthetic import read_synthetic
from fairseq_s2sdm.text.readers.word_lists import read_word_list
from fairseq_s2sdm.text.spellings import Spellings
from fairseq_s2sdm.text.text import Example
from s2sdm.errors import UserError


@dataclass(frozen=True)
class ExtraFiles:
    word_lists: Sequence[Path] = ()
    columns: Sequence[str] | None = None  # of the word lists
    monolingual: Sequence[tuple[str, Path]] = ()  # each with its language, as the user named it
    trusted: Collection[Path] = ()
    synthetic: Sequence[Path] = ()
    synthetic_columns: Sequence[str] | None = None

    def read(
        self,
        corpus: Mapping[str, Sequence[Example]],
        languages: Sequence[str],
        own_splits: Collection[str],
    ) -> Extras:
        """`own_splits` are those of `corpus` that the user gave, and that were not split off."""
        if self.columns and not self.word_lists:
            raise UserError("--dictionary-columns needs --dictionary")
        if not (self.word_lists or self.monolingual or self.synthetic):
            return Extras()
        spellings = Spellings(corpus["train"], languages)
        held_out = HeldOutText(corpus, own_splits)
        texts: dict[int, dict[Path, list[str]]] = {0: {}, 1: {}}
        for code, path in self.monolingual:
            side = _side_of(code, languages)
            lines, _ = plain_lines(path, is_side=f".{code}" in path.suffixes)
            texts[side][path] = [line for line in lines if line not in ("", RANGE)]
        kept = {
            side: fit_sentences(own, side, corpus["train"], spellings, held_out, self.trusted)
            for side, own in texts.items()
            if own
        }
        entries = read_word_list(self.word_lists, spellings, held_out, self.columns, self.trusted)
        if not self.synthetic:
            return Extras(entries, kept)
        columns = self.synthetic_columns
        made = read_synthetic(self.synthetic, corpus, spellings, columns, self.trusted)
        return Extras(entries, kept, made)


def _side_of(code: str, languages: Sequence[str]) -> int:
    """By its code as it is spelt, or else as it is meant: `eng` and `English` for `en`."""
    for meaning in (lambda own: folder_code(own).lower(), language_meant):
        sides = [side for side in (0, 1) if meaning(languages[side]) == meaning(code)]
        if len(sides) == 1 and meaning(code):
            return sides[0]
    raise UserError(f"--monolingual {code}=: the languages are {' and '.join(languages)}")
