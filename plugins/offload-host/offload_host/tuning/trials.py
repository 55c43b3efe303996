"""Which schedules to time next for one kind of launch, and which has won."""

import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from offload_host.abi import MOST_SAMPLES

_FIRST_SAMPLES, _LEAST_SAMPLES = 2, 4
_HOPELESS = 1.3
"""A schedule is out once its best time is so many times the best of all."""
_FINAL_NANOSECONDS = 250e6
_GAIN = 0.96
"""Of the first schedule's time. A smaller gain may be noise."""


class Round(NamedTuple):
    chosen: int
    """The schedule that runs meanwhile, or for good if no samples are wanted."""
    wanted: Mapping[int, int]
    """How many times each schedule is to have been timed."""


def next_round(samples: Sequence[Sequence[int]]) -> Round:
    """`samples` has each schedule's times so far. The first schedule is the one to beat."""
    if not samples[0]:
        return Round(0, dict.fromkeys(range(len(samples)), _FIRST_SAMPLES))
    if len(samples[0]) == _FIRST_SAMPLES:
        best = [min(times) for times in samples]
        left = [n for n, time in enumerate(best) if time < _HOPELESS * min(best)]
        if left == [0]:
            return Round(0, {})
        left = sorted({0, *left})
        count = int(_FINAL_NANOSECONDS / sum(best[number] for number in left))
        return Round(0, dict.fromkeys(left, min(max(count, _LEAST_SAMPLES), MOST_SAMPLES)))
    finalists = [n for n, times in enumerate(samples) if len(times) == len(samples[0])]
    winner = min(finalists, key=lambda number: statistics.median(samples[number]))
    # Launches may differ in their work, so one lucky measure is not enough.
    measures = (min, statistics.median)
    is_faster = all(of(samples[winner]) < _GAIN * of(samples[0]) for of in measures)
    return Round(winner if is_faster else 0, {})
