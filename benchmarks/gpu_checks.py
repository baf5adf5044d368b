"""What must hold on a GPU. Each check gives its largest difference, and the limit on that.

They need no test runner, so that `gpu.py` can run them on a bare host. The tests run them too.
"""

# pyright: reportMissingImports=false

import math
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from capture import qwen_shaped, random_rows
from study_pairs import Cells, standard_pairs

from speaker_lattice import analysis
from speaker_lattice.analysis import Cell, FitSettings, Workspace, lapack
from speaker_lattice.analysis.ridge import polar, whole_cell
from speaker_lattice.models.interfaces import TurnRequest
from speaker_lattice.models.local.capture import capture
from speaker_lattice.models.local.generation import LocalGenerator
from speaker_lattice.models.local.self_check import choose_strategy
from speaker_lattice.study.batteries import BATTERIES
from speaker_lattice.study.declared import resolve

Result = tuple[float, float]


def numbers(value: Any) -> Iterator[float]:
    if is_dataclass(value):
        value = [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from numbers(part)
    elif not isinstance(value, str):
        yield from np.ravel(np.asarray(value, dtype=float))


def largest_gap(one: Any, other: Any) -> float:
    """Infinite where only one is defined."""
    a, b = np.fromiter(numbers(one), float), np.fromiter(numbers(other), float)
    if a.shape != b.shape or (np.isnan(a) != np.isnan(b)).any():
        return np.inf
    return float(np.nanmax(np.abs(a - b) / np.maximum(np.abs(b), 1)))


def _pair(n: int, d: int) -> list[Cell]:
    return Cells(n, d, 0.03).of(standard_pairs(n)[0])[0][0]


def every_battery(device: torch.device, n: int, d: int) -> Result:
    source, target = _pair(n, d)
    gaps = []
    for name, battery in BATTERIES.items():
        cells: list[Any] = [source, target] if battery.takes == "pair" else [target]
        options: dict[str, Any] = {}
        if name == "pooled":
            cells, options = [{"a": source, "b": target}], {"speakers": {"a": "a", "b": "b"}}
        if battery.needs_lengths:
            options["lengths"] = {name: row % 17 + 1 for row, name in enumerate(target.ids)}
        for basis in ("ambient",) if battery.ambient_only else ("ambient", "reduced"):
            settings = FitSettings(null_draws=2, bootstrap_draws=5, test_folds=2, basis=basis)
            fit = partial(resolve(battery.fit), *cells, settings, **options)
            # A direction's sign is arbitrary.
            ours, cpu = (np.abs([*numbers(fit(workspace=Workspace(at)))]) for at in (device, "cpu"))
            gaps.append(largest_gap(ours, cpu))
    return max(gaps), 1e-4


def large_ladder(device: torch.device, n: int = 3800, d: int = 3584, massive: float = 1.0) -> Result:
    """With the cells' shared decompositions and the iterated rotation, against neither."""
    scale = torch.ones(d).index_fill_(0, torch.tensor([3, 7]), massive)
    cells = [Cell(cell.ids, cell.x * scale, cell.y * scale) for cell in _pair(n, d)]

    def scores() -> list[Any]:
        settings = FitSettings(null_draws=2, bootstrap_draws=0, test_folds=2)
        fit = analysis.fit_ladder(*cells, settings, workspace=Workspace(device))
        return [fit.ceiling, fit.r2, fit.null_mean]

    ours = scores()
    with (
        patch.dict(whole_cell.WIDEST_BORDER, {device.type: -1}),
        patch.dict(polar.SMALLEST_ITERATED, clear=True),
        patch.object(lapack, "FEWEST_ROWS", math.inf),
    ):
        return largest_gap(ours, scores()), 1e-4


def _small_model(dtype: torch.dtype, device: torch.device) -> Any:
    torch.manual_seed(0)
    return qwen_shaped(64, torch.float32, torch.device("cpu")).to(device, dtype)


def captured_vectors(device: torch.device) -> Result:
    tokens, slots = zip(*random_rows(5, 40, 2000), strict=True)
    models = (_small_model(torch.float32, at) for at in (device, torch.device("cpu")))
    return largest_gap(*(capture(model, tokens, slots, [0, 2, 28]) for model in models)), 1e-4


def batched_generation(device: torch.device) -> Result:
    """The share of sampled turns that differ between a batch and rows alone."""
    sampling: Any = SimpleNamespace(max_new_tokens=5, temperature=0.7, top_p=0.95)
    model = _small_model(torch.float32, device)
    requests = [TurnRequest(row, seed) for seed, (row, _) in enumerate(random_rows(4, 30, 2000))]
    turns = (LocalGenerator(model, str, (), sampling, size).generate(requests) for size in (4, 1))
    return float(np.mean([one != other for one, other in zip(*turns, strict=True)])), 0


def packing_in_bfloat16(device: torch.device, shrink: int = 1) -> Result:
    """How many of decoding and capture fail the check on first use, and so would take a slower way."""
    strategy = choose_strategy(qwen_shaped(shrink, torch.bfloat16, device), "the random model")
    return sum(way != "packed" for way in (strategy.decoding, strategy.capturing)), 0


def running_out_of_memory(device: torch.device) -> Result:
    """A fit whose cache would outgrow the memory that torch may take, against one with room."""
    fit = partial(analysis.fit_ladder, *_pair(1500, 1536))
    torch.cuda.empty_cache()
    roomy = Workspace(device)
    expected, wanted = fit(workspace=roomy), roomy.held_bytes
    roomy.clear()
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved(device) + 0.95 * wanted
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info(device)[1], device.index)
    try:
        found = fit(workspace=(cramped := Workspace(device)))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, device.index)
    return largest_gap(found, expected) if cramped.cache_bytes < wanted else np.inf, 1e-8


CHECKS: dict[str, Callable[[torch.device], Result]] = {
    "every battery against the CPU, dual form": partial(every_battery, n=60, d=90),
    "every battery against the CPU, primal form": partial(every_battery, n=150, d=10),
    "the ladder's shortcuts against decompositions": large_ladder,
    "the same with massive dimensions": partial(large_ladder, massive=100.0),
    "a fit that runs out of memory": running_out_of_memory,
    "captured vectors against the CPU": captured_vectors,
    "sampled turns in a batch against alone": batched_generation,
    "packing passes the check on first use in bfloat16": packing_in_bfloat16,
}
