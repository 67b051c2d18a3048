"""A bilingual word list, as one pair for each sense of an entry."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

from fairseq_s2sdm.text.cleaning import HeldOutText, fault_of_text
from fairseq_s2sdm.text.content import CorpusFile, checked_entries
from fairseq_s2sdm.text.readers.corpus import read_examples
from fairseq_s2sdm.text.readers.sides import pairs_of
from fairseq_s2sdm.text.senses import senses, word_shares
from fairseq_s2sdm.text.spellings import Spellings
from fairseq_s2sdm.text.text import Pair
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)


def read_word_list(
    paths: Sequence[Path],
    spellings: Spellings,
    held_out: HeldOutText,
    columns: Sequence[str] | None,
    trusted: Collection[Path],
) -> list[Pair]:
    pairs: dict[Pair, bool] = {}  # whether each, or the entry that it is from, is held out
    shares = list(map(word_shares, spellings.texts))
    for path in paths:
        try:
            rows, lines = read_examples(path, spellings.languages, columns, spellings=spellings)
            if path not in trusted:
                rows = checked_entries(CorpusFile("dictionary", path, rows, lines), spellings)
        except UserError as problem:
            raise UserError(str(problem).replace("--columns", "--dictionary-columns")) from None
        if not (entries := [entry for entry in pairs_of(rows) if not fault_of_text(entry)]):
            raise UserError(f"--dictionary {path} holds no entries")
        own = [(entry, pair) for entry in entries for pair in senses(entry, shares)]
        spoilt = held_out.rows_holding([entry for entry, _ in own])
        pairs |= {p: n in spoilt or any(map(held_out.has, p)) for n, (_, p) in enumerate(own)}
    kept = [pair for pair, is_held_out in pairs.items() if not is_held_out]
    if paths and not kept:
        raise UserError("every entry of --dictionary is a validation or test sentence")
    if leaks := len(pairs) - len(kept):
        logger.warning(
            f"--dictionary: left out {leaks:,} entries that are validation or test sentences"
        )
    return kept
