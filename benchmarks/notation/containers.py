"""Lists, heaps, sets and dicts that grow, each beside the same source in Numba."""

import heapq
import math

import numpy as np

from applications.bodies import Application
from applications.contests import of_one_source


def pairs_after_a_cut(e, starts, pt, phi, out):
    good = []
    for jet in range(starts[e], starts[e + 1]):
        if pt[jet] > 30:
            good.append((pt[jet], phi[jet]))
    best = 0.0
    for i in range(len(good)):
        for j in range(i):
            best = max(best, good[i][0] * good[j][0] * (1 - math.cos(good[i][1] - good[j][1])))
    out[e] = best


def events(rng, count=50_000):
    starts = np.append(0, rng.poisson(6, count).cumsum())
    jets = rng.exponential(40, starts[-1]), rng.uniform(-3, 3, starts[-1])
    return (count,), (starts, *jets, np.zeros(count))


def eighth_nearest(i, x, y, out):
    heap = [(-np.inf, -1)]
    for j in range(len(x)):
        nearness = -((x[i] - x[j]) ** 2) - (y[i] - y[j]) ** 2
        if len(heap) < 8:
            heapq.heappush(heap, (nearness, j))
        elif nearness > heap[0][0]:
            heapq.heapreplace(heap, (nearness, j))
    out[i] = heap[0][1]


def points(rng, count=2000):
    return (count,), (*rng.random((2, count)), np.zeros(count, np.int64))


def flood_fill(t, walls, seen):
    seen[t] = 0
    seen[t, 8, 8], pending = 1, [(8, 8)]
    while pending:
        row, column = pending.pop()
        for y, x in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
            if 0 <= y < 16 and 0 <= x < 16 and not walls[t, y, x] and not seen[t, y, x]:
                seen[t, y, x] = 1
                pending.append((y, x))


def tiles(rng, count=2000):
    return (count,), (rng.random((count, 16, 16)) < 0.3, np.zeros((count, 16, 16), np.uint8))


def distinct(i, labels, out):
    seen = set()
    for label in labels[i]:
        seen.add(label)
    out[i] = len(seen)


def commonest(i, labels, out):
    counts = {}
    for label in labels[i]:
        if label in counts:
            counts[label] += 1
        else:
            counts[label] = 1
    most = 0
    for count in counts.values():
        most = max(most, count)
    out[i] = most


def middle(i, labels, out):
    kept = [label for label in labels[i] if label % 8]
    kept.sort()
    out[i] = kept[len(kept) // 2] if kept else -1


def rows_of(length):
    count = 200_000 // length
    return lambda rng: (
        (count,),
        (rng.integers(length, size=(count, length)), np.zeros(count, np.int64)),
    )


def contests():
    works = [
        ("a list of the jets that pass a cut", pairs_after_a_cut, events),
        ("a heap of the eight nearest points", eighth_nearest, points),
        ("a flood fill with a stack", flood_fill, tiles),
    ]
    bodies = {"a set of": distinct, "a dict that counts": commonest, "sorting a list of": middle}
    for title, body in bodies.items():
        works += [(f"{title} {length} labels", body, rows_of(length)) for length in (20, 500)]
    for title, *work in works:
        yield of_one_source(Application(f"{title}, over the same source in Numba", *work))
