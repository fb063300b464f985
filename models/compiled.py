"""Compiles a loop over arrays to machine code, on its first call. The result is cached on disk."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Without fast math: reordering a sum would let its result vary between processors."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
