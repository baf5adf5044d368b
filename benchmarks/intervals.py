"""Measure how often a 95% interval holds the estimate's mean over repeated samples, and how wide it is."""

# pyright: reportMissingImports=false

import argparse
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from measure import at_least

from speaker_lattice.analysis import Cell, FitSettings, fit_ladder

SETTINGS = FitSettings(null_draws=0, bootstrap_draws=400)
NAMES = ("ceiling", *(f"rung {rung}" for rung in range(1, 10)))


class Population(NamedTuple):
    """Two cells whose contexts share a topic, whose variances fall as 1 / rank."""

    n: int
    d: int
    noise: float  # against a signal of 1
    copies: float = 0.0  # the share of rows that nearly repeat another
    correlation: float = 1.0  # of the source's map with the target's

    def sample(self, seed: int) -> tuple[Cell, Cell]:
        fixed, random = np.random.default_rng(0), np.random.default_rng([1, seed])
        spread = np.arange(1, self.d + 1) ** -0.5
        spread /= np.linalg.norm(spread)
        W, offsets = (
            fixed.normal(size=(self.d, self.d)) * spread,
            0.3 * fixed.normal(size=(2, self.d)) * spread,
        )
        topic, *own, shared, noise_S, noise_T = random.normal(size=(6, self.n, self.d)) * spread
        x = np.stack([0.9 * topic + 0.45 * part for part in own]) + offsets[:, None]
        y = x @ W + self.noise * (0.5 * shared + 0.87 * np.stack([noise_S, noise_T]))
        other = fixed.normal(size=W.shape) * spread
        y[0] += x[0] @ ((self.correlation - 1) * W + (1 - self.correlation**2) ** 0.5 * other)
        copied = int(self.copies * self.n)
        for values in (x, y):
            jitter = 0.03 * random.normal(size=(2, copied, self.d)) * spread
            values[:, :copied] = values[:, copied : 2 * copied] + jitter
        ids = [f"{seed}-{row}" for row in range(self.n)]
        return Cell(ids, x[0], y[0]), Cell(ids, x[1], y[1])


POPULATIONS = (
    Population(30, 64, 0.5),
    Population(60, 8, 0.7),
    Population(60, 128, 1.0),
    Population(60, 64, 100.0),
    Population(100, 96, 1.0, copies=0.3),
    Population(200, 192, 1.5),
    Population(200, 192, 1.0, correlation=0.6),
    Population(1000, 24, 1.5, correlation=0.8),
)


def measure(population: Population, samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Coverage, and the mean width over the true spread's, of the ceiling and each rung's recovery (10).

    A recovery has an interval only where its ceiling's clears zero, and is NaN if few samples have one.
    """
    estimates, ends = [], []
    for seed in range(samples):
        fit = fit_ladder(*population.sample(seed), SETTINGS)
        ceilings = np.where(fit.ceiling_draws > 0, fit.ceiling_draws, np.nan)
        interval = np.percentile(fit.ceiling_draws, [2.5, 97.5])
        shares = np.nanpercentile(fit.r2_draws / ceilings, [2.5, 97.5], axis=1).T if interval[0] > 0 else None
        ends.append([interval, *(np.full((9, 2), np.nan) if shares is None else shares)])
        estimates.append([fit.ceiling, *np.divide(fit.r2, fit.ceiling)])
    coverage, widths = np.full((2, len(NAMES)), np.nan)
    for place, (values, bounds) in enumerate(
        zip(np.transpose(estimates), np.transpose(ends, (1, 2, 0)), strict=True)
    ):
        if (given := ~np.isnan(bounds[0])).mean() > 0.5:
            mean, (low, high) = values[given].mean(), bounds[:, given]
            coverage[place] = ((low <= mean) & (mean <= high)).mean()
            widths[place] = (high - low).mean() / (2 * 1.96 * values[given].std(ddof=1))
    return coverage, widths


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=at_least(2), default=300)
    parser.add_argument("--largest", type=int, default=1000, help="leave out populations with more rows")
    options = parser.parse_args(arguments)
    print("Coverage in percent, and in brackets the width over what the true spread needs")
    print("| n, d, noise, near-copies, correlation |", " | ".join(NAMES), "|")
    for population in (each for each in POPULATIONS if each.n <= options.largest):
        cells = [
            "" if np.isnan(held) else f"{100 * held:.0f} ({width:.2f})"
            for held, width in zip(*measure(population, options.samples), strict=True)
        ]
        print("|", ", ".join(f"{value:g}" for value in population), "|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
