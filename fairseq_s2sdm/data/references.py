"""Checks on the references that a user gives with --references."""

from collections.abc import Sequence
from pathlib import Path

from fairseq_s2sdm.data.pipeline import TextPipeline
from fairseq_s2sdm.data.subwords import CONTINUED, WORD_START
from fairseq_s2sdm.data.tokenizers import shows_moses
from fairseq_s2sdm.errors import UserError

SUBWORD_LINES_SHARE = 0.05  # real text may spell a subword mark now and then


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
