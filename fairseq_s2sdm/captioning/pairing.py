"""Pairs each image's one hypothesis with its references, for `s2sdm score`."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from fairseq_s2sdm.captioning.files import names_its_images, read_captions, within_limit
from fairseq_s2sdm.captioning.image import CaptionedImage, NameIndex
from fairseq_s2sdm.captioning.words import caption_words, words_of_file
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.text import file_lines

logger = logging.getLogger(__name__)

TARGET = re.compile(r"T-(\d+)\t(.*)")
GENERATED = re.compile(r"D-(\d+)\t[^\t]*\t?(.*)")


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
    if len(chosen) < len(images):
        logger.warning(f"scoring the {len(chosen):,} of {len(images):,} images that have a caption")
    return list(chosen.values()), [images[number] for number in chosen]


def _generated(path: Path) -> list[str]:
    """The best hypotheses in the output of `fairseq-generate`, if that is what the file is."""
    best: dict[int, str] = {}
    if path.suffix.lower() not in (".json", ".xlsx", ".xlsm", ".gz"):
        for found in filter(None, map(GENERATED.fullmatch, file_lines(path))):
            best.setdefault(int(found[1]), within_limit(found[2], str(path)))
    if missing := set(range(len(best))) - set(best):
        raise UserError(f"{path} is cut short: it has no line D-{min(missing)}")
    return words_of_file([best[number] for number in range(len(best))])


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
    numbered = enumerate(words_of_file(list(file_lines(path))), 1)
    return [within_limit(line, f"{path}, line {number}") for number, line in numbered]


def _in_order(lines: list[str], size: int, path: Path) -> list[str]:
    if len(lines) < size or any(lines[size:]):
        raise UserError(f"{path} has {len(lines):,} captions, and the references {size:,} images")
    return lines[:size]
