"""Each application as runs of offload and of Numba, on the same memory, with a check."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np

from applications import (
    analysis,
    bodies,
    formulas,
    grids,
    held_out,
    in_numba,
    indirect,
    miniapps,
    pixel_clustering,
    reconstruction_in_numba,
    recurrences,
    sums,
    updates,
    vertex_finding,
)


class Contest(NamedTuple):
    title: str
    ours: list[Callable[[], None]]
    theirs: list[Callable[[], None]]
    """Like ours: without fast math, and then with it if there is such a version."""
    arrays: list[np.ndarray]
    """All that a run may write."""
    result: Callable[[], list[np.ndarray]]


def _arrays_in(values):
    for value in values:
        if isinstance(value, tuple):
            yield from _arrays_in(value)
        elif isinstance(value, np.ndarray):
            yield value


def _on_one_thread(run):
    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    run()
    numba.set_num_threads(threads)


def of_one_source(application):
    title, body, make = application
    shape, arguments = make(np.random.default_rng(0))
    kernels = (bodies.as_kernel(body, len(shape), math=mode) for mode in ("default", "fast"))
    ours = [functools.partial(kernel.over(shape, on="host"), *arguments) for kernel in kernels]
    loops = (in_numba.as_loop(body, shape, arguments, fastmath=fast) for fast in (False, True))
    theirs = [functools.partial(loop, *arguments) for loop in loops]
    if in_numba.has_atomics(body) and numba.get_num_threads() > 1:
        theirs = [functools.partial(_on_one_thread, run) for run in theirs]
    arrays = list(_arrays_in(arguments))
    return Contest(title, ours, theirs, arrays, lambda: arrays)


def vertices():
    tracks = vertex_finding.generate(np.random.default_rng(0))
    found = vertex_finding.book(tracks)

    def hardest():  # the order in which vertices are numbered is free
        return [found.n, found.z[np.arange(len(found.n)), found.order[:, 0]]]

    ours = functools.partial(vertex_finding.find, tracks, found)
    theirs = functools.partial(reconstruction_in_numba.find_vertices, tracks, found)
    return Contest("vertex finding", [ours], [theirs], list(found), hardest)


def pixels():
    digis = pixel_clustering.generate(np.random.default_rng(0))
    outputs = [np.zeros(size, np.int32) for size in (len(digis.x), len(digis.start) - 1)]
    ours = functools.partial(pixel_clustering.find, digis, *outputs)
    theirs = functools.partial(reconstruction_in_numba.find_clusters, digis, *outputs)
    return Contest("pixel clustering", [ours], [theirs], outputs, lambda: outputs)


def _defined_in(module):
    return {
        name: functools.partial(of_one_source, application)
        for name, application in bodies.ALL.items()
        if application.body.__module__ == module.__name__
    }


SETS = {
    "held_out": _defined_in(held_out),
    "miniapps": _defined_in(miniapps),
    "analysis": _defined_in(analysis),
    "reconstruction": {"vertices": vertices, "pixels": pixels},
    "grids": _defined_in(grids),
    "formulas": _defined_in(formulas),
    "sums": _defined_in(sums),
    "recurrences": _defined_in(recurrences),
    "indirect": _defined_in(indirect),
    "updates": _defined_in(updates),
}
