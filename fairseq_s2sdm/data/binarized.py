"""fairseq's dictionaries and binarised files."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from fairseq.binarizer import BinarizeSummary, VocabularyDatasetBinarizer
from fairseq.data import Dictionary, indexed_dataset
from torch import Tensor

from fairseq_s2sdm.errors import UserError


def dictionary_path(folder: Path, language: str) -> Path:
    return folder / f"dict.{language}.txt"


def load_dictionary(folder: Path, language: str) -> Dictionary:
    path = dictionary_path(folder, language)
    if not path.is_file():
        raise UserError(f"{folder} has no dictionary for {language}: {path.name} is missing")
    try:
        return Dictionary.load(str(path))
    except Exception as error:  # fairseq raises a bare Exception for a wrong encoding
        raise UserError(f"{path} is not a fairseq dictionary: {error}") from None


def build_dictionary(lines: Iterable[str]) -> Dictionary:
    dictionary = Dictionary()
    for symbol, count in sorted(Counter(s for line in lines for s in line.split()).items()):
        dictionary.add_symbol(symbol, count)
    dictionary.finalize()
    return dictionary


def binarize(lines: Iterable[str], dictionary: Dictionary, prefix: Path) -> BinarizeSummary:
    """Writes PREFIX.bin and PREFIX.idx, as `fairseq-preprocess` does."""
    binarizer, summary = VocabularyDatasetBinarizer(dictionary), BinarizeSummary()
    builder = indexed_dataset.make_builder(f"{prefix}.bin", "mmap", vocab_size=len(dictionary))
    for line in lines:
        builder.add_item(binarizer.binarize_line(line, summary))
    builder.finalize(f"{prefix}.idx")
    return summary


def load_sentences(prefix: Path, dictionary: Dictionary) -> Sequence[Tensor]:
    """Each sentence's ids, with its end mark."""
    kind = indexed_dataset.infer_dataset_impl(str(prefix))
    sentences = indexed_dataset.make_dataset(str(prefix), kind, True, dictionary)
    if sentences is None:
        raise UserError(f"{prefix}.bin or {prefix.name}.idx is missing or damaged")
    return sentences


def language_pairs(folder: Path) -> list[tuple[str, str]]:
    """The directions that the names of the files show, as in train.de-en.de.idx."""
    names = (path.name.split(".") for path in folder.iterdir())
    pairs = {
        (pair[0], pair[1])
        for parts in names
        if len(parts) >= 3 and len(pair := parts[1].split("-")) == 2 and parts[2] in pair
    }
    return sorted(pairs)
