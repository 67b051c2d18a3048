"""COCO's caption evaluation: each image's one hypothesis against its references, in points."""

import importlib.util
import logging
import re
import shutil
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from fairseq.data import Dictionary
from rapidfuzz.distance import LCSseq
from sacrebleu.metrics import BLEU

from fairseq_s2sdm.captioning.caption_files import (
    JSON_ENDINGS,
    CaptionedImage,
    NameIndex,
    names_its_images,
    read_captions,
    within_limit,
)
from fairseq_s2sdm.captioning.words import caption_words, words_of_file
from fairseq_s2sdm.files import file_lines
from fairseq_s2sdm.metrics.cider import CiderD, WordIds
from fairseq_s2sdm.metrics.translation import References
from fairseq_s2sdm.text.hypotheses import ending, generated, one_column
from fairseq_s2sdm.text.readers.tables import WORKBOOKS
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

NAMES = {
    **{f"bleu{order}": f"BLEU-{order}" for order in (1, 2, 3, 4)},
    "cider": "CIDEr-D",
    "rouge_l": "ROUGE-L",
    "meteor": "METEOR",
}
RECALL_WEIGHT = 1.2**2
TARGET = re.compile(r"T-(\d+)\t(.*)")


def caption_scores(hypotheses: Sequence[str], references: References) -> dict[str, float]:
    """All but METEOR."""
    whole = BLEU(tokenize="none", force=True).corpus_score(
        hypotheses, list(zip_longest(*references))
    )
    scores = {
        f"bleu{order}": BLEU.compute_bleu(
            whole.counts, whole.totals, whole.sys_len, whole.ref_len, max_ngram_order=order
        ).score
        for order in (1, 2, 3, 4)
    }
    return scores | {
        "cider": float(cider_of_each(hypotheses, references).mean()),
        "rouge_l": 100 * fmean(map(_rouge_l, hypotheses, references)),
    }


def cider_of_each(hypotheses: Sequence[str], references: References) -> np.ndarray:
    """These references alone decide how rare an n-gram is."""
    pairs = zip(hypotheses, references, strict=True)
    ids = WordIds([[hypothesis, *own] for hypothesis, own in pairs], Dictionary())
    cider = CiderD((block[:, 1:] for block in ids.blocks(end=False)), ids.pad)
    scores = [cider(block[:, :1], block[:, 1:]) for block in ids.blocks(end=False)]
    return 100 * torch.cat(scores).double().flatten().numpy()


def _rouge_l(hypothesis: str, references: Sequence[str]) -> float:
    words, others = hypothesis.split(), [reference.split() for reference in references]
    shared = [LCSseq.similarity(words, other) for other in others]
    if not any(shared):
        return 0.0
    precision = max(shared) / len(words)
    recall = max(count / len(other) for count, other in zip(shared, others, strict=True))
    return (1 + RECALL_WEIGHT) * precision * recall / (recall + RECALL_WEIGHT * precision)


def meteor_needs() -> list[str]:
    """What is missing for METEOR."""
    present = {
        "Java": shutil.which("java"),
        'the extra "fairseq-s2sdm[meteor]"': importlib.util.find_spec("pycocoevalcap"),
    }
    return [name for name, found in present.items() if not found]


def meteor(hypotheses: Sequence[str], references: References) -> float:
    from pycocoevalcap.meteor.meteor import Meteor

    scorer = Meteor()
    try:
        ours = {number: [hypothesis] for number, hypothesis in enumerate(hypotheses)}
        return 100 * scorer.compute_score(dict(enumerate(references)), ours)[0]
    except (ValueError, OSError):
        scorer.lock.release()  # or its destructor would wait for ever
        scorer.meteor_p.kill()
        cause = scorer.meteor_p.stderr.readline().decode(errors="replace").strip()
        raise UserError(f"METEOR's Java program failed ({cause}). Add --no-meteor.") from None


def read_pairs(
    hypothesis_file: Path, reference_files: Sequence[Path]
) -> tuple[list[str], list[CaptionedImage]]:
    """Only the images that have a hypothesis, as in COCO's evaluation."""
    images = _references(reference_files)
    if hypothesis_file.is_file() and (lines := _generated(hypothesis_file)):
        hypotheses = _in_order(lines, len(images), hypothesis_file)
        _require_same_split(hypothesis_file, images)
    elif names_its_images(hypothesis_file):
        hypotheses, images = _by_name(hypothesis_file, images)
    else:
        hypotheses = _in_order(_lines(hypothesis_file), len(images), hypothesis_file)
    for image in images:
        image.captions = list(filter(None, image.captions))
        if not image.captions:
            raise UserError(f"{image.name} has no reference in {reference_files[0]}")
    return hypotheses, images


def _references(files: Sequence[Path]) -> list[CaptionedImage]:
    """Plain files give one reference each, line for line."""
    images: dict[str, CaptionedImage] = {}
    named = [names_its_images(file) for file in files]
    if any(named) != all(named):
        raise UserError("--references mixes plain lines with files that name their images")
    for file in files:
        if all(named):
            found = read_captions(file)
        else:
            lines = _lines(file)
            size = len(images) or max((n for n, line in enumerate(lines, 1) if line), default=1)
            numbered = enumerate(_in_order(lines, size, file), 1)
            found = [CaptionedImage(n, f"line {n}", [line]) for n, line in numbered]
        for image in found:
            images.setdefault(image.name, CaptionedImage(image.id, image.name))
            images[image.name].captions += image.captions
    return list(images.values())


def _by_name(path: Path, images: list[CaptionedImage]) -> tuple[list[str], list[CaptionedImage]]:
    index, chosen = NameIndex.of(images), {}
    for hypothesis in read_captions(path):
        if (number := index.find(hypothesis.name)) is None:
            raise UserError(f"{path} has the image {hypothesis.name}, and the references do not")
        if number in chosen or len(hypothesis.captions) != 1:
            raise UserError(f"{path} must have one caption for {hypothesis.name}")
        chosen[number] = hypothesis.captions[0]
    scored = NameIndex((images[number].name, number) for number in chosen)
    for image in (image for number, image in enumerate(images) if number not in chosen):
        if (twin := scored.find(image.name)) is not None:
            raise UserError(
                f"the references have both {images[twin].name} and {image.name}. If that is one "
                "image, give it one name; if two, give each a hypothesis."
            )
    if len(chosen) < len(images):
        logger.warning(f"scoring the {len(chosen):,} of {len(images):,} images that have a caption")
    return list(chosen.values()), [images[number] for number in chosen]


def _generated(path: Path) -> list[str]:
    if ending(path) in (*JSON_ENDINGS, *WORKBOOKS):
        return []
    best = generated(list(file_lines(path)), path)
    return words_of_file([within_limit(line, str(path)) for line in best])


def _require_same_split(path: Path, images: Sequence[CaptionedImage]) -> None:
    """Validation and test are often of one size, but `fairseq-generate` prints a reference too."""
    agreeing = []
    for found in filter(None, map(TARGET.fullmatch, file_lines(path))):
        pattern = re.escape(caption_words(found[2])).replace("<unk>", r"\S+")
        captions = images[int(found[1]) % len(images)].captions
        agreeing.append(any(re.fullmatch(pattern, caption) for caption in captions))
    if 2 * sum(agreeing) < len(agreeing):
        raise UserError(f"the T- lines of {path} are not these references: is it of another split?")


def _lines(path: Path) -> list[str]:
    numbered = enumerate(words_of_file(one_column(list(file_lines(path)), path)), 1)
    return [within_limit(line, f"{path}, line {number}") for number, line in numbered]


def _in_order(lines: list[str], size: int, path: Path) -> list[str]:
    if len(lines) < size or any(lines[size:]):
        raise UserError(f"{path} has {len(lines):,} captions, and the references {size:,} images")
    return lines[:size]
