"""Reads an n-best list a sentence at a time: Moses', `fairseq-generate`'s or our own."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice
from pathlib import Path

from fairseq_s2sdm.files import file_lines
from fairseq_s2sdm.text.text import normalize
from s2sdm.errors import UserError

MOST_HYPOTHESES = 100_000  # for one sentence
FAIRSEQ_LINE = re.compile(r"H-(\d{1,10})\s+(\S+)(.*)")
MOSES_START = re.compile(r"(?![A-Z]-\d)\S* ?\|\|\|")
OUR_LINE = re.compile(r"(\d{1,10})\t([^\t]*)(?:\t([01]\.\d+))?")
LEAST_CONFIDENCE = 1e-4
MOSES_FORM = "NUMBER ||| TEXT ||| FEATURES ||| SCORE"


@dataclass(frozen=True)
class Hypothesis:
    sentence: int  # its source's line, from 0
    text: str
    features: str
    score: float
    per_token: bool  # its score is in bits for each token, as fairseq's are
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
        raise UserError(
            f"{path} has no lines of `{MOSES_FORM}`, nor H- lines of fairseq-generate, nor those "
            "of s2sdm translate --nbest"
        )


def _hypotheses(path: Path) -> Iterator[Hypothesis]:
    lines = enumerate(file_lines(path, any_size=True), 1)
    first = next((each for each in lines if each[1].strip()), (1, ""))
    is_ours = OUR_LINE.fullmatch(first[1]) or first[1].startswith('{"line"')
    is_ours = is_ours and not MOSES_START.match(normalize(first[1]))
    return (_ours if is_ours else _theirs)(chain([first], lines), path)


def _ours(lines: Iterable[tuple[int, str]], path: Path) -> Iterator[Hypothesis]:
    """The score is the logarithm of the confidence, and the same for all if there is none."""
    for number, line in lines:
        if not line.strip():
            continue
        try:
            if found := OUR_LINE.fullmatch(line):
                place, text, confidence = int(found[1]), found[2], float(found[3] or 1)
            else:
                record = json.loads(line)
                place, text = int(record["line"]), record["translation"]
                confidence = float(record["confidence"])
            text, score = normalize(text), math.log2(max(confidence, LEAST_CONFIDENCE))
        except (ValueError, KeyError, TypeError):
            place = 0
        if place < 1:
            raise UserError(f"{path}, line {number}, is not one of s2sdm translate --nbest")
        yield Hypothesis(place - 1, text, f"confidence= {confidence:g}", score, True, number)


def _theirs(lines: Iterable[tuple[int, str]], path: Path) -> Iterator[Hypothesis]:
    is_moses = False
    for number, line in ((number, normalize(raw)) for number, raw in lines):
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
