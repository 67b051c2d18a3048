"""Chooses the quickest way that this processor has to multiply a model's matrices.

The weights stay in fp32 and a checkpoint keeps no trace of the choice, so a run resumes anywhere.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from enum import Enum
from typing import Any

import torch
from fairseq.models.transformer import TransformerModelBase
from fairseq.modules import MultiheadAttention
from torch import nn

KEPT_KERNELS = 500  # of over half a megabyte each. oneDNN, and torch above it, would keep 1,024


class Arithmetic(Enum):
    """`with arithmetic():` runs a forward pass in it."""

    PLAIN = "plain fp32"
    ONEDNN = "fp32, through oneDNN"
    BFLOAT16 = "bfloat16"

    def __call__(self) -> AbstractContextManager[Any]:
        if self is Arithmetic.BFLOAT16:
            return torch.autocast("cpu", torch.bfloat16)
        return self.backward()

    def backward(self) -> AbstractContextManager[Any]:
        """For a backward pass, which needs no autocast. It may hold the forward pass too."""
        return _through_onednn() if self is Arithmetic.ONEDNN else nullcontext()


def fastest_arithmetic(model: nn.Module, *, bfloat16: bool | None = None) -> Arithmetic:
    """For a model on its device. One on a GPU, or cast to another precision, is left as it is.

    bfloat16: whether to use it, if not only where it is known to be quicker.
    """
    if not is_fp32_on_cpu(model):
        return Arithmetic.PLAIN
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, str(KEPT_KERNELS))
    transformer = any(isinstance(part, TransformerModelBase) for part in model.modules())
    if bfloat16 is None:
        bfloat16 = transformer and has_bfloat16()
    if not (bfloat16 and can_multiply_bfloat16()):
        return Arithmetic.ONEDNN if transformer and onednn_is_quicker() else Arithmetic.PLAIN
    for module in model.modules():
        if isinstance(module, MultiheadAttention):
            # fairseq then attends by two products. torch's one kernel is very slow in bfloat16.
            module.skip_embed_dim_check = True
    return Arithmetic.BFLOAT16


def is_fp32_on_cpu(model: nn.Module) -> bool:
    weight = next(model.parameters())
    return weight.device.type == "cpu" and weight.dtype == torch.float32


def can_multiply_bfloat16() -> bool:
    """Perhaps only by emulation, which is slower than fp32."""
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def has_bfloat16() -> bool:
    return _has("avx512_bf16") and can_multiply_bfloat16()


def onednn_is_quicker() -> bool:
    """MKL, which torch calls otherwise, keeps its code for AVX-512 to Intel's processors."""
    return _has("avx512") and not _has("amx_tile") and can_multiply_bfloat16()


def _has(instructions: str) -> bool:
    """An old torch cannot tell, and gets plain fp32."""
    return getattr(torch.cpu, f"_is_{instructions}_supported", bool)()


@contextmanager
def _through_onednn() -> Iterator[None]:
    """This lets oneDNN round fp32 to bfloat16 inside a product, which it does only with AMX."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)
