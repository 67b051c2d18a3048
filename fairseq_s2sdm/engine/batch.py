"""A fairseq batch in the one layout that our criteria work in."""

from dataclasses import dataclass
from typing import Any

from fairseq.tasks import FairseqTask
from torch import Tensor

from fairseq_s2sdm.metrics.rewards import Reward
from fairseq_s2sdm.padding import repad


class FeatureTask(FairseqTask):
    """A task whose sources are features, as an image's are, and have several references each."""

    source_dictionary = None
    features: Any  # its `width` is that of one region

    def reward(self, split: str) -> Reward:
        raise NotImplementedError


@dataclass(frozen=True)
class Batch:
    """Sentence pairs padded on the right, with what it takes to hand them back to the model."""

    source: Tensor  # (batch, source time), or an image's (batch, regions, width)
    target: Tensor  # (batch, target time)
    start: Tensor  # (batch,), the decoder's first input
    pad: int
    left_pad_source: bool = True
    left_pad_target: bool = False
    ignored_prefix: int = 0
    loss_scale: float = 1.0  # for the gradients that the kernel takes ahead of fairseq
    references: Tensor | None = None  # (batch, references, time), where there are several
    candidates: Tensor | None = None  # (batch, candidates, time), sources of which none is sure
    strength: float = 1.0  # from 0 to 1, the share of the rows that a pair augmenter should edit
    swapped: Tensor | int = 0  # target tokens that swaps have changed, for the log
    made_up: Tensor | int = 0  # those of made-up words, likewise

    @classmethod
    def from_sample(cls, sample: dict[str, Any], task: Any, ignored_prefix: int = 0) -> "Batch":
        pad, net_input = task.target_dictionary.pad(), sample["net_input"]
        flags = getattr(task, "args", None) or task.cfg  # older tasks keep theirs in `args`
        source = net_input["src_tokens"]
        return cls(
            source=source if source.is_floating_point() else repad(source, pad),
            target=repad(sample["target"], pad),
            start=repad(net_input["prev_output_tokens"], pad)[:, 0],
            pad=pad,
            left_pad_source=getattr(flags, "left_pad_source", False),
            left_pad_target=getattr(flags, "left_pad_target", False),
            ignored_prefix=ignored_prefix,
            references=sample.get("references"),
            candidates=sample.get("candidates"),
        )

    @property
    def all_references(self) -> Tensor:
        return self.target.unsqueeze(1) if self.references is None else self.references

    def scored(self, targets: Tensor) -> Tensor:
        """Which positions of (..., time) count in the loss."""
        scored = targets.ne(self.pad)
        scored[..., : self.ignored_prefix] = False
        return scored
