"""Captions in JSON: Karpathy's splits, COCO's annotations and results, or a plain mapping."""

import gzip
import json
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from fairseq_s2sdm.captioning.image import SPLIT_NAMES, CaptionedImage
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.text import MAX_FILE_BYTES, check_size


def read_json_captions(path: Path) -> list[CaptionedImage]:
    content = _load(path)
    try:
        if isinstance(content, list):
            return _coco([], content)
        if "annotations" in content:
            return _coco(content.get("images", []), content["annotations"])
        if "images" in content:
            return [_karpathy(image) for image in content["images"]]
        return [CaptionedImage(name, name, _texts(own)) for name, own in content.items()]
    except (KeyError, TypeError, AttributeError) as error:
        fault = f"an entry has no {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not a caption file of COCO or Karpathy: {fault}") from None


def coco_annotations(images: Sequence[CaptionedImage]) -> dict[str, Any]:
    captions = ((image.id, caption) for image in images for caption in image.captions)
    return {
        "images": [{"id": image.id, "file_name": image.name} for image in images],
        "annotations": [
            {"id": number, "image_id": image, "caption": caption}
            for number, (image, caption) in enumerate(captions, 1)
        ],
    }


def coco_results(ids: Iterable[int | str], captions: Iterable[str]) -> str:
    records = [{"image_id": id, "caption": text} for id, text in zip(ids, captions, strict=True)]
    return json.dumps(records, ensure_ascii=False, indent=1)


def _load(path: Path) -> Any:
    """Not line by line, since COCO's files are one line each."""
    check_size(path.stat().st_size, str(path))
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            check_size(len(content := stream.read(MAX_FILE_BYTES + 1)), str(path))
        return json.loads(content)
    except UserError:
        raise
    except (ValueError, RecursionError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is not valid JSON in UTF-8: {error}") from None


def _coco(listed: list[Any], annotations: list[Any]) -> list[CaptionedImage]:
    images = {
        str(each["id"]): CaptionedImage(_id(each["id"]), str(each.get("file_name", each["id"])))
        for each in listed
    }
    for annotation in annotations:
        image_id = _id(annotation["image_id"])
        image = images.setdefault(str(image_id), CaptionedImage(image_id, str(image_id)))
        image.captions += _texts(annotation["caption"])
    return list(images.values())


def _karpathy(image: Any) -> CaptionedImage:
    captions = [each.get("raw") or " ".join(each["tokens"]) for each in image["sentences"]]
    if (split := SPLIT_NAMES.get(image["split"].strip().lower())) is None:
        raise TypeError(f"the split {image['split']!r} is none of {', '.join(SPLIT_NAMES)}")
    name = Path(image.get("filepath") or "", image["filename"]).as_posix()
    image_id = _id(image["cocoid"] if "cocoid" in image else image["imgid"])
    return CaptionedImage(image_id, name, _texts(captions), split)


def _id(value: Any) -> int | str:
    if not isinstance(value, int | str):
        raise TypeError(f"the image id {value!r:.60} is neither a whole number nor a name")
    return value


def _texts(value: Any) -> list[str]:
    texts = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) for text in texts):
        raise TypeError(f"the caption {value!r:.60} is not text")
    return texts
