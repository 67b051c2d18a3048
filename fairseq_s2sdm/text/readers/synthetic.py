"""Pairs whose sources a machine has made, as by back-translation elsewhere."""

import logging
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from fairseq_s2sdm.text.cleaning import fault_of_text, is_copy, without_held_out
from fairseq_s2sdm.text.content import CorpusFile, checked_entries
from fairseq_s2sdm.text.folder import SYNTHETIC
from fairseq_s2sdm.text.readers.corpus import read_examples
from fairseq_s2sdm.text.readers.sides import pairs_of
from fairseq_s2sdm.text.spellings import Spellings
from fairseq_s2sdm.text.text import Example, Pair
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)


def read_synthetic(
    paths: Sequence[Path],
    corpus: Mapping[str, Sequence[Example]],
    spellings: Spellings,
    columns: Sequence[str] | None,
    trusted: Collection[Path],
) -> list[Pair]:
    """They are checked as loosely as a word list is, since a machine's text may be poor."""
    given: list[Pair] = []
    for path in paths:
        rows, lines = read_examples(path, spellings.languages, columns, spellings=spellings)
        if not (file := CorpusFile(SYNTHETIC, path, rows, lines)).pairs:
            raise UserError(f"{file} holds no pairs")
        given += pairs_of(rows if path in trusted else checked_entries(file, spellings))
    real = set(corpus["train"])
    new = [pair for pair in dict.fromkeys(given) if pair not in real]
    if not (kept := [pair for pair in new if not (fault_of_text(pair) or is_copy(*pair))]):
        raise UserError("--synthetic has no pair that --train lacks")
    if unfit := len(given) - len(kept):
        logger.warning(f"--synthetic: left out {unfit:,} repeated, empty or untranslated pairs")
    held_out = {split: rows for split, rows in corpus.items() if split != "train"}
    return without_held_out(kept, held_out, "machine-made")
