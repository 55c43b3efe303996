"""Times each application beside Numba, with results checked, in a process of its own."""

import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np

ROUNDS, FEWEST_ROUNDS, ENOUGH_SECONDS = 15, 4, 2
WARM_UP_SECONDS = 2
"""Of launches of each of our kernels, in which timing settles its schedule."""
SETTLE_SECONDS = 0.005
"""Lets the other tool's threads stop spinning."""


class Timing(NamedTuple):
    title: str
    ours: list[float]
    theirs: list[float]
    """Seconds without fast math, and then with it if there is such a version."""
    compiling: float
    """Our first run's time over Numba's."""

    @property
    def ratio(self):
        return min(self.theirs) / min(self.ours)


def _agree(ours, theirs):
    """Rounding may flip a rare comparison, or grow along a chaotic path."""
    if ours.dtype.kind not in "fc":
        return np.mean(ours != theirs) < 1e-3
    tolerance = np.finfo(ours.dtype).eps ** 0.4
    scale = np.abs(theirs[np.isfinite(theirs)]).mean()
    is_far = ~np.isclose(ours, theirs, tolerance, tolerance * scale, equal_nan=True)
    # In a histogram, one entry that crosses an edge changes two of a few bins.
    return is_far.mean() < 1e-3 or np.abs(ours - theirs)[is_far].sum() < 3e-4 * scale * ours.size


def time_contest(contest, rounds=ROUNDS):
    initial = [array.copy("K") for array in contest.arrays]

    def seconds(run):
        for array, values in zip(contest.arrays, initial, strict=True):
            array[...] = values
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    runs, first, expected = [*contest.theirs, *contest.ours], [], None
    for run in runs:
        first.append(seconds(run))
        expected = expected or [array.copy() for array in contest.result()]
        if not all(map(_agree, contest.result(), expected)):
            raise ValueError(f"the results of {contest.title} differ")
    for run in contest.ours:
        end = time.perf_counter() + WARM_UP_SECONDS
        while time.perf_counter() < end:
            seconds(run)
        if not all(map(_agree, contest.result(), expected)):
            raise ValueError(f"the results of {contest.title} differ once it is tuned")

    def turn(run):
        time.sleep(SETTLE_SECONDS)
        return min(seconds(run) for _ in range(3))

    turns, end = [], time.perf_counter() + ENOUGH_SECONDS
    while len(turns) < rounds and (len(turns) < FEWEST_ROUNDS or time.perf_counter() < end):
        turns.append([turn(run) for run in runs])
    least = np.min(turns, axis=0).tolist()
    split = len(contest.theirs)
    return Timing(contest.title, least[split:], least[:split], first[split] / first[0])


def _time_all(environment, sets):
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(environment, OFFLOAD_CACHE=cache)
        from applications.contests import SETS  # only now, since Numba reads the environment

        return {n: [time_contest(make()) for make in SETS[n].values()] for n in sets or SETS}


def measure(threads, environment, sets=()):
    """The timings by set."""
    counts = dict.fromkeys(("OFFLOAD_THREADS", "NUMBA_NUM_THREADS"), str(threads))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_time_all, environment | counts, sets).result()
