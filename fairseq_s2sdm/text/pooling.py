"""Several prepared folders as one, with the same subwords and dictionary for all their languages.

It has the layout of `fairseq-preprocess`, so each pair of languages opens as a `DataFolder`.
"""

import hashlib
import logging
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import TypeVar

from fairseq_s2sdm.text.cleaning import HeldOutText, without_held_out
from fairseq_s2sdm.text.extras import Extras
from fairseq_s2sdm.text.folder import MONOLINGUAL, SYNTHETIC, WORD_LIST, DataFolder
from fairseq_s2sdm.text.inheritance import Inheritance
from fairseq_s2sdm.text.pipeline import TextSettings
from fairseq_s2sdm.text.preparation import Bitext, PrepareOptions, write_folder
from fairseq_s2sdm.text.text import Example, Pair, read_lines
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

POOL_PREFIX = "data-"
OTHERS = "another folder's held-out sets"

Row = TypeVar("Row", bound=Example)


def pool_folders(folders: Sequence[DataFolder], like: Inheritance | None, parent: Path) -> Path:
    """Returns a folder in `parent`. It is named by its content, and so written only once."""
    _require_compatible(folders, like)
    known = [(data.direction, data.fingerprint()) for data in folders]
    origin = hashlib.sha256(repr((known, like)).encode()).hexdigest()
    if (out := parent / f"{POOL_PREFIX}{origin[:12]}").exists():
        return out
    held_out, texts = list(map(_held_out_sets, folders)), []
    for data, own in zip(folders, held_out, strict=True):
        others = [row for sets in held_out if sets is not own for r in sets.values() for row in r]
        train, extras = _training_text(data, others)
        texts.append(Bitext({"train": train, **own}, extras, _sides(data, folders, like)))
    write_folder(texts, out, origin, like)
    return out


def _require_compatible(folders: Sequence[DataFolder], like: Inheritance | None) -> None:
    for data in folders:
        if not data.raw_file("train", data.source_lang).is_file():
            raise UserError(
                f"{data.path} has no raw training text, from which to learn subwords for all the "
                "folders. Make it with s2sdm prepare."
            )
    for first, second in combinations(folders, 2):
        if first.path.samefile(second.path):
            raise UserError(f"{second.path} is given twice")
        if {first.source_lang, first.target_lang} == {second.source_lang, second.target_lang}:
            raise UserError(
                f"{first.path} and {second.path} both hold {first.source_lang} and "
                f"{first.target_lang}. Prepare them as one folder, with several --train. "
                "For both ways, add --both-directions."
            )
    named = {str(data.path): _flags_of(data.source_pipeline.settings) for data in folders}
    named |= {"the model of --from": _flags_of(like.settings[0])} if like else {}
    for (first_name, ours), (second_name, theirs) in combinations(named.items(), 2):
        if unlike := sorted(ours ^ theirs):
            raise UserError(
                f"{first_name} and {second_name} differ in {' and '.join(unlike)}. "
                "Prepare them alike."
            )


def _flags_of(side: TextSettings) -> set[str]:
    """Those of `prepare` that change what a model reads, writes and is scored on."""
    flags = {"--lowercase": side.lowercase, "--no-tokenize": side.tokenizer == "space"}
    return {flag for flag, is_given in flags.items() if is_given}


def _sides(
    data: DataFolder, folders: Sequence[DataFolder], like: Inheritance | None
) -> Sequence[TextSettings]:
    """BPE only if every folder has it, since sentencepiece gives back any spelling."""
    if like:
        return like.sides(data.source_lang, data.target_lang)
    all_bpe = all(each.source_pipeline.settings.subwords == "bpe" for each in folders)
    is_raw = data.source_pipeline.settings.tokenizer != "space"
    options = PrepareOptions(data.source_lang, data.target_lang, None, is_raw, data.lowercased)
    return options.sides("bpe" if all_bpe else "sentencepiece")


def _held_out_sets(data: DataFolder) -> dict[str, list[Example]]:
    def rows(split: str) -> list[Example]:
        pairs = zip(data.sources(split), data.all_references(split), strict=True)
        return [(source, *references) for source, references in pairs]

    return {split: rows(split) for split in data.splits if split != "train"}


def _training_text(data: DataFolder, held_out: Sequence[Example]) -> tuple[list[Pair], Extras]:
    """Less all that holds a sentence of `held_out`."""
    train, entries = _pairs(data, "train"), _pairs(data, WORD_LIST)
    if data.trains_on_word_list:  # writing the folder appends it again
        del train[len(train) - len(entries) :]
    sets = {OTHERS: held_out} if held_out else {}
    train = without_held_out(train, sets, f"{data.direction} training")
    finder = HeldOutText(sets, ())

    def kept(rows: Sequence[Row], kind: str) -> list[Row]:
        if spoilt := finder.rows_holding(rows):
            count = f"{len(spoilt):,} {data.direction} {kind}"
            logger.warning(f"left out {count} that hold a sentence of {OTHERS}")
        return [row for number, row in enumerate(rows) if number not in spoilt]

    alone = {}
    for side, language in enumerate((data.source_lang, data.target_lang)):
        if rows := kept(list(zip(_lines(data, MONOLINGUAL, language))), "monolingual lines"):
            alone[side] = [line for (line,) in rows]
    made = kept(_pairs(data, SYNTHETIC), "machine-made pairs") if data.has_synthetic else []
    return train, Extras(kept(entries, "entries of the word list"), alone, made)


def _pairs(data: DataFolder, split: str) -> list[Pair]:
    sources, targets = (_lines(data, split, side) for side in (data.source_lang, data.target_lang))
    if len(sources) != len(targets):
        raise UserError(f"{data.raw_file(split, data.source_lang)} and its target differ in length")
    return list(zip(sources, targets, strict=True))


def _lines(data: DataFolder, split: str, language: str) -> list[str]:
    return read_lines(file) if (file := data.raw_file(split, language)).is_file() else []
