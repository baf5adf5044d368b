"""Progress on standard error: a bar in a terminal, occasional lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_SECONDS_BETWEEN_LINES = 30


def say(text: str) -> None:
    Console(stderr=True, markup=False, highlight=False, soft_wrap=True).print(text)


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each amount of work done."""
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    started = last_line = time.monotonic()
    done = 0
    with Progress(
        *columns, console=console, transient=True, disable=not (total and console.is_terminal)
    ) as bar:
        task = bar.add_task(f"  {title}", total=total)

        def advance(amount: int) -> None:
            nonlocal done, last_line
            done += amount
            bar.advance(task, amount)
            if (
                not console.is_terminal
                and done < total
                and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES
            ):
                last_line = time.monotonic()
                say(f"  {title}: {done:,} of {total:,}")

        yield advance
    if total:
        say(f"  {title}: {total:,} in {time.monotonic() - started:.0f} s")
