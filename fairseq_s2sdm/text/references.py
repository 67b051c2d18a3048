"""Reading references, and checking those that a user gives with --references."""

from collections.abc import Sequence
from pathlib import Path

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.pipeline import TextPipeline
from fairseq_s2sdm.text.subwords import CONTINUED, WORD_START
from fairseq_s2sdm.text.text import read_lines
from fairseq_s2sdm.text.tokenizers import shows_moses

SUBWORD_LINES_SHARE = 0.05  # real text may spell a subword mark now and then


def read_references(
    files: Sequence[Path], size: int, of_what: str, pipeline: TextPipeline
) -> list[list[str]]:
    """For each of `size` sentences, its line in every file."""
    texts = [aligned_lines(file, size, of_what) for file in files]
    for file, lines in zip(files, texts, strict=True):
        require_scorable(file, lines, pipeline)
    return by_sentence(texts)


def aligned_lines(path: Path, size: int, of_what: str) -> list[str]:
    lines = read_lines(path)
    if len(lines) < size or any(lines[size:]):
        raise UserError(f"{path} has {len(lines):,} lines, but {of_what} has {size:,}")
    return lines[:size]


def by_sentence(texts: Sequence[Sequence[str]]) -> list[list[str]]:
    """An empty line is a missing reference. If it counted, its length would excuse short output."""
    return [list(filter(None, lines)) or [""] for lines in zip(*texts, strict=True)]


def require_scorable(path: Path, lines: Sequence[str], pipeline: TextPipeline) -> None:
    """The file that went into `fairseq-preprocess` is the nearest to hand, and the wrong one."""
    marked = sum(f"{CONTINUED} " in line or line.startswith(WORD_START) for line in lines)
    if marked > SUBWORD_LINES_SHARE * len(lines):
        raise UserError(f"{path} holds subwords. Give --references the text from before that step.")
    for number, line in enumerate(lines, 1):
        if "<unk>" in line or "UNKNOWNTOKENINREF" in line:
            raise UserError(f"{path}, line {number}, holds an unknown token. Give the raw text.")
    stays_tokenised = not pipeline.settings.tokenizer and shows_moses(pipeline.vocabulary)
    if stays_tokenised and not shows_moses(lines):
        raise UserError(
            f"the data was tokenised by Moses, and {path} seems raw: add --tokenizer moses, "
            "or --tokenizer space to score tokenised text"
        )
