"""Test photos, with each method's caption."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.captioning.images import thumbnail_uri
from fairseq_s2sdm.captioning.words import readable
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.experiments.scoring.scores import ScoredMethod

SHOWN = 12


@dataclass(frozen=True)
class Photo:
    name: str
    uri: str  # empty if the features were imported, or the photo has gone
    reference: str
    captions: list[tuple[str, str, float]]  # a method, its caption, and that caption's CIDEr


def captioned_photos(methods: Sequence[ScoredMethod], data: CaptionFolder) -> list[Photo]:
    """Spread evenly over the test set, whatever they show of the methods."""
    images, photos = data.images("test"), []
    runs = {method.name: method.runs[0] for method in methods}
    for row in np.unique(np.linspace(0, len(images) - 1, SHOWN, dtype=int)):
        image = images[row]
        try:
            uri = thumbnail_uri(data.store.origin / image.name)
        except UserError:
            uri = ""
        captions = [
            (name, readable(run.translations[row]), run.statistics[row, 0])
            for name, run in runs.items()
        ]
        photos.append(Photo(image.name, uri, readable(image.captions[0]), captions))
    return photos
