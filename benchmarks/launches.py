"""The kernels that a GPU would launch in one update, and the times that the host would wait for it.

They set the time of a small model there, and are counted here on a CPU, in fairseq's own trainer.
Each of torch's operators counts as one launch, though a few, such as a sort, take several on a GPU.
The model has its real depth but a small width, which changes no count. Prints a Markdown table.
"""

import argparse
import logging
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from fairseq import options, tasks, utils
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.logging import metrics
from fairseq.trainer import Trainer
from step_cost import DM, NAMED, random_corpus
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from s2sdm import grid

SETTINGS = {"mle": NAMED["mle"], "rdrop": NAMED["rdrop"], "dm": DM}
COMMON = (
    "-s de -t en --arch transformer_iwslt_de_en --share-all-embeddings --dropout 0.3 "
    "--encoder-embed-dim 8 --decoder-embed-dim 8 --encoder-ffn-embed-dim 8 "
    "--decoder-ffn-embed-dim 8 --label-smoothing 0.1 --optimizer adam --lr 0.0001 "
    "--max-tokens 1000000 --cpu --fp16 --fp16-init-scale 1"
)
DEVICE = torch.device("cpu", 1)  # what a tensor on the pretended GPU gives as its `device`
MOVES = {"to", "cpu", "type_as", "tensor", "as_tensor", "new_tensor"}
# These only reserve or describe memory, as do the operators that torch marks as views.
FREE = {
    *("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "resize_", "set_"),
    *("_unsafe_view", "unsafe_split", "squeeze_", "unsqueeze_", "transpose_", "t_", "detach_"),
    *("is_same_size", "_has_compatible_shallow_copy_type"),
}
NEEDS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def on_device(value: Any) -> bool:
    if isinstance(value, Tensor):
        return hasattr(value.untyped_storage(), "on_device")
    return isinstance(value, torch.device) and value == DEVICE


def tensors_in(*values: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


class Counts:
    """By the line of this package that was running, if any."""

    def __init__(self) -> None:
        self.launches: Counter[str] = Counter()
        self.waits: Counter[str] = Counter()
        self.call_is_on_device = False  # the present call of torch from Python
        self.paused = False

    def clear(self) -> None:
        self.launches.clear()
        self.waits.clear()

    def add(self, launches: int, waits: int) -> None:
        frame = sys._getframe()
        while frame and "s2sdm." not in frame.f_globals.get("__name__", ""):
            frame = frame.f_back
        line = f"{frame.f_globals['__name__']}:{frame.f_lineno}" if frame else "fairseq"
        self.launches[line] += launches
        self.waits[line] += waits


class Transfers(TorchFunctionMode):
    """Sees Python's calls. On a CPU, those that would move a tensor reach no operator."""

    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self.counts = counts

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        if func == Tensor.device.__get__ and on_device(args[0]):
            return DEVICE
        if name in ("numpy", "__array__") and on_device(args[0]):
            raise TypeError("NumPy cannot read a tensor that is on the device")
        if name == "tolist" and on_device(args[0]):
            self.counts.add(1, 1)
        inputs = [kwargs["device"]] if kwargs.get("device") else tree_leaves((args, kwargs))
        self.counts.call_is_on_device = any(map(on_device, inputs))
        destination = destination_of(name, args, kwargs)
        if name in MOVES:  # torch takes DEVICE for another CPU, and would copy to it
            args, kwargs = tree_map_only(torch.device, lambda _: "cpu", (args, kwargs))
        if destination is None:
            return func(*args, **kwargs)
        self.counts.paused = True
        result = func(*args, **kwargs).clone()
        self.counts.paused = False
        if on_device(destination):
            result.untyped_storage().on_device = True
        self.counts.add(1, not kwargs.get("non_blocking"))
        return result


def destination_of(name: str, args: Any, kwargs: Any) -> Any:
    """A device or a tensor that is on it, if the call crosses between the host and the device."""
    if name not in MOVES:
        return None
    data, *others = args[::-1] if name == "new_tensor" else args
    given = ["cpu"] if name == "cpu" else [kwargs.get("device"), *others]
    places = [each for each in given if isinstance(each, Tensor | torch.device | str)]
    return places[0] if places and on_device(places[0]) != on_device(data) else None


class Operators(TorchDispatchMode):
    """Sees every operator, in the backward pass too. Its results lie where its inputs do."""

    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, inputs = func(*args, **kwargs or {}), tensors_in(args, kwargs)
        device = any(map(on_device, inputs)) if inputs else self.counts.call_is_on_device
        if self.counts.paused or not device or func.namespace != "aten":
            return result
        name, outputs = func.overloadpacket.__name__, tensors_in(result)
        if name == "copy_" and not all(map(on_device, inputs)):
            self.counts.add(1, not any(args[2:]))  # unless it is non_blocking
            return result
        if not (func.is_view or name in FREE or (outputs and not any(map(torch.numel, outputs)))):
            self.counts.add(*cost_of(func, args, inputs))
        for output in outputs:
            output.untyped_storage().on_device = True
        return result


def cost_of(operator: Any, args: Any, inputs: list[Tensor]) -> tuple[int, int]:
    """Launches and waits. An index that is a mask, or is on the host, costs one more of each."""
    name = operator.overloadpacket.__name__
    if name not in ("index", "index_put", "index_put_", "_index_put_impl_"):
        if any(each.dim() and not on_device(each) for each in inputs):
            raise RuntimeError(f"{name} was given tensors on both the host and the device")
        return 1, not NEEDS_VALUES.isdisjoint(operator.tags)
    if not on_device(args[0]):
        raise RuntimeError("a tensor on the host was given an index on the device")
    indices = tensors_in(args[1])
    extra = sum(index.dtype == torch.bool or not on_device(index) for index in indices)
    fills = name != "index" and not on_device(args[2])  # as `masked_fill_`
    if fills and len(indices) == 1 and on_device(indices[0]):
        extra = 0
    return 1 + extra, extra


def fused_dropout(x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    """What torch calls on a GPU. On a CPU it takes three operators."""
    return torch.native_dropout(x, p, True)[0] if training and p else x


@contextmanager
def pretended_gpu() -> Iterator[Counts]:
    """Inside, `tensor.to(DEVICE)` moves a tensor to the device. All others are the host's."""
    counts = Counts()
    with (
        mock.patch("torch.nn.functional.dropout", fused_dropout),
        mock.patch("torch.cuda.current_device", return_value=DEVICE.index),
        mock.patch.dict(grid.CHUNK_LOGITS, cpu=grid.CHUNK_LOGITS["cuda"]),
        Transfers(counts),
        Operators(counts),
    ):
        yield counts


def count_update(folder: Path, flags: str, args: argparse.Namespace) -> Counts:
    """The second update, since the first sets things up."""
    words = [str(folder), *f"{COMMON} {flags}".split()]
    cfg = convert_namespace_to_omegaconf(
        options.parse_args_and_arch(options.get_training_parser(), words)
    )
    torch.manual_seed(1)
    task = tasks.setup_task(cfg.task)
    corpus = random_corpus(task.target_dictionary, max(args.sentences, 1000), args)
    task.datasets["train"] = corpus
    batch = corpus.collater([corpus[row] for row in range(args.sentences)])
    trainer = Trainer(cfg, task, task.build_model(cfg.model), task.build_criterion(cfg.criterion))
    metrics.reset()
    with pretended_gpu() as counts, metrics.aggregate("train"), metrics.aggregate("train_inner"):
        trainer.model.to(DEVICE)
        trainer.criterion.to(DEVICE)
        for _ in range(2):
            counts.clear()
            sample = utils.apply_to_sample(lambda x: x.to(DEVICE, non_blocking=True), batch)
            trainer.train_step([sample])
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "settings",
        nargs="*",
        default=list(SETTINGS),
        help="each is mle, rdrop or dm, and any more flags: 'dm --dm-source-samples 4'",
    )
    parser.add_argument("--words", type=int, default=10_000)
    parser.add_argument("--sentences", type=int, default=160)
    parser.add_argument("--source-length", type=int, default=25)
    parser.add_argument("--target-length", type=int, default=25)
    parser.add_argument("--lines", action="store_true", help="also list the counts by line")
    args = parser.parse_args()
    logging.disable(logging.INFO)

    flags = {}
    for setting in args.settings:
        name, _, more = setting.partition(" ")
        if name not in SETTINGS:
            parser.error(f"{setting!r} must start with one of {', '.join(SETTINGS)}")
        flags[setting] = f"{SETTINGS[name]} {more}"
    with tempfile.TemporaryDirectory() as folder:
        for language in ("de", "en"):
            entries = "".join(f"w{number} 1\n" for number in range(4, args.words))
            Path(folder, f"dict.{language}.txt").write_text(entries)
        found = {setting: count_update(Path(folder), own, args) for setting, own in flags.items()}

    print("| Setting | Launches | Waits |\n|---|---|---|")
    for setting, counts in found.items():
        print(f"| {setting} | {counts.launches.total():,} | {counts.waits.total():,} |")
        for line in sorted(counts.launches) if args.lines else ():
            print(f"| ... {line} | {counts.launches[line]:,} | {counts.waits[line]:,} |")


if __name__ == "__main__":
    main()
