"""SimCut's noise: whole token embeddings are set to zero. Their positions stay."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from fairseq_s2sdm.errors import UserError


def token_embeddings(model: Any) -> set[nn.Module]:
    """The encoder's and the decoder's, which may be one module."""
    found = [getattr(part, "embed_tokens", None) for part in (model.encoder, model.decoder)]
    modules = [each for each in found if isinstance(each, nn.Module)]
    if len(modules) < len(found):
        raise UserError(
            f"--criterion simcut needs an `embed_tokens` module in the encoder and the decoder, "
            f"and {type(model).__name__} lacks one. Use --criterion rdrop."
        )
    return set(modules)


def draw_cuts(tokens: Tensor, rate: float) -> Tensor:
    return torch.rand(tokens.shape, device=tokens.device) < rate


@contextmanager
def tokens_cut(model: Any, rate: float, spared: Tensor) -> Iterator[None]:
    """Inside, the model loses each token that is not `spared` with probability `rate`."""

    def cut(_: nn.Module, inputs: tuple[Tensor, ...], embedded: Tensor) -> Tensor:
        cuts = draw_cuts(inputs[0], rate) & ~torch.isin(inputs[0], spared)
        return embedded.masked_fill(cuts.unsqueeze(-1), 0)

    with ExitStack() as hooks:
        for embedding in token_embeddings(model):
            hooks.enter_context(embedding.register_forward_hook(cut))
        yield
