"""Text in one language, less what must not be trained on."""

import logging
import random
import statistics
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import regex

from fairseq_s2sdm.text.cleaning import MAX_CHARACTERS, ContentError, HeldOutText, spelling_of
from fairseq_s2sdm.text.spellings import CLOSE, Spellings, require_language, sample_of
from fairseq_s2sdm.text.text import Example
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

# More would cost its back-translation, and be seen about once beside the repeated pairs.
MAX_LINES_A_PAIR = 20
SAMPLE_LINES = 1000
LONG_LINE = 3  # times the median training sentence; such a line may be a paragraph
BETWEEN_SENTENCES = regex.compile(r"(?<=\w{3}\p{Sentence_Terminal}) (?!\p{Ll})|(?<=[。！？])(?=\w)")
LETTER = regex.compile(r"\p{L}")


def fit_sentences(
    texts: Mapping[Path, Sequence[str]],
    side: int,
    train: Sequence[Example],
    spellings: Spellings,
    held_out: HeldOutText,
    trusted: Collection[Path],
) -> list[str]:
    """`side` is 0 for the source language and 1 for the target."""
    trained = [pair[side] for pair in train]
    language, other = spellings.languages[side], spellings.languages[1 - side]
    lines, faults = list[str](), Counter[str]()
    for path, own in texts.items():
        if not own:
            raise UserError(f"--monolingual {path} holds no sentences")
        if path not in trusted:
            _require_side(path, own, side, spellings)
        if split := held_out.split_within(found := held_out.found_in(own)):
            raise UserError(
                f"--monolingual {path} holds the {split} set, so a model would be scored on text "
                "that it was trained on. Take those sentences out of it."
            )
        spoilt = set().union(*found.values())
        faults += Counter({"hold a validation or test sentence": len(spoilt)})
        lines += [line for number, line in enumerate(own) if number not in spoilt]

    long, most = LONG_LINE * statistics.median(map(len, trained)), MAX_LINES_A_PAIR * len(trained)
    seen, kept = set(map(spelling_of, trained)), list[str]()
    random.Random(1).shuffle(lines)
    for start in range(0, len(lines), SAMPLE_LINES):
        sentences = [
            sentence
            for line in lines[start : start + SAMPLE_LINES]
            for sentence in (BETWEEN_SENTENCES.split(line) if len(line) > long else [line])
        ]
        for sentence, its_side in zip(sentences, spellings.sides_of(sentences), strict=True):
            if (spelling := spelling_of(sentence)) in seen:
                faults["repeat another or a training sentence"] += 1
            elif len(sentence) > MAX_CHARACTERS:
                faults[f"are over {MAX_CHARACTERS:,} characters"] += 1
            elif not LETTER.search(sentence):
                faults["have no letters"] += 1
            elif its_side == 1 - side:
                faults[f"seem to be in {other}"] += 1
            else:
                kept.append(sentence)
                seen.add(spelling)
        if len(kept) > most:
            logger.info(f"{language} alone: took {most:,} sentences at random, as more add little")
            break
    causes = [f"{count:,} lines that {fault}" for fault, count in faults.items()]
    if not kept:
        raise UserError(f"--monolingual has nothing new in {language}: {'; '.join(causes)}")
    for cause in causes:
        logger.warning(f"{language} alone: left out {cause}")
    return kept[:most]


def _require_side(path: Path, lines: Sequence[str], side: int, spellings: Spellings) -> None:
    language, other = spellings.languages[side], spellings.languages[1 - side]
    found = Counter(spellings.sides_of(sample_of(lines, SAMPLE_LINES)).tolist())
    if found[1 - side] > found[side] + found[-1] / 10:
        raise ContentError(
            f"--monolingual {path} seems to be in {other}, not {language}: it starts with "
            f"{lines[0][:40]!r}. If so, give it as {other}=FILE."
        )
    require_language(f"--monolingual {path}", lines, language, [spellings.texts[side]], CLOSE)
