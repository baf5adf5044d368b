"""Time, peak memory and arithmetic rate of a piece of work, on the CPU or a GPU."""

import resource
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.utils.flop_counter import FlopCounterMode

T = TypeVar("T")


def timed(work: Callable[[], T], device: torch.device) -> tuple[T, float]:
    _synchronise(device)
    start = time.perf_counter()
    result = work()
    _synchronise(device)
    return result, time.perf_counter() - start


def peak_bytes(device: torch.device) -> int:
    """The most that the process has held so far: resident memory, or tensors on the GPU."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def matmul_rate(device: torch.device) -> float:
    """The best float64 FLOP/s of a few large products."""
    size = 8192 if device.type == "cuda" else 1536
    matrix = torch.randn(size, size, dtype=torch.float64, device=device)
    return 2 * size**3 / min(timed(lambda: matrix @ matrix, device)[1] for _ in range(4))


def product_flops(work: Callable[[], Any]) -> int:
    """The floating-point operations in the work's matrix products. Factorisations are not counted."""
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def _synchronise(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
