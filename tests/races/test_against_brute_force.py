"""Each launch comes twice, so that the fast path has its say too."""

import collections
import os

import racing


def test_a_launch_is_refused_just_when_it_races(tmp_path, fast_path):
    seeds = range(1000 if os.environ.get("EVERY_TARGET") else 30)
    tally = collections.Counter(each for seed in seeds for each in racing.outcomes(seed, tmp_path))
    assert tally.keys() == {"right", "refused"}
    assert min(tally.values()) > 3 * len(seeds)
