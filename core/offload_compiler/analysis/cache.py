"""Decorators that run an analysis once for each function.

A pass that changes nothing returns the function that it was given, which keeps these results.
"""

import functools
from collections.abc import Callable
from typing import TypeVar, cast

from offload_compiler import ir

T = TypeVar("T")


def per_function(analyse: Callable[[ir.Function], T]) -> Callable[[ir.Function], T]:
    @functools.wraps(analyse)
    def cached(function: ir.Function) -> T:
        if analyse not in function.analyses:
            function.analyses[analyse] = analyse(function)
        return cast(T, function.analyses[analyse])

    return cached


def per_kernel(analyse: Callable[[ir.Kernel], T]) -> Callable[[ir.Kernel], T]:
    """For one that also reads what is assumed of the launch."""

    @functools.wraps(analyse)
    def cached(kernel: ir.Kernel) -> T:
        results, key = (
            kernel.function.analyses,
            (analyse, kernel.grid, kernel.math, *kernel.known.items()),
        )
        if key not in results:
            results[key] = analyse(kernel)
        return cast(T, results[key])

    return cached
