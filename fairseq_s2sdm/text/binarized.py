"""fairseq's dictionaries and binarised files."""

import io
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy
import torch
from fairseq.binarizer import BinarizeSummary
from fairseq.data import Dictionary, indexed_dataset
from torch import Tensor

from fairseq_s2sdm.files import read_text
from s2sdm.errors import UserError

INDEX_HEADER_BYTES = 26


def dictionary_path(folder: Path, language: str) -> Path:
    return folder / f"dict.{language}.txt"


def load_dictionary(folder: Path, language: str) -> Dictionary:
    path = dictionary_path(folder, language)
    if not path.is_file():
        raise UserError(f"{folder} has no dictionary for {language}: {path.name} is missing")
    if not (entries := read_text(path).rstrip()):
        raise UserError(f"{path} is empty")
    try:
        return Dictionary.load(io.StringIO(entries))
    except (ValueError, RuntimeError) as error:
        raise UserError(f"{path} is not a fairseq dictionary: {error}") from None


def build_dictionary(lines: Iterable[str]) -> Dictionary:
    dictionary = Dictionary()
    for symbol, count in sorted(Counter(chain.from_iterable(map(str.split, lines))).items()):
        dictionary.add_symbol(symbol, count)
    dictionary.finalize()
    return dictionary


def binarize(lines: Iterable[str], dictionary: Dictionary, prefix: Path) -> BinarizeSummary:
    """Writes PREFIX.bin and PREFIX.idx, as `fairseq-preprocess` does."""
    summary = BinarizeSummary(replaced=Counter())
    ids, unknown = dictionary.indices, dictionary.unk()
    builder = indexed_dataset.make_builder(f"{prefix}.bin", "mmap", vocab_size=len(dictionary))
    for line in lines:
        # Quicker than `encode_line`, which fills a tensor id by id.
        symbols = line.split()
        row = [*map(ids.get, symbols, repeat(unknown)), dictionary.eos()]
        builder.add_item(torch.from_numpy(numpy.fromiter(row, numpy.int64, len(row))))
        summary.num_seq += 1
        summary.num_tok += len(row)
        if unknown in row:
            summary.replaced.update(symbol for symbol in symbols if symbol not in ids)
    builder.finalize(f"{prefix}.idx")
    return summary


def load_sentences(prefix: Path, dictionary: Dictionary) -> Sequence[Tensor]:
    """Each sentence's ids, with its end mark."""
    damaged = UserError(f"{prefix}.bin or {prefix.name}.idx is missing or damaged")
    try:
        kind = indexed_dataset.infer_dataset_impl(str(prefix))
        if kind == "mmap" and not _is_whole(Path(f"{prefix}.idx"), Path(f"{prefix}.bin")):
            raise damaged
        sentences = indexed_dataset.make_dataset(str(prefix), kind, True, dictionary)
    except (AssertionError, FileNotFoundError, ValueError):
        raise damaged from None
    if sentences is None:
        raise damaged
    return sentences


def lengths_of(sentences: Any) -> numpy.ndarray:
    """Of what `load_sentences` gave. A copy, since fairseq unmaps its own with the sentences."""
    return numpy.array(sentences.sizes, numpy.int64)


def _is_whole(index_file: Path, ids_file: Path) -> bool:
    """fairseq would notice a file that was cut short only on reaching the missing sentence."""
    if index_file.stat().st_size <= INDEX_HEADER_BYTES:
        return False
    index = indexed_dataset.MMapIndexedDataset.Index(str(index_file))
    start, length = index[len(index) - 1]
    return ids_file.stat().st_size >= start + length * numpy.dtype(index.dtype).itemsize
