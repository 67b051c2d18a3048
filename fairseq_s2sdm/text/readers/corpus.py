"""A user's files, read into the splits of a corpus."""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from pathlib import Path

from fairseq_s2sdm.text.cleaning import into_splits
from fairseq_s2sdm.text.content import CorpusFile, checked
from fairseq_s2sdm.text.readers.pairs import read_table
from fairseq_s2sdm.text.readers.sides import pairs_of, read_prefix, side_file, with_ranges_joined
from fairseq_s2sdm.text.spellings import Spellings
from fairseq_s2sdm.text.text import Example, Numbered
from s2sdm.errors import UserError


def read_corpus(
    paths: Mapping[str, Sequence[Path]],
    languages: Sequence[str],
    columns: Sequence[str] | None = None,
    trusted: Collection[Path] = (),
    further: Sequence[Path] = (),
) -> dict[str, Sequence[Example]]:
    """`paths` has prefixes or tables for each split. Without "valid", it is split off.

    `further` files are read elsewhere, but may be those that `columns` is for.
    """
    tables = {path for path in chain(*paths.values(), further) if _is_table(path, languages)}
    if columns and not tables:
        raise UserError("--columns is for a file that holds both languages, and none is given")
    files = []
    for split, path in [(name, each) for name, own in paths.items() for each in own]:
        rows, lines = read_examples(path, languages, columns, is_held_out=split != "train")
        if not any(map(any, rows)):
            raise UserError(f"--{split} {path} holds no sentences")
        files.append(CorpusFile(split, path, rows, lines, path in trusted))
    given: dict[str, list[Example]] = {split: [] for split in paths}
    for file, rows in zip(files, checked(files, languages), strict=True):
        given[file.split] += rows
    is_published = "valid" in given and tables.isdisjoint(paths["train"])
    is_trial = len(files) == 2 and "valid" in given and files[0].pairs == files[1].pairs
    return into_splits(pairs_of(given.pop("train")), given, is_published, is_trial)


def read_examples(
    path: Path,
    languages: Sequence[str],
    columns: Sequence[str] | None,
    is_held_out: bool = False,
    spellings: Spellings | None = None,
) -> Numbered:
    if not _is_table(path, languages):
        return with_ranges_joined(*read_prefix(path, *languages))
    return with_ranges_joined(*read_table(path, languages, columns, is_held_out, spellings))


def _is_table(path: Path, languages: Sequence[str]) -> bool:
    if not path.is_file() or all(side_file(path, language) for language in languages):
        return False
    prefix, _, ending = str(path).removesuffix(".gz").removesuffix(".xml").rpartition(".")
    if ending in languages and all(side_file(Path(prefix), language) for language in languages):
        raise UserError(f"{path} is one side of a corpus: give its prefix, {prefix}")
    return True
