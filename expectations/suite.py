"""Handing a check's rows to Great Expectations, in this process or in one that imports it meanwhile."""

import os
import pickle
import selectors
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import polars as pl

from . import evaluator
from .check import Expect

_process: ContextVar["_EvaluatorProcess | None"] = ContextVar("evaluator", default=None)


class _Question(NamedTuple):
    """Hashable, since later gates repeat checks, mostly on the same values."""

    expect: Expect
    types: tuple[pl.DataType, ...]
    rows: tuple[Any, ...]

    def request(self) -> tuple[str, dict[str, Any], Any]:
        """The arguments of `evaluator.evaluate`."""
        first, *others = columns = self.expect.columns
        if "Pair" in self.expect.kind:
            named = {"column_A": first, "column_B": others[0]}
        else:
            named = {"column_list": [*columns]} if others else {"column": first}
        frame = pl.DataFrame(self.rows, dict(zip(columns, self.types, strict=True)), orient="row")
        return self.expect.kind, named | dict(self.expect.options), frame.to_pandas()


@dataclass(frozen=True)
class Batch:
    """One expectation and the rows that it tests."""

    expect: Expect
    rows: pl.DataFrame
    caption: str  # which rows these are

    def result(self) -> Any:
        return _evaluate(self._question)

    def start(self) -> None:
        """Lets an evaluator process work on `unexpected` while the caller reads further rows."""
        if len(self.rows) and (process := _process.get()):
            process.ask(self._question)

    def unexpected(self) -> pl.DataFrame:
        if self.rows.is_empty():
            return self.rows
        places = process.answer(self._question) if (process := _process.get()) else None
        return self.rows[self.result().result["unexpected_index_list"] if places is None else places]

    @cached_property
    def _question(self) -> _Question:
        tested = self.rows.select(self.expect.columns)
        return _Question(self.expect, tuple(tested.dtypes), tuple(tested.rows()))


@lru_cache(256)
def _evaluate(question: _Question) -> Any:
    return evaluator.evaluate(*question.request())


@contextmanager
def evaluator_process() -> Iterator[None]:
    """Until the block ends, `Batch.unexpected` asks another process, so the slow import uses another core."""
    if "great_expectations" in sys.modules or os.name != "posix":
        yield
        return
    with closing(_EvaluatorProcess()) as process:
        token = _process.set(process)
        try:
            yield
        finally:
            _process.reset(token)


class _EvaluatorProcess:
    """It ends at any error, and then gives no answers. The caller's own evaluation will raise that error."""

    def __init__(self) -> None:
        # A terminal's Ctrl-C does not reach its group. If we are killed, it ends as its input closes.
        self._child = subprocess.Popen(
            [sys.executable, "-P", evaluator.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._answers: dict[_Question, list[int]] = {}
        self._asked: _Question | None = None  # one at a time, or each side could wait on a full pipe

    def ask(self, question: _Question) -> None:
        if question == self._asked or question in self._answers:
            return
        request = question.request()
        self._receive()
        if self._child.poll() is None and (pipe := self._child.stdin):
            with self._closed_on_error():
                pickle.dump(request, pipe)
                pipe.flush()
                self._asked = question

    def answer(self, question: _Question) -> list[int] | None:
        """The places of the unexpected rows."""
        if question not in self._answers:
            self.ask(question)
            self._receive()
        return self._answers.get(question)

    def close(self) -> None:
        self._asked = None
        with suppress(BrokenPipeError), self._child:
            self._child.kill()

    def _receive(self) -> None:
        if self._asked and (pipe := self._child.stdout):
            with self._closed_on_error(), selectors.DefaultSelector() as readable:
                readable.register(pipe, selectors.EVENT_READ)
                readable.select()  # under Polars' handler, Ctrl-C does not end a read
                self._answers[self._asked], self._asked = pickle.load(pipe), None

    @contextmanager
    def _closed_on_error(self) -> Iterator[None]:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            try:
                yield
            except BaseException:
                self.close()  # or a late answer would be taken for the next one
                raise
