"""One source for offload and Numba: a body, which takes the work-item's indices first."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import offload as ol


class Application(NamedTuple):
    title: str
    body: Callable[..., None]
    make: Callable[[np.random.Generator], tuple[tuple[int, ...], tuple[Any, ...]]]
    """Gives the launch's shape, and the arguments that follow the indices."""


ALL: dict[str, Application] = {}


def application(title, make):
    def register(body):
        ALL[body.__name__] = Application(title, body, make)
        return body

    return register


def scratch(count, dtype=np.float64):
    """Numba gets it on the stack."""
    return ol.private(count, dtype)


def add(array, index, value):
    """Numba gets a plain `+=`, and so one thread."""
    ol.atomic_add(array, index, value)


def uniform(state):
    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return state, np.float64(state >> np.uint64(11)) * 2.0**-53


def seeded(index):
    z = np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    return (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)


def as_kernel(body, rank, **options):
    def run(*arguments):
        if rank == 1:
            body(ol.global_id(), *arguments)
        elif rank == 2:
            body(ol.global_id(0), ol.global_id(1), *arguments)
        else:
            body(ol.global_id(0), ol.global_id(1), ol.global_id(2), *arguments)

    run.__name__ = body.__name__
    return ol.kernel(run, **options)
