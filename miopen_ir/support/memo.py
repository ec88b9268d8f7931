"""Remembers the results of small pure functions that the compiler calls again and again."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

_MOST_RESULTS = 4096  # for each function. That holds what several kernels need, and bounds the memory.


def memoized(function: FunctionT) -> FunctionT:
    """Caches recent results, which must be immutable. Unlike `lru_cache`, it keeps the signature for mypy."""
    return cast(FunctionT, lru_cache(_MOST_RESULTS, typed=True)(function))
