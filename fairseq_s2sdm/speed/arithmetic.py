"""Chooses the quickest way that this processor has to multiply a model's matrices.

The weights stay in fp32 and a checkpoint keeps no trace of the choice, so a run resumes anywhere.
"""

from contextlib import AbstractContextManager, nullcontext
from enum import Enum
from typing import Any

import torch
from fairseq.models.transformer import TransformerModelBase
from fairseq.modules import MultiheadAttention
from torch import nn


class Arithmetic(Enum):
    """`with arithmetic():` runs a forward pass in it."""

    PLAIN = "its weights' precision"
    BFLOAT16 = "bfloat16"

    def __call__(self) -> AbstractContextManager[Any]:
        return torch.autocast("cpu", torch.bfloat16) if self is self.BFLOAT16 else nullcontext()


def fastest_arithmetic(model: nn.Module, *, bfloat16: bool | None = None) -> Arithmetic:
    """For a model on its device. One on a GPU, or cast to another precision, is left as it is.

    bfloat16: whether to use it, if not only where it is known to be quicker.
    """
    weight = next(model.parameters())
    if weight.device.type != "cpu" or weight.dtype != torch.float32:
        return Arithmetic.PLAIN
    if bfloat16 is None:
        transformer = any(isinstance(part, TransformerModelBase) for part in model.modules())
        bfloat16 = transformer and has_bfloat16()
    if not (bfloat16 and can_multiply_bfloat16()):
        return Arithmetic.PLAIN
    for module in model.modules():
        if isinstance(module, MultiheadAttention):
            # fairseq then attends by two products. torch's one kernel is very slow in bfloat16.
            module.skip_embed_dim_check = True
    return Arithmetic.BFLOAT16


def can_multiply_bfloat16() -> bool:
    """Perhaps only by emulation, which is slower than fp32."""
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def has_bfloat16() -> bool:
    """An old torch cannot tell, and gets fp32."""
    return getattr(torch.cpu, "_is_avx512_bf16_supported", bool)() and can_multiply_bfloat16()
