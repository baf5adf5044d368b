"""Great Expectations' verdict on a frame. As a program, it answers pickled requests until its input ends."""

import gc
import os
import pickle
import sys
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

# Only tests of distributions use these, and they are a third of the import.
_SELDOM_USED = ("scipy.stats", "altair")


def great_expectations() -> ModuleType:
    """It is slow to import, and light commands never need it."""
    os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
    import great_expectations

    return great_expectations


def evaluate(kind: str, arguments: Mapping[str, Any], frame: Any) -> Any:
    """The result of the expectation of that class on a pandas frame."""
    expectation = getattr(great_expectations().expectations, kind)(**arguments)
    result = _batches().get_batch({"dataframe": frame}).validate(expectation, result_format="COMPLETE")
    if not result.result:  # Great Expectations reports its own errors as failed checks
        raise RuntimeError(f"Great Expectations failed on {tuple(frame)}: {result.exception_info}")
    return result


@cache
def _batches() -> Any:
    context = great_expectations().get_context(mode="ephemeral")
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("lake").add_dataframe_asset("rows")
    return asset.add_batch_definition_whole_dataframe("all")


class _Deferred(ModuleType):
    """Imports the module at its first use. With importlib's LazyLoader, an `import` statement is a use."""

    def __getattr__(self, attribute: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), attribute)


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing printed is taken for an answer
    gc.disable()  # the imports make a million objects that stay
    sys.modules.update({name: _Deferred(name) for name in _SELDOM_USED})
    sys.modules["sqlalchemy"] = None  # pyright: ignore[reportArgumentType] (optional, and only for databases)
    _batches()
    gc.freeze()
    gc.enable()
    while sys.stdin.buffer.peek(1):  # pyright: ignore[reportAttributeAccessIssue]
        pickle.dump(evaluate(*pickle.load(sys.stdin.buffer)).result["unexpected_index_list"], answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
