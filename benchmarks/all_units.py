"""Time the 504 units of a full study: their ladders, or all the operator batteries in both bases."""

# pyright: reportMissingImports=false

import csv
import random
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import combinations, product
from pathlib import Path
from typing import Any, NamedTuple

import torch
from activations import Activations
from ladder import literal_fold
from measure import at_least, census, parser_for, peak_bytes, show, show_costs, show_device, timed

from speaker_lattice import analysis
from speaker_lattice.analysis import Cell, FitSettings, Workspace

MODELS, ARMS, FRAMINGS = ("base", "instruct"), ("prefix", "context"), ("chat", "plain", "story")
IDENTITIES = ("assistant", "helios", "wren", "dana", "user_real", "user_simulated", "user_onpolicy")
BASES = FitSettings(), FitSettings(basis="reduced")
Battery = tuple[Callable[..., Any], FitSettings]
LADDER: list[Battery] = [(analysis.fit_ladder, BASES[0])]
# A study sweeps only some of its pairs, and this sweeps them all.
OPERATORS: list[Battery] = [(analysis.fit_cosines, BASES[0])] + [
    (fit, basis)
    for basis in BASES
    for fit in (analysis.fit_readout, analysis.fit_structure, analysis.fit_sweep)
]


class Pair(NamedTuple):
    model: str
    conditions: tuple[str, ...]
    rows: int


def standard_pairs(rows: int) -> list[Pair]:
    compared = [
        ("_".join(one), "_".join(other))
        for one, other in combinations(product(IDENTITIES, FRAMINGS), 2)
        if one == ("assistant", "chat")
        or one[0] == other[0]
        or (one[1] == other[1] and one[0].startswith("user") == other[0].startswith("user"))
    ]
    return [Pair(model, conditions, rows) for model in MODELS for conditions in compared]


def listed_pairs(path: Path) -> list[Pair]:
    with path.open(encoding="utf-8") as file:
        units = list(csv.DictReader(file))
    return sorted({Pair(u["model"], tuple(sorted((u["source"], u["target"]))), int(u["n"])) for u in units})


class Cells:
    """In bfloat16, as a GPU captures them. Each pair gets rows of its own, unless it uses them all."""

    def __init__(self, rows: int, d: int) -> None:
        self._data = Activations(rows, d)
        self._answer = cache(lambda *_: self._data.answer().bfloat16())
        self._cell = cache(
            lambda *key: Cell(self._data.ids, self._data.context().bfloat16(), self._answer(*key[:2]))
        )

    def of(self, pair: Pair) -> tuple[list[list[Cell]], list[str]]:
        arms = [[self._cell(pair.model, condition, arm) for condition in pair.conditions] for arm in ARMS]
        return arms, sorted(random.Random(repr(pair)).sample(self._data.ids, pair.rows))


def fit_pair(
    arms: list[list[Cell]], rows: list[str], batteries: list[Battery], workspace: Workspace
) -> list[Any]:
    return [
        fit(*ends, settings, rows=rows, workspace=workspace)
        for cells in arms
        for ends in (cells, cells[::-1])
        for fit, settings in batteries
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=at_least(50), default=3800, help="in every cell")
    parser.add_argument(
        "--published", type=Path, help="in place of --rows: a CSV of model, source, target, n"
    )
    parser.add_argument("--d", type=at_least(1), default=3584, help="dimensions")
    parser.add_argument(
        "--operators", action="store_true", help="the operator batteries in place of the ladder"
    )
    parser.add_argument("--sample", type=at_least(1), help="time this many pairs, and scale up")
    options = parser.parse_args(arguments)
    if options.published and not options.published.is_file():
        parser.error(f"--published: there is no file {options.published}")
    pairs = listed_pairs(options.published) if options.published else standard_pairs(options.rows)
    device, batteries = options.device, OPERATORS if options.operators else LADDER
    by_size, count = sorted(pairs, key=lambda pair: pair.rows), min(options.sample or len(pairs), len(pairs))
    sample = [by_size[(2 * n + 1) * len(pairs) // (2 * count)] for n in range(count)]
    show("units", f"{4 * len(pairs)}, of {by_size[0].rows} to {by_size[-1].rows} rows, d = {options.d}")
    show_device(device)

    cells, workspace, seconds = Cells(by_size[-1].rows, options.d), Workspace(device), 0.0
    for pair in sample:
        seconds += timed(partial(fit_pair, *cells.of(pair), batteries, workspace), device)[1]
    total, peak = seconds * len(pairs) / count, peak_bytes(device)
    scaled = "" if count == len(pairs) else f", scaled up from {count} of {len(pairs)} pairs"
    show("ours", f"{total / 60:.2f} minutes, with every fold, the bootstrap and the nulls{scaled}")
    workspace.clear()

    arms, rows = cells.of(sample[count // 2])
    fits, alone = timed(lambda: fit_pair(arms, rows, batteries, Workspace(device)), device)
    flops = census(lambda: fit_pair(arms, rows, batteries, Workspace(device))).flops
    show_costs(peak, flops / alone, device, torch.float64)
    if not options.operators:
        source, target = arms[0]
        kept = [source.ids.index(name) for name in rows]
        one, difference = literal_fold(
            (source.x[kept], source.y[kept], target.x[kept], target.y[kept]), fits[0], 0, device
        )
        peer = one * 4 * len(pairs) * BASES[0].outer_folds
        show(
            "literal method",
            f"{peer / 60:.2f} minutes without a null, scaled up from a fold of the median pair",
        )
        show("largest R2 difference", f"{difference:.1e}")
        show("ratio", f"{peer / total:.1f}x")


if __name__ == "__main__":
    main()
