"""Image captioning, on a folder of `s2sdm prepare --features`."""

import dataclasses
import logging
import math
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Optional

import numpy as np
import torch
from fairseq.data import Dictionary, FairseqDataset, data_utils
from fairseq.dataclass import FairseqDataclass
from fairseq.logging import metrics
from fairseq.models import ARCH_MODEL_REGISTRY
from fairseq.tasks import register_task
from torch import Tensor

from fairseq_s2sdm.captioning.caption_files import MOST_WORDS
from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.captioning.images import FeatureSettings, copy_backbone
from fairseq_s2sdm.metrics.cider import CiderD, WordIds
from fairseq_s2sdm.metrics.rewards import FinalCider
from fairseq_s2sdm.models.image_model import ImageModel
from fairseq_s2sdm.plugin.cross_entropy import use_cheap_loss
from fairseq_s2sdm.plugin.data import FeatureTask
from fairseq_s2sdm.plugin.dictionaries import keep_dictionaries
from fairseq_s2sdm.speed import updates
from s2sdm.errors import UserError, refuse_newer_format
from s2sdm.protocols import Reward

logger = logging.getLogger(__name__)

TASK_NAME = "s2sdm_captioning"
FORMAT_VERSION = 1  # of the task's entry in a checkpoint
BACKBONE_FOLDER = "backbone"  # in a model folder
PAPERS_BEAM = 4
LONGEST_OUTPUT = 50  # a young model rambles on to fairseq's limit of 200 words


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


@dataclass
class CaptioningConfig(FairseqDataclass):
    data: Optional[str] = field(default=None, metadata={"help": "a folder of s2sdm prepare"})
    eval_cider_beam: int = field(
        default=1, metadata={"help": "the beam with which validation decodes, to log `cider`"}
    )


def require_image_model(arch: str) -> None:
    """A model of another plugin is trusted."""
    model = ARCH_MODEL_REGISTRY.get(arch, ImageModel)
    known = model.__module__.split(".")[0] in ("fairseq", "fairseq_s2sdm")
    if known and not issubclass(model, ImageModel):
        raise UserError(
            f"--arch {arch} does not read images. "
            "Use att2in, att2in2, show_and_tell or soft_attention."
        )


@register_task(TASK_NAME, dataclass=CaptioningConfig)
class CaptioningTask(FeatureTask):
    def __init__(
        self,
        cfg: CaptioningConfig,
        dictionary: Dictionary,
        features: FeatureSettings,
        folder: CaptionFolder | None = None,
    ) -> None:
        super().__init__(cfg)
        self.dictionary, self.features, self.folder = dictionary, features, folder
        self.temperature = 1.0  # of the policy that training shaped, and so of search
        keep_dictionaries(self)

    @classmethod
    def setup_task(cls, cfg: CaptioningConfig, **unused: Any) -> "CaptioningTask":
        if cfg.eval_cider_beam < 1:
            raise UserError(f"--eval-cider-beam {cfg.eval_cider_beam} must be 1 or more")
        folder = CaptionFolder(Path(str(cfg.data)))
        return cls(cfg, folder.target_dictionary, folder.features, folder)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "CaptioningTask":
        """A checkpoint has all that decoding needs, so it can travel alone."""
        refuse_newer_format("the checkpoint", state["format_version"], FORMAT_VERSION)
        dictionary = Dictionary()
        for word in state["words"]:
            dictionary.add_symbol(word)
        task = cls(CaptioningConfig(), dictionary, FeatureSettings(**state["features"]))
        task.temperature = state.get("temperature", 1.0)
        return task

    def state_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "words": self.dictionary.symbols[self.dictionary.nspecial :],
            "features": dataclasses.asdict(self.features),
            "temperature": self.temperature,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if "words" not in state_dict:
            raise UserError("the checkpoint is not of a captioning model")
        saved = self.from_state(state_dict)
        saved.require_same(self.dictionary, self.features)
        self.temperature = saved.temperature

    def require_same(self, dictionary: Dictionary, features: FeatureSettings) -> None:
        """On other data of the same sizes, a checkpoint would load and give nonsense."""
        if dictionary.symbols != self.dictionary.symbols:
            raise UserError("the checkpoint was trained with another dictionary than the data's")
        if features.without_path() != self.features.without_path():
            raise UserError(f"the checkpoint was trained on {self.features}, not {features}")

    @property
    def target_dictionary(self) -> Dictionary:
        return self.dictionary

    def max_positions(self) -> tuple[None, int]:
        return None, MOST_WORDS + 1

    def load_dataset(self, split: str, *unused: Any, **also_unused: Any) -> None:
        assert self.folder is not None
        self.datasets[split] = CaptionDataset(self.folder, split)

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> Any:
        require_image_model(getattr(cfg, "arch", None) or getattr(cfg, "_name", ""))
        if not from_checkpoint:  # a program that only captions keeps its own allocator's settings
            updates.keep_freed_memory()
        return super().build_model(cfg, from_checkpoint)

    def build_criterion(self, cfg: Any, *args: Any, **kwargs: Any) -> Any:
        criterion = super().build_criterion(cfg, *args, **kwargs)
        self.temperature = getattr(criterion, "policy_temperature", 1.0)
        use_cheap_loss(criterion)
        return criterion

    def build_generator(self, models: Any, args: Any, **kwargs: Any) -> Any:
        generator = super().build_generator(models, args, **kwargs)
        generator.temperature = getattr(args, "temperature", 1.0) * self.temperature
        if not getattr(args, "unkpen", 0):
            generator.unk_penalty = math.inf  # a rare word is unknown, and so <unk> is likely
        return generator

    def captions_of(self, models: Any, sample: dict[str, Any], beam: int) -> list[Tensor]:
        """Each image's best tokens, without the end of sentence."""
        generator = self.build_generator(models, Namespace(beam=beam, max_len_b=LONGEST_OUTPUT))
        return [best["tokens"][:-1] for best, *_ in self.inference_step(generator, models, sample)]

    def reward(self, split: str) -> Reward:
        """With the end of sentence, or captions would learn to stop in mid-phrase."""
        pad = self.dictionary.pad()
        return FinalCider(CiderD(self.dataset(split).references.blocks(end=True), pad))

    def valid_step(self, sample: dict[str, Any], model: Any, criterion: Any) -> Any:
        loss, sample_size, log = super().valid_step(sample, model, criterion)
        pad, eos = self.dictionary.pad(), self.dictionary.eos()
        captions = self.captions_of([model], sample, self.cfg.eval_cider_beam)
        hypotheses = torch.nn.utils.rnn.pad_sequence(captions, True, pad).unsqueeze(1)
        references = sample["references"].masked_fill(sample["references"].eq(eos), pad)
        log["cider"] = self.dataset(sample["split"]).cider(hypotheses, references).sum()
        return loss, sample_size, log

    def reduce_metrics(self, logging_outputs: list[dict[str, Any]], criterion: Any) -> None:
        super().reduce_metrics(logging_outputs, criterion)
        logs = [log for log in logging_outputs if "cider" in log]
        if images := float(sum(log["nsentences"] for log in logs)):
            points = 100 * float(sum(log["cider"] for log in logs))
            metrics.log_scalar("cider", points / images, images, round=2)


def pack_backbone(task_state: dict[str, Any], model_folder: Path) -> dict[str, Any]:
    """A model folder is for sharing, so it holds a copy of a local backbone, and not its path."""
    features = FeatureSettings(**task_state["features"])
    if (shared := features.without_path()) != features:
        if (source := Path(str(features.backbone))).is_dir():
            copy_backbone(source, model_folder / BACKBONE_FOLDER)
        else:
            logger.warning(f"the backbone is not at {source}, so captioning will need --backbone")
    return task_state | {"features": dataclasses.asdict(shared)}
