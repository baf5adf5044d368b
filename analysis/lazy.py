"""`cached_property` with a lock for each object. Python 3.11 has one for all objects, and 3.12 has none."""

import threading
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from functools import cached_property as lazy
else:

    class lazy:
        def __init__(self, compute: Any) -> None:
            self._compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance: Any, _: type | None = None) -> Any:
            if instance is None:
                return self
            name, values = self._compute.__name__, vars(instance)
            with values.setdefault(f"{name} lock", threading.Lock()):
                if name not in values:
                    values[name] = self._compute(instance)
            return values[name]


__all__ = ["lazy"]
