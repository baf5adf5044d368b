"""What torch lacks or runs slowly, from SciPy's own OpenBLAS, for float64 matrices on one CPU thread.

SciPy's Python wrappers hold the interpreter's lock, which would stop every other fold. So these are called
through its Cython interface. LAPACK reads a matrix by columns, and so sees the transpose of a tensor.
"""

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import torch
from scipy.linalg import cython_blas, cython_lapack  # pyright: ignore[reportAttributeAccessIssue]
from torch import Tensor

# With fewer rows, the calls cost what they save.
FEWEST_ROWS = 150
# With more threads for one piece of work, torch's routines are the faster, since they use them all.
_MOST_THREADS = 2
_BLOCK = 32

_library = ctypes.CDLL(cython_lapack.__file__)
_lock, _callers, _threads_before = threading.Lock(), 0, 1


def serves(matrix: Tensor) -> bool:
    return (
        matrix.is_cpu
        and matrix.dtype == torch.float64
        and min(matrix.shape) >= FEWEST_ROWS
        and torch.get_num_threads() <= _MOST_THREADS
        and hasattr(_library, "scipy_openblas_set_num_threads")  # as in SciPy's wheels
    )


class Tridiagonal(NamedTuple):
    """A symmetric matrix as Q T Qᵀ, with Q kept as its Householder reflections."""

    diagonal: Tensor
    beside: Tensor
    reflections: Tensor
    scales: Tensor

    @staticmethod
    def of_gram(rows: Tensor) -> "Tridiagonal":
        """Of rows @ rowsᵀ."""
        (n, width), rows = rows.shape, rows.contiguous()
        gram, work = rows.new_empty(n, n), rows.new_empty(n * _BLOCK)
        diagonal, beside, scales = rows.new_empty(n), rows.new_empty(n - 1), rows.new_empty(n - 1)
        _blas("dsyrk", b"L", b"T", n, width, 1.0, rows, width, 0.0, gram, n)
        _lapack("dsytrd", b"L", n, gram, n, diagonal, beside, scales, work, n * _BLOCK // 2)
        return Tridiagonal(diagonal, beside, gram, scales)

    def reflect(self, rows: Tensor, *, back: bool = False) -> Tensor:
        """Rows (..., n) times Q, or back again."""
        n, result = len(self.diagonal), rows.clone(memory_format=torch.contiguous_format)
        assert rows.shape[-1] == n
        count = result.numel() // n
        work = result.new_empty(_BLOCK * (count + 130))  # LAPACK keeps a 65 x 64 block there too
        arguments = n, count, self.reflections, n, self.scales, result, n, work, len(work)
        _lapack("dormtr", b"L", b"L", b"N" if back else b"T", *arguments)
        return result


def positive_inverse(matrix: Tensor) -> Tensor | None:
    """Of a symmetric matrix. None if it is not numerically positive definite."""
    n, upper = len(matrix), matrix.triu().contiguous()
    assert matrix.shape == (n, n)
    if _lapack("dpotrf", b"L", n, upper, n) or _lapack("dpotri", b"L", n, upper, n):
        return None
    upper.diagonal().mul_(0.5)
    return upper + upper.T


def times_lower(matrix: Tensor, lower: Tensor) -> Tensor:
    """`matrix` (m, n) times a lower triangular one, in place and in half of a full product's time."""
    count, n = matrix.shape
    assert lower.shape == (n, n)
    _blas("dtrmm", b"L", b"U", b"N", b"N", n, count, 1.0, lower, n, matrix, n)
    return matrix


@contextmanager
def _one_thread() -> Iterator[None]:
    """The setting is the process's, so the last caller puts it back."""
    global _callers, _threads_before
    with _lock:
        if not _callers:
            _threads_before = _library.scipy_openblas_get_num_threads()
            _library.scipy_openblas_set_num_threads(1)
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _library.scipy_openblas_set_num_threads(_threads_before)


def _blas(name: str, *arguments: Tensor | bytes | float) -> None:
    with _one_thread():
        _routine(cython_blas, name)(*map(_by_reference, arguments))


def _lapack(name: str, *arguments: Tensor | bytes | float) -> int:
    """LAPACK's `info`, which is 0 on success."""
    info = ctypes.c_int()
    with _one_thread():
        _routine(cython_lapack, name)(*map(_by_reference, arguments), ctypes.byref(info))
    assert info.value >= 0, f"{name} refused its argument {-info.value}"
    return info.value


def _by_reference(argument: Tensor | bytes | float) -> Any:
    if isinstance(argument, Tensor):
        assert argument.is_cpu and argument.dtype == torch.float64 and argument.is_contiguous()
        return ctypes.c_void_p(argument.data_ptr())
    if isinstance(argument, bytes):
        return argument
    return ctypes.byref(ctypes.c_int(argument) if isinstance(argument, int) else ctypes.c_double(argument))


@cache
def _routine(module: Any, name: str) -> Callable[..., None]:
    capsule, api, text = module.__pyx_capi__[name], ctypes.pythonapi, ctypes.c_char_p
    signature = ctypes.PYFUNCTYPE(text, ctypes.py_object)(("PyCapsule_GetName", api))(capsule)
    address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, text)(("PyCapsule_GetPointer", api))
    return ctypes.CFUNCTYPE(None)(address(capsule, signature))
