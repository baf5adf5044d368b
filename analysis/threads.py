"""Independent pieces of work side by side, each on its own share of torch's CPU threads.

Torch splits every operation among its threads. Waking them costs about as much as a small operation saves,
and an eigendecomposition hardly splits at all, so whole pieces of work use the cores far better.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")

# Every worker holds its own intermediate results, and all wait for the one interpreter.
MOST_WORKERS = 4


def worker_count(device: torch.device, pieces: int) -> int:
    """How many pieces can run at once with an equal share of the threads. A GPU takes one at a time."""
    threads = _threads_of(device)
    return max(count for count in range(1, min(max(pieces, 1), MOST_WORKERS) + 1) if threads % count == 0)


@contextmanager
def one_thread() -> Iterator[None]:
    """For work that more threads only slow down."""
    threads = torch.get_num_threads()
    if threads == 1:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def side_by_side(
    work: Callable[[T], R], pieces: Sequence[T], workers: int, abandon: Callable[[], None] = lambda: None
) -> list[R]:
    """Each piece's result, in order. After an error or Ctrl-C, `abandon` may cut the running pieces short."""
    if workers == 1:
        return [work(piece) for piece in pieces]
    if torch.is_inference_mode_enabled():  # each thread has its own mode
        work = torch.inference_mode()(work)
    threads = torch.get_num_threads()
    share = max(1, threads // workers)
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(share,))
    try:
        futures = [pool.submit(work, piece) for piece in pieces]
        done = set()
        # Under Polars' signal handler, Ctrl-C does not end a wait that has no time limit.
        while len(done) < len(futures) and not any(future.exception() for future in done):
            done = wait(futures, timeout=0.2, return_when=FIRST_EXCEPTION).done
        return [future.result() for future in futures if future in done]
    finally:
        abandon()
        pool.shutdown(cancel_futures=True)
        # The workers' setting also became the default of threads yet to start.
        torch.set_num_threads(threads)


def sharing_a_cache(work: Callable[[T], R], pieces: Sequence[T], device: torch.device) -> list[R]:
    """`side_by_side` for a fit's folds or draws, which all begin with the same few large products."""
    threads = _threads_of(device)
    if threads <= MOST_WORKERS:
        # Five folds divide badly, but spare workers leave no thread idle: on two, three and then two.
        # With many pieces they would only wait for the interpreter.
        workers = threads if len(pieces) > 5 * threads else min(2 * threads - 1, MOST_WORKERS + 1)
        return side_by_side(work, pieces, min(len(pieces), workers))
    # The first piece makes those products on every thread.
    return [work(pieces[0]), *side_by_side(work, pieces[1:], worker_count(device, len(pieces) - 1))]


def _threads_of(device: torch.device) -> int:
    return torch.get_num_threads() if device.type == "cpu" else 1
