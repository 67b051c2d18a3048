"""Reading sentence pairs from a user's files."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from fairseq_s2sdm.data.splitting import split_off, warn_of_overlap
from fairseq_s2sdm.data.tables import read_table
from fairseq_s2sdm.data.text import Pair, read_lines
from fairseq_s2sdm.errors import UserError

logger = logging.getLogger(__name__)


def read_corpus(
    paths: Mapping[str, Path], languages: Sequence[str], columns: Sequence[str] | None = None
) -> dict[str, list[Pair]]:
    """`paths` has a prefix or a table for each split. Without "valid", it is split off."""
    tables = {split for split, path in paths.items() if _is_table(path, languages)}
    if columns and not tables:
        raise UserError("--columns is for a CSV, TSV or XLSX file, and none is given")
    given = {}
    for split, path in paths.items():
        is_table = split in tables
        pairs = read_table(path, languages, columns) if is_table else read_prefix(path, *languages)
        if not any(map(any, pairs)):
            raise UserError(f"--{split} {path} holds no sentences")
        given[split] = pairs
    train = given.pop("train")
    missing = [] if "valid" in given else [s for s in ("valid", "test") if s not in given]
    # A published corpus, as two files with its own validation set, is left as it is.
    if missing or "train" in tables:
        train = _without_duplicates(train)
    corpus = split_off(train, missing) if missing else {"train": train}
    warn_of_overlap(corpus["train"], given)
    return corpus | given


def read_prefix(prefix: Path, source_lang: str, target_lang: str) -> list[Pair]:
    """PREFIX.de and PREFIX.en, each plain or gzipped."""
    source_file, target_file = _side_file(prefix, source_lang), _side_file(prefix, target_lang)
    if source_file is None or target_file is None:
        name = f"{prefix}.{target_lang if source_file else source_lang}"
        table = "" if source_file or target_file else f"{prefix}, "
        raise UserError(f"there is no file {table}{name} or {name}.gz")
    sources, targets = read_lines(source_file), read_lines(target_file)
    if len(sources) != len(targets) and _text_length(sources) != _text_length(targets):
        raise UserError(
            f"the sides must be equally long, but {source_file} has {len(sources)} lines "
            f"and {target_file} has {len(targets)}"
        )
    return list(zip(sources, targets, strict=False))


def _text_length(lines: Sequence[str]) -> int:
    """Without the empty lines that an editor leaves at the end of one file."""
    return next((length for length in range(len(lines), 0, -1) if lines[length - 1]), 0)


def _is_table(path: Path, languages: Sequence[str]) -> bool:
    if not path.is_file() or all(_side_file(path, language) for language in languages):
        return False
    prefix, _, ending = str(path).removesuffix(".gz").rpartition(".")
    if ending in languages and all(_side_file(Path(prefix), language) for language in languages):
        raise UserError(f"{path} is one side of a corpus: give its prefix, {prefix}")
    return True


def _side_file(prefix: Path, language: str) -> Path | None:
    files = (Path(f"{prefix}.{language}{ending}") for ending in ("", ".gz"))
    return next(filter(Path.is_file, files), None)


def _without_duplicates(pairs: list[Pair]) -> list[Pair]:
    distinct = list(dict.fromkeys(pairs))
    if len(distinct) < len(pairs):
        logger.info(f"dropped {len(pairs) - len(distinct):,} duplicate training pairs")
    return distinct
