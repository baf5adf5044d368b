"""Time the ladder against the literal method: python benchmarks/ladder.py [--device cuda] [--n N] [--d D]."""

# The repository root is the package, which pyright cannot find by its installed name.
# pyright: reportMissingImports=false

import argparse

import literal
import numpy as np
import torch
from measure import matmul_rate, peak_bytes, product_flops, timed

from speaker_lattice.analysis import Cell, FitSettings, LadderFit, Workspace, fit_ladder
from speaker_lattice.analysis.folds import fold_of

SETTINGS = FitSettings(null_draws=0, bootstrap_draws=0)
Arrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # x_S, y_S, x_T, y_T


def make_units(n: int, d: int) -> list[Arrays]:
    """A pair's four units (two arms, two directions), in float32, with variances that fall as 1 / rank."""
    rng = np.random.default_rng(0)
    spread = np.arange(1, d + 1) ** -0.5

    def draw() -> np.ndarray:
        return rng.normal(size=(n, d)) * spread

    topic, readout = draw(), rng.normal(size=(d, d)) * spread / np.linalg.norm(spread)

    def around(signal: np.ndarray) -> np.ndarray:
        return (signal + 0.5 * draw() + rng.normal(size=d) * spread).astype(np.float32)

    y_a, y_b = around(topic @ readout), around(topic @ readout)
    arms = [(around(topic), around(topic)) for _ in range(2)]
    return [unit for x_a, x_b in arms for unit in ((x_a, y_a, x_b, y_b), (x_b, y_b, x_a, y_a))]


def fit_pair(
    ids: list[str], units: list[Arrays], settings: FitSettings, device: torch.device
) -> list[LadderFit]:
    """From raw arrays and an empty cache."""
    workspace = Workspace(device)
    return [
        fit_ladder(Cell(ids, x_S, y_S), Cell(ids, x_T, y_T), settings, workspace=workspace)
        for x_S, y_S, x_T, y_T in units
    ]


def literal_sample(
    ids: list[str], units: list[Arrays], fits: list[LadderFit], count: int, device: torch.device
) -> tuple[float, float]:
    """Seconds per unit and fold over `count` of them, and the largest difference from our R² on those."""
    outer = np.array([fold_of(name, "outer", SETTINGS.outer_folds, SETTINGS.seed) for name in ids])
    inner = torch.tensor([fold_of(name, "inner", SETTINGS.inner_folds, SETTINGS.seed) for name in ids])
    seconds, difference = 0.0, 0.0
    for sample in range(count):
        unit, fit = units[sample % len(units)], fits[sample % len(units)]
        test = outer == sample % SETTINGS.outer_folds
        arrays = [torch.from_numpy(values).to(device, torch.float64) for values in unit]
        inputs = (arrays, torch.from_numpy(test).to(device), inner.to(device), SETTINGS.lambdas)
        errors, elapsed = timed(lambda inputs=inputs: literal.fold_errors(*inputs), device)
        ours = np.vstack([fit.ceiling_errors, fit.rung_errors])[:, test]
        gaps = (errors.cpu().numpy() - ours).sum(1) / fit.total_errors[test].sum()
        seconds, difference = seconds + elapsed, max(difference, float(np.abs(gaps).max()))
    return seconds / count, difference


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, default=500, help="paired rows")
    parser.add_argument("--d", type=int, default=1536, help="dimensions")
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--literal-folds", type=int, default=2, help="unit-folds to time the literal method on"
    )
    options = parser.parse_args()
    if options.n < 50 or options.d < 1 or options.literal_folds < 1:
        parser.error("--n must be at least 50, and --d and --literal-folds at least 1")
    try:
        device = Workspace(options.device).device
    except ValueError as error:
        parser.error(str(error))

    ids, units = [f"c{row:07d}" for row in range(options.n)], make_units(options.n, options.d)
    unit_folds = len(units) * SETTINGS.outer_folds
    fit_pair(ids[:50], make_units(50, 64), SETTINGS, device)  # loads the solvers
    fits, seconds = timed(lambda: fit_pair(ids, units, SETTINGS, device), device)
    _, default_seconds = timed(lambda: fit_pair(ids, units, FitSettings(), device), device)
    peak = peak_bytes(device)
    literal_seconds, difference = literal_sample(ids, units, fits, options.literal_folds, device)
    rate, flops = matmul_rate(device), product_flops(lambda: fit_pair(ids, units, SETTINGS, device))

    ours = seconds / unit_folds
    print(f"n = {options.n}, d = {options.d}, float64, {len(SETTINGS.lambdas)} values of lambda")
    print(f"device                 {device}, {torch.get_num_threads()} CPU threads")
    print(
        f"literal method         {literal_seconds:.3f} s per unit and fold ({options.literal_folds} sampled)"
    )
    print(f"shared Gram            {ours:.4f} s per unit and fold (all {unit_folds} of a pair, no null)")
    print(f"ratio                  {literal_seconds / ours:.1f}x")
    print(f"largest R2 difference  {difference:.1e}")
    print(f"with null, bootstrap   {default_seconds / len(units):.2f} s per unit, all folds")
    print(f"peak memory            {peak / 2**20:.0f} MiB, before the literal method ran")
    print(f"matrix products        {flops / seconds / rate:.0%} of the measured {rate / 1e9:.0f} GFLOP/s")


if __name__ == "__main__":
    main()
