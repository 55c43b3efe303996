"""Which schedules to time next for one kind of launch, and which has won."""

import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from offload_host.abi import MOST_SAMPLES

_HOPELESS = {1: 2.5, 2: 1.3}
"""After so many samples, a schedule is out if its best time is so many times the best of all."""
_LEAST_SAMPLES = 4
_COLD_NANOSECONDS = 100_000
"""What a first sample may lose in bringing its code in."""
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
    if not (taken := len(samples[0])):
        return Round(0, dict.fromkeys(range(len(samples)), 1))
    if taken in _HOPELESS:
        best = [min(times) for times in samples]
        limit = _HOPELESS[taken] * min(best) + _COLD_NANOSECONDS * (taken == 1)
        left = {0, *(number for number, time in enumerate(best) if time < limit)}
        affordable = int(_FINAL_NANOSECONDS / sum(best[number] for number in left))
        count = min(max(affordable, _LEAST_SAMPLES), MOST_SAMPLES) if taken > 1 else 2
        return Round(0, dict.fromkeys(sorted(left), count) if left != {0} else {})
    finalists = [n for n, times in enumerate(samples) if len(times) == taken]
    winner = min(finalists, key=lambda number: statistics.median(samples[number]))
    # Launches may differ in their work, so one lucky measure is not enough.
    measures = (min, statistics.median)
    is_faster = all(of(samples[winner]) < _GAIN * of(samples[0]) for of in measures)
    return Round(winner if is_faster else 0, {})
