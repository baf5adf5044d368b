"""What searching for λ in float32 first saves of a pair's ladder, in CPU time on one thread."""

# pyright: reportMissingImports=false

import argparse
import math
import time
from collections.abc import Sequence
from unittest.mock import patch

import torch
from activations import Activations
from ladder import fit_pair
from measure import at_least, show

from speaker_lattice.analysis import FitSettings
from speaker_lattice.analysis.ridge import float32_search
from speaker_lattice.analysis.threads import one_thread

SETTINGS = {"no draws": FitSettings(null_draws=0, bootstrap_draws=0), "null and bootstrap": FitSettings()}


def cpu_seconds(data: Activations, settings: FitSettings, repeats: int) -> list[float]:
    """The best time with float64 alone, and with float32 first. They take turns, since load drifts."""
    units, best = data.pair()[:1], dict.fromkeys((math.inf, float32_search.FEWEST_FLOAT32_ROWS), math.inf)
    for threshold in [*best] * repeats:
        with patch.object(float32_search, "FEWEST_FLOAT32_ROWS", threshold), one_thread():
            start = time.process_time()
            fit_pair(data.ids, units, settings, torch.device("cpu"))
            best[threshold] = min(best[threshold], time.process_time() - start)
    return [*best.values()]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=at_least(50), default=500, help="paired rows")
    parser.add_argument("--d", type=at_least(1), default=1536, help="dimensions")
    parser.add_argument(
        "--repeats", type=at_least(1), default=3, help="each route gets its best of this many"
    )
    options = parser.parse_args(arguments)
    show("search for lambda", f"n = {options.n}, d = {options.d}, both directions of one arm")
    cpu_seconds(Activations(50, 64), FitSettings(), 1)  # loads the solvers
    for name, settings in SETTINGS.items():
        plain, ours = cpu_seconds(Activations(options.n, options.d), settings, options.repeats)
        show(name, f"{ours:.2f} s against {plain:.2f} s in float64 alone: {1 - ours / plain:.0%} saved")


if __name__ == "__main__":
    main()
