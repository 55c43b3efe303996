"""Clusters neighbouring pixels: a group for each module, with scans, votes and shared atomics."""

from typing import Any, NamedTuple

import numpy as np

import offload as ol

ROWS, COLS, MAXPIX = 160, 416, 2048


class Digis(NamedTuple):
    start: Any  # of each module
    x: Any
    y: Any
    adc: Any


@ol.kernel
def find_clusters(d, label, count):
    m, me, step = ol.group_id(), ol.local_id(), ol.group_size()
    first, n = d.start[m], d.start[m + 1] - d.start[m]
    x, y = d.x[first : first + n], d.y[first : first + n]
    start, cursor = ol.shared(COLS + 2, ol.i32), ol.shared(COLS + 2, ol.i32)
    member, root = ol.shared(MAXPIX, ol.i32), ol.shared(MAXPIX, ol.i32)
    for b in range(me, COLS + 2, step):
        cursor[b] = 0
    ol.barrier()
    for i in range(me, n, step):
        ol.atomic_add(cursor, y[i], 1)
        root[i] = i
    ol.barrier()
    carry = 0
    for base in range(0, COLS + 2, step):
        b = base + me
        c = cursor[b] if b < COLS + 2 else 0
        end = carry + ol.group_scan(c)
        if b < COLS + 2:
            start[b], cursor[b] = end - c, end - c
        carry += ol.group_sum(c)
    ol.barrier()
    for i in range(me, n, step):
        member[ol.atomic_add(cursor, y[i], 1)] = i
    more = True
    ol.barrier()
    while ol.group_max(more):
        more = False
        for p in range(me, n, step):
            i = member[p]
            for q in range(p + 1, start[y[i] + 2]):
                j = member[q]
                if abs(int(x[i]) - int(x[j])) <= 1:
                    mine = root[i]
                    old = ol.atomic_min(root, j, mine)
                    if old != mine:
                        more = True
                    ol.atomic_min(root, i, old)
        ol.barrier()
    found = 0
    for base in range(0, n, step):  # number the clusters in order of their first pixel
        i = base + me
        seed = ol.i32(i < n and root[i] == i)
        rank = found + ol.group_scan(seed)
        if seed:
            member[i] = rank - 1
        found += ol.group_sum(seed)
    ol.barrier()
    for i in range(me, n, step):
        label[first + i] = member[root[i]]
    if me == 0:
        count[m] = found


def generate(r, modules=1800, clusters=8):
    mod = np.repeat(np.arange(modules), r.poisson(clusters * r.exponential(1, modules).clip(0, 8)))
    size = r.integers(1, 7, len(mod))
    k = np.arange(size.sum()) - np.repeat(size.cumsum() - size, size)
    x = np.repeat(r.integers(ROWS - 1, size=len(mod)), size) + r.integers(2, size=len(k))
    y = np.repeat(r.integers(COLS - 6, size=len(mod)), size) + k
    mod = np.repeat(mod, size)
    o = np.lexsort((r.random(len(k)), mod))
    start = np.searchsorted(mod, np.arange(modules + 1)).astype(np.int32)
    return Digis(
        start,
        x[o].astype(np.uint16),
        y[o].astype(np.uint16),
        r.integers(20, 255, len(k)).astype(np.uint16),
    )


def find(digis, label, count):
    find_clusters.over(len(count) * 256, group=256)(digis, label, count)
