"""Times a call of ours beside a peer's, once timing has settled its schedule."""

import time
from typing import NamedTuple

import offload as ol

SETTLING_SECONDS, ROUNDS = 2, 7


class Times(NamedTuple):
    first: float
    """Ours, by the first schedule."""
    ours: float
    theirs: float

    def __str__(self):
        ratios = f"{self.theirs / self.first:.2f} | {self.theirs / self.ours:.2f}"
        return f"{self.ours * 1e3:.3g} ms | {self.theirs * 1e3:.3g} ms | {ratios}"


def print_head(peer):
    print(f"| work | offload | {peer} | ratio at first | after two seconds |\n{'|---' * 5}|")


def seconds(call):
    clock = time.thread_time if ol.device("host").info["threads"] == 1 else time.perf_counter
    start = clock()
    call()
    return clock() - start


def settle(call):
    end = time.perf_counter() + SETTLING_SECONDS
    while time.perf_counter() < end:
        call()


def measure(ours, theirs):
    """Both have been called once."""
    first = min(seconds(ours) for _ in range(3))
    settle(ours)
    turns = [[min(seconds(f), seconds(f)) for f in (ours, theirs)] for _ in range(ROUNDS)]
    return Times(first, *map(min, zip(*turns, strict=True)))
