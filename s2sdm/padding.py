"""Finds a batch's padding, and moves it from end to end. Our own code pads on the right."""

from torch import Tensor


def padding_order(tokens: Tensor, pad: int, *, left: bool = False) -> Tensor:
    """The indices, for `gather` on the last dimension, that put a row's padding at one end."""
    goes_last = tokens.ne(pad) if left else tokens.eq(pad)
    return goes_last.byte().argsort(dim=-1, stable=True)


def repad(tokens: Tensor, pad: int, *, left: bool = False) -> Tensor:
    return tokens.gather(-1, padding_order(tokens, pad, left=left))


def reorder_time(states: Tensor, order: Tensor) -> Tensor:
    """Applies an order, as (batch, time), to states, as (batch, time, width)."""
    return states.gather(1, order.unsqueeze(-1).expand_as(states))


def padded_regions(features: Tensor) -> Tensor:
    """In (..., regions, width), a region of zeros is padding, unless it is an image's first."""
    empty = features.detach().abs().amax(dim=-1).eq(0)
    empty[..., 0] = False
    return empty


def rounded_up(size: int, bits: int = 5) -> int:
    """To a number with no more significant bits."""
    return size + -size % 2 ** max(0, size.bit_length() - bits)
