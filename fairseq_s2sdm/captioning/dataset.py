"""One split of a captioning folder, as fairseq batches it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from fairseq.data import FairseqDataset, data_utils
from torch import Tensor

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.captioning.word_ids import WordIds
from fairseq_s2sdm.metrics.cider import CiderD


class CaptionDataset(FairseqDataset):
    """Training has an item for each caption. Other splits have one an image, with its first.

    A batch also has `references`, (batch, captions, time): all of the image's captions.
    """

    def __init__(self, folder: CaptionFolder, split: str) -> None:
        self.split, self.store, self.dictionary = split, folder.store, folder.target_dictionary
        images = folder.stored_images(split)
        self.names = [image.name for image in images]
        self.references = WordIds([image.captions for image in images], self.dictionary)
        starts = self.references.first_caption
        self.captions = np.arange(starts[-1]) if split == "train" else starts[:-1]
        self.images = np.searchsorted(starts, self.captions, side="right") - 1
        self.sizes = self.references.lengths[self.captions] + 1

    def __len__(self) -> int:
        return len(self.captions)

    def __getitem__(self, index: int) -> dict[str, Any]:
        """Without the features, which only a batch needs."""
        ids = self.references.caption(self.captions[index])
        known = ids.masked_fill(ids >= len(self.dictionary), self.dictionary.unk())
        return {"id": index, "target": known}

    def collater(self, items: Sequence[dict[str, Any]]) -> dict[str, Any]:
        if not items:
            return {}
        ids, targets = [item["id"] for item in items], [item["target"] for item in items]
        pad, eos = self.dictionary.pad(), self.dictionary.eos()
        previous = data_utils.collate_tokens(targets, pad, eos, move_eos_to_beginning=True)
        regions = [self.store[self.names[image]] for image in self.images[ids]]
        return {
            "id": torch.tensor(ids),
            "nsentences": len(items),
            "ntokens": sum(map(len, targets)),
            "net_input": {**as_model_input(regions), "prev_output_tokens": previous},
            "target": data_utils.collate_tokens(targets, pad),
            "references": self.references.padded(self.images[ids]),
            "split": self.split,
        }

    @cached_property
    def cider(self) -> CiderD:
        """As it is scored: on words, without the end of sentence."""
        return CiderD(self.references.blocks(end=False), self.dictionary.pad())

    def num_tokens(self, index: int) -> int:
        return self.sizes[index]

    def num_tokens_vec(self, indices: np.ndarray) -> np.ndarray:
        return self.sizes[indices]

    def size(self, index: int) -> tuple[None, int]:
        """Regions are not tokens, so neither --max-tokens nor a limit of positions counts them."""
        return None, self.sizes[index]

    def ordered_indices(self) -> np.ndarray:
        if self.split != "train":
            return np.arange(len(self))
        shuffled = np.random.permutation(len(self))
        return shuffled[np.argsort(self.sizes[shuffled], kind="stable")]


def as_model_input(images: Sequence[np.ndarray]) -> dict[str, Tensor]:
    """From each image's (regions, width). Regions of zeros pad those that have fewer."""
    regions = [torch.from_numpy(image) for image in images]
    return {
        "src_tokens": torch.nn.utils.rnn.pad_sequence(regions, batch_first=True).float(),
        "src_lengths": torch.tensor([len(image) for image in images]),
    }
