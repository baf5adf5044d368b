"""Float32 for the draws of a null or a bootstrap, whose own sampling error is far larger.

On a CPU it takes half the time. Every reported R², and all that a workspace keeps, stays in float64.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


class _Mode(threading.local):
    copies: dict[Tensor, Tensor] | None = None  # in float32, while that is the precision


_mode = _Mode()


@contextmanager
def float32_products(wanted: bool) -> Iterator[None]:
    """For this thread's calls of `working` and `product`."""
    before, _mode.copies = _mode.copies, {} if wanted else None
    try:
        yield
    finally:
        _mode.copies = before


def working(values: Tensor) -> Tensor:
    """In this thread's precision. A tensor is converted once, so it must not change afterwards.

    One row stays as it is: it costs nothing, and a shift of the means can need all of its digits.
    """
    return values if _mode.copies is not None and _is_thin(values) else _converted(values)


def product(left: Tensor, right: Tensor) -> Tensor:
    if left.dtype == right.dtype == torch.float64 and (_is_thin(left) or _is_thin(right)):
        return left @ right
    return _converted(left) @ _converted(right)


def _is_thin(values: Tensor) -> bool:
    return 1 in values.shape[-2:]


def _converted(values: Tensor) -> Tensor:
    if (copies := _mode.copies) is None:
        return values if values.dtype == torch.float64 else values.double()
    if values.dtype == torch.float32:
        return values
    if values not in copies:
        copies[values] = values.float()
    return copies[values]
