"""What streams cost, and how they scale. Prints a Markdown table.

python benchmarks/streams.py
"""

import functools
import itertools
import multiprocessing
import sys
import time
from pathlib import Path

import numpy as np

import offload as ol
from throughput import memory

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples"))

import clue

ROUNDS = 3
DELAYS = {"host:serial": 0.002, "host:0": 0.02}


class Empty:
    def __init__(self, queue):
        self.delay = DELAYS[queue.device.info["filter"]]

    def process(self, event):
        return event


class Paced(Empty):
    def process(self, event):
        time.sleep(self.delay)


def best(make, events, **options):
    return max(ol.streams.run(make, events, **options).throughput for _ in range(ROUNDS))


def peak_memory(count):
    ol.streams.run(Empty, range(count), "serial", 4, 2, sink=lambda *_: None)
    return memory("VmHWM") / 2**20


@functools.cache
def clue_events():
    inputs = clue.events("16000")
    return inputs, {e.name: clue.clue(e.points, *clue.RULE, ol.device()) for e in inputs}


def clue_rate(streams):
    inputs, expected = clue_events()
    report = ol.streams.run(
        clue.Clusterer,
        itertools.islice(itertools.cycle(inputs), 400),
        "serial",
        streams,
        streams,
        warmup=16,
        validate=lambda e, r: np.array_equal(r, expected[e.name]),
    )
    if report.validated != report.events:
        raise RuntimeError("a stream gave a wrong result")
    return report.throughput


def main():
    print("| what | result |\n|---|---|")
    peaks = f"{peak_memory(10**5):.1f} and {peak_memory(10**6):.1f} MiB"
    print(f"| peak memory after 100,000 and 1,000,000 events | {peaks} |")
    for streams, threads in ((1, 1), (16, 8)):
        rate = best(Empty, range(200_000), on="serial", streams=streams, threads=threads)
        print(f"| an empty event, streams/threads {streams}/{threads} | {1e6 / rate:.1f} µs |")

    with multiprocessing.get_context("spawn").Pool(2) as pool:
        turns = [
            (clue_rate(1), clue_rate(2), sum(pool.map(clue_rate, (1, 1), chunksize=1)))
            for _ in range(2 * ROUNDS)
        ]
    one, threads, processes = map(max, zip(*turns, strict=True))
    print(f"| CLUE on 16,000 points: two serial streams over one | {threads / one:.2f} |")
    print(f"| the same, in a process each | {processes / one:.2f} |")

    alone = best(Paced, range(100), on="serial", streams=1) + best(
        Paced, range(10), on="tbb", streams=1
    )
    for policy in ("adaptive", "round-robin"):
        rate = best(Paced, range(110), on=["serial", "tbb"], threads=2, policy=policy)
        share = f"{rate / alone:.0%} of their summed rates"
        print(f"| {policy}, 110 events on devices ten times apart | {share} |")


if __name__ == "__main__":
    main()
