"""What the method needs of its host: a vocabulary, a model, and where training stands."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from torch import Tensor, nn

from s2sdm.batch import Batch

SIDES = ("source", "target")
Encoded = TypeVar("Encoded")


class Vocabulary(Protocol):
    """fairseq's `Dictionary` is one. `vocabulary.py` reads words and tags from the symbols."""

    symbols: list[str]
    count: list[int]  # of each symbol in the training text. Only whether it is 0 matters
    nspecial: int  # symbols at the start that are no text

    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> str: ...
    def index(self, symbol: str) -> int: ...
    def pad(self) -> int: ...
    def eos(self) -> int: ...
    def unk(self) -> int: ...


class Model(Protocol[Encoded]):
    """An encoder and a left-to-right decoder, with its output projection apart."""

    network: nn.Module
    vocabulary: int  # the width of the logits

    def encode(self, batch: Batch, sources: Tensor, rows: Tensor) -> Encoded:
        """What the decoder reads of `sources[rows]`. A source may be among them several times."""

    def decode(self, batch: Batch, previous: Tensor, encoded: Encoded) -> Tensor:
        """From the decoder's input, (rows, time), to its features, (rows, time, width)."""

    def project(self, features: Tensor) -> Tensor:
        """From (..., width) to logits, (..., vocabulary)."""

    def projection_parameters(self) -> list[Tensor]:
        """They include all that `project` trains."""

    def dropout_rates(self) -> Iterable[tuple[nn.Module, str]]:
        """Each as a module, and the attribute that holds the rate."""


@dataclass
class Progress:
    """Where the training loop stands. The host sets it before each batch."""

    epoch: int = 1
    update: int = 0  # the host's count, which starts again when fine-tuning
    batch: int = 0  # within the update, where gradients accumulate
    dummy_batch: bool = False  # one that only keeps a rank in step with the others
    lr: float = 0.0
    peak_lr: float = 0.0  # at 0, the rate counts as constant
    loss_scale: float = 1.0  # in half precision, the host multiplies the loss by it


class Reward(Protocol):
    def __call__(self, hypotheses: Tensor, references: Tensor) -> Tensor:
        """The reward of each token of (batch, samples, time). A sample's sum is its score.

        references: (batch, references, time). Padding is on the right, and earns nothing.
        """
