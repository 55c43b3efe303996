"""Operations on whole arrays, as speed over NumPy's, and `elementwise` over `numba.vectorize`.

OFFLOAD_THREADS=1 python benchmarks/whole_arrays.py [WORD ...]

Each figure is the ratio of the least process CPU times in alternating runs. With more threads it
compares the time that has passed. Words choose rows.
"""

import math
import sys
import time

import numba
import numpy as np

import offload as ol

SIZES = {"4M": (2048, 2048), "1,000": (25, 40)}


def speed(ours, theirs, clock):
    def seconds(call, repeats):
        start = clock()
        for _ in range(repeats):
            call()
        return (clock() - start) / repeats

    for _ in range(4):  # compile, and let launches find their fast path
        ours()
    theirs()
    once = seconds(theirs, 1)
    repeats, rounds = max(int(1e-3 / once), 1), 2 if once > 0.1 else 7
    pairs = [(seconds(ours, repeats), seconds(theirs, repeats)) for _ in range(rounds)]
    return min(b for _, b in pairs) / min(a for a, _ in pairs)


def wave(x):
    return math.exp(-x * x) * math.sin(x) + math.log(x + x * x + np.float32(1))


def rows(table):
    flat = table.ravel()
    mask = flat > 0.5
    yield "sort", lambda: ol.sort(flat), lambda: np.sort(flat)
    yield "argsort", lambda: ol.argsort(flat), lambda: np.argsort(flat, kind="stable")
    yield "compress", lambda: ol.compress(mask, flat), lambda: np.compress(mask, flat)
    for name in ("max", "sum", "argmin"):
        for axis in (None, 0, 1):
            yield (
                f"{name}, axis={axis}",
                lambda name=name, axis=axis: getattr(ol, name)(table, axis=axis),
                lambda name=name, axis=axis: getattr(np, name)(table, axis=axis),
            )
    yield (
        "histogram",
        lambda: ol.histogram(flat, 100, (0, 1)),
        lambda: np.histogram(flat, 100, (0, 1)),
    )
    ours, theirs = ol.elementwise(wave), numba.vectorize(wave)
    yield "elementwise", lambda: ours(flat), lambda: theirs(flat)


def main():
    is_serial = ol.device("host").info["threads"] == 1
    clock, found = time.process_time if is_serial else time.perf_counter, {}
    for size, shape in SIZES.items():
        for dtype in ("float32", "float64"):
            for name, ours, theirs in rows(np.random.default_rng(0).random(shape, dtype)):
                if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
                    found.setdefault(name, {})[f"{size} {dtype}"] = speed(ours, theirs, clock)
    columns = list(next(iter(found.values())))
    print("| |", " | ".join(columns), "|\n|---|" + "---|" * len(columns))
    for name, ratios in found.items():
        print(f"| {name} |", " | ".join(f"{ratio:.2f}" for ratio in ratios.values()), "|")


if __name__ == "__main__":
    main()
