"""From images with captions to a folder that `s2sdm_captioning` trains on."""

import dataclasses
import hashlib
import json
import logging
from collections import Counter
from pathlib import Path

from fairseq.data import Dictionary

from fairseq_s2sdm.captioning.folder import (
    DICTIONARY_FILE,
    FORMAT_VERSION,
    SETTINGS_FILE,
    CaptionFolder,
)
from fairseq_s2sdm.captioning.json_files import coco_annotations
from fairseq_s2sdm.captioning.splits import Splits
from fairseq_s2sdm.captioning.store import FeatureStore
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.files import atomic_folder
from fairseq_s2sdm.text.versions import link_from

logger = logging.getLogger(__name__)

USUAL_MIN_COUNT, MOST_UNKNOWN = 6, 0.05


def prepare_captions(splits: Splits, store: FeatureStore, out: Path, min_count: int | None) -> None:
    """The same call twice changes nothing."""
    dictionary = _dictionary(splits, min_count)
    texts = {
        f"{split}.json": json.dumps(coco_annotations(images), ensure_ascii=False)
        for split, images in splits.items()
    }
    record = {
        "format_version": FORMAT_VERSION,
        "store": link_from(out, store.path),
        "features": dataclasses.asdict(store.settings),
    }
    origin = hashlib.sha256(repr((texts, record, dictionary.symbols)).encode()).hexdigest()
    if CaptionFolder.is_one(out) and CaptionFolder(out).origin == origin:
        logger.info(f"{out} already holds this data, prepared with these settings")
        return
    texts[SETTINGS_FILE] = json.dumps(record | {"origin": origin}, indent=2)
    with atomic_folder(out) as folder:
        dictionary.save(str(folder / DICTIONARY_FILE))
        for name, text in texts.items():
            (folder / name).write_text(f"{text}\n", encoding="utf-8")
    for split, images in splits.items():
        captions = sum(len(image.captions) for image in images)
        logger.info(f"{split}: {len(images):,} images, {captions:,} captions")
    logger.info(f"wrote {out}")


def _dictionary(splits: Splits, min_count: int | None) -> Dictionary:
    captions = (caption for image in splits["train"] for caption in image.captions)
    counts = Counter(word for caption in captions for word in caption.split())

    def unknown_share(least: int) -> float:
        return sum(count for count in counts.values() if count < least) / counts.total()

    if min_count is None:
        min_count = next(
            n for n in range(USUAL_MIN_COUNT, 0, -1) if unknown_share(n) <= MOST_UNKNOWN
        )
    if (share := unknown_share(min_count)) == 1:
        raise UserError(f"no word is in the training captions {min_count} times: lower --min-count")
    dictionary = Dictionary()
    for word, count in sorted(counts.items()):
        dictionary.add_symbol(word, count)
    dictionary.finalize(threshold=min_count, padding_factor=1)
    logger.info(
        f"dictionary: {len(dictionary) - dictionary.nspecial:,} words seen {min_count} times or "
        f"more, which leaves {share:.1%} of the training text unknown"
    )
    return dictionary
