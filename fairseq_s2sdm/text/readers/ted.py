"""IWSLT's files of TED talks: XML for development and test, and tagged lines for training."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.text import Pair, normalize, read_text

logger = logging.getLogger(__name__)

TALK_START = re.compile(r"<url>|<doc[ >]")
METADATA = re.compile(r"</?doc[ >]|<(url|talkid|keywords|speaker|translator|reviewer)[ >]")
TRANSLATED = re.compile(r"^<(?:title|description)> ?| ?</(?:title|description)>$")


def read_segments(source_file: Path, target_file: Path) -> list[Pair]:
    sources, targets = _segments(source_file), _segments(target_file)
    if len(sources) != len(targets):
        raise UserError(
            f"the sides must be equally long, but {source_file} has {len(sources)} segments "
            f"and {target_file} has {len(targets)}"
        )
    for (ours, _), (theirs, _) in zip(sources, targets, strict=True):
        if ours != theirs:
            raise UserError(f"{source_file} has {ours} where {target_file} has {theirs}")
    return [(source, target) for (_, source), (_, target) in zip(sources, targets, strict=True)]


def is_tagged(lines: Sequence[str]) -> bool:
    return bool(TALK_START.match(next(filter(None, lines), "")))


def without_tags(pairs: Sequence[Pair], name: str) -> list[Pair]:
    """Titles and descriptions are translated, so they stay, as in fairseq's preparation."""
    kept = []
    for number, (source, target) in enumerate(pairs, 1):
        if bool(METADATA.match(source)) != bool(METADATA.match(target)):
            raise UserError(
                f"{name}, line {number}, is a talk's tag on one side and text on the other"
            )
        if not METADATA.match(source):
            kept.append((TRANSLATED.sub("", source), TRANSLATED.sub("", target)))
    logger.info(f"skipped {len(pairs) - len(kept):,} lines of talks' metadata in {name}")
    return kept


def _segments(path: Path) -> list[tuple[str, str]]:
    """Each segment's place, and its text."""
    try:
        root = ElementTree.fromstring(read_text(path).lstrip())
    except ElementTree.ParseError as error:
        raise UserError(f"{path} is not well-formed XML: {error}") from None
    return [
        (f"segment {seg.get('id')} of talk {talk.get('docid')}", normalize("".join(seg.itertext())))
        for talk in root.iter("doc")
        for seg in talk.iter("seg")
    ]
