"""Reads an n-best list one sentence at a time: Moses' format, or `fairseq-generate`'s output."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.files import file_lines
from fairseq_s2sdm.text.text import normalize

MOST_HYPOTHESES = 100_000  # for one sentence
FAIRSEQ_LINE = re.compile(r"H-(\d{1,10})\s+(\S+)(.*)")
MOSES_START = re.compile(r"(?![A-Z]-\d)\S* ?\|\|\|")
MOSES_FORM = "NUMBER ||| TEXT ||| FEATURES ||| SCORE"


@dataclass(frozen=True)
class Hypothesis:
    sentence: int  # its source's line, from 0
    text: str
    features: str
    score: float
    from_fairseq: bool
    line: int  # in the list, from 1


def read_nbest(path: Path, sentences: int) -> Iterator[list[Hypothesis]]:
    """Sentences may come in any order, but each one's hypotheses must be together."""
    seen: set[int] = set()
    for sentence, group in groupby(_hypotheses(path), lambda each: each.sentence):
        hypotheses = list(islice(group, MOST_HYPOTHESES + 1))
        place = f"{path}, line {hypotheses[0].line},"
        if sentence >= sentences:
            raise UserError(
                f"{place} is for sentence {sentence}, but the source has {sentences:,} lines, "
                "numbered from 0"
            )
        if sentence in seen:
            raise UserError(f"{place} returns to sentence {sentence}: keep its hypotheses together")
        if len(hypotheses) > MOST_HYPOTHESES:
            raise UserError(f"{place} starts a list over the limit of {MOST_HYPOTHESES:,}")
        seen.add(sentence)
        yield hypotheses
    if not seen:
        raise UserError(f"{path} has no lines of `{MOSES_FORM}`, nor H- lines of fairseq-generate")


def _hypotheses(path: Path) -> Iterator[Hypothesis]:
    is_moses = False
    for number, line in enumerate(map(normalize, file_lines(path, any_size=True)), 1):
        is_moses = is_moses or bool(MOSES_START.match(line))
        if is_moses and line:
            fields = [field.strip() for field in line.split("|||")]
            if len(fields) < 4 or not re.fullmatch(r"\d{1,10}", fields[0]):
                raise UserError(f"{path}, line {number}, is not `{MOSES_FORM}`")
            score = _score(fields[3], path, number)
            yield Hypothesis(int(fields[0]), fields[1], fields[2], score, False, number)
        elif found := FAIRSEQ_LINE.fullmatch(line):  # its other lines, and its log, are skipped
            score, features = _score(found[2], path, number), f"fairseq= {found[2]}"
            yield Hypothesis(int(found[1]), found[3].strip(), features, score, True, number)


def _score(text: str, path: Path, number: int) -> float:
    try:
        score = float(text)
    except ValueError:
        score = math.nan
    if not math.isfinite(score):
        raise UserError(f"{path}, line {number}: the score {text[:40]!r} is not a finite number")
    return score
