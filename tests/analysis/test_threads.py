"""Work that threads share, and how it ends."""

import gc
import signal
import threading
import time
import weakref

import pytest
import torch

from speaker_lattice.analysis import Workspace
from speaker_lattice.analysis.lazy import lazy
from speaker_lattice.analysis.threads import side_by_side


@pytest.mark.parametrize("fails", [False, True])
def test_threads_that_want_one_entry_compute_it_once_even_if_it_is_not_kept(fails):
    workspace, together, calls = Workspace(cache_bytes=0), threading.Barrier(3), []

    def compute():
        calls.append(1)
        time.sleep(0.2)
        return 1 / (not fails)

    def ask(_):
        together.wait()
        try:
            return workspace.cached(("entry",), compute)
        except ZeroDivisionError:
            return "failed"

    assert side_by_side(ask, range(3), 3) == ["failed" if fails else 1] * 3
    assert len(calls) == 1
    assert workspace.cached(("entry",), lambda: 2) == 2


def test_threads_that_read_a_lazy_value_compute_it_once():
    calls = []

    class Owner:
        @lazy
        def value(self):
            calls.append(1)
            time.sleep(0.1)
            return len(calls)

    owner = Owner()
    assert side_by_side(lambda _: owner.value, range(3), 3) == [1, 1, 1]


def test_a_failed_entry_frees_its_tensors_without_the_collector():
    held = []

    def compute():
        tensor = torch.zeros(1)
        held.append(weakref.ref(tensor))
        raise torch.OutOfMemoryError

    gc.disable()
    try:
        with pytest.raises(torch.OutOfMemoryError):
            Workspace().cached(("entry",), compute)
        assert held[0]() is None
    finally:
        gc.enable()


def test_ctrl_c_abandons_running_work_where_waits_restart_as_under_polars():
    abandoned, seen = threading.Event(), []

    def work(piece):
        if piece:
            time.sleep(0.1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        seen.append(abandoned.wait(10))

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.siginterrupt(signal.SIGINT, False)
    try:
        with pytest.raises(KeyboardInterrupt):
            side_by_side(work, range(2), 2, abandoned.set)
    finally:
        signal.signal(signal.SIGINT, before)
    assert seen == [True, True]
