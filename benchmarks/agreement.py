"""Time one pair's agreement, with its interval, at several sizes."""

# pyright: reportMissingImports=false

from collections.abc import Sequence
from functools import partial

from activations import Activations
from measure import at_least, parser_for, show, show_device, timed

from speaker_lattice.analysis import Cell, Workspace, fit_agreement


def main(arguments: Sequence[str] | None = None) -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--n", type=at_least(20), nargs="+", default=[200, 500, 1000, 2000])
    parser.add_argument("--d", type=at_least(1), default=576)
    parser.add_argument("--repeats", type=at_least(1), default=2, help="the best of this many is shown")
    options = parser.parse_args(arguments)
    show_device(options.device)

    def fit(ids: list[str], arrays: Sequence[object], twin: bool) -> None:
        """From raw arrays and an empty cache."""
        cells = Cell(ids, arrays[0], arrays[1]), Cell(ids, arrays[2], arrays[3])
        fit_agreement(*cells, twin=twin, workspace=Workspace(options.device))

    for n in options.n:
        data = Activations(n, options.d)
        work = partial(fit, data.ids, data.pair()[0])
        seconds = min(timed(partial(work, False), options.device)[1] for _ in range(options.repeats))
        with_twin = timed(partial(work, True), options.device)[1]
        show(f"n = {n}, d = {options.d}", f"{seconds:.2f} s, or {with_twin:.2f} s with the twin")


if __name__ == "__main__":
    main()
