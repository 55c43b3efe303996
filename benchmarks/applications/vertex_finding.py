"""Finds vertices along z by density: a group for each event clusters, fits, splits and sorts."""

from typing import Any, NamedTuple

import numpy as np

import offload as ol

MAXT, MAXV, NOISE, GROUP = 4096, 512, -1, 256


class Tracks(NamedTuple):
    off: Any
    z: Any
    ez2: Any
    pt2: Any


class Vertices(NamedTuple):
    """By event and vertex; but `n` is by event, and `of_track` by track."""

    n: Any
    z: Any
    w: Any
    chi2: Any
    ndof: Any
    pt2: Any
    order: Any
    of_track: Any


def zbin(z):
    return min(max(int(z * 10), -128), 127) + 128


@ol.kernel
def cluster(t, v, min_tracks, eps, errmax, chi2max):
    e, me, step = ol.group_id(), ol.local_id(), ol.group_size()
    lo, hi = t.off[e], t.off[e + 1]
    n = hi - lo
    z, ez2, iv = t.z[lo:hi], t.ez2[lo:hi], v.of_track[lo:hi]
    start, cursor = ol.shared(257, ol.i32), ol.shared(256, ol.i32)
    member, nn = ol.shared(MAXT, ol.u16), ol.shared(MAXT, ol.i32)
    found = ol.shared(1, ol.i32)
    cursor[me] = 0
    ol.barrier()
    for i in range(me, n, step):
        ol.atomic_add(cursor, zbin(z[i]), 1)
        iv[i], nn[i] = i, 0
    ol.barrier()
    count = cursor[me]
    end = ol.group_scan(count)
    start[me + 1], cursor[me] = end, end - count
    if me == 0:
        start[0], found[0] = 0, 0
    ol.barrier()
    for i in range(me, n, step):
        member[ol.atomic_add(cursor, zbin(z[i]), 1)] = i
    ol.barrier()
    for i in range(me, n, step):
        if ez2[i] > errmax * errmax:
            continue
        b, k = zbin(z[i]), 0
        for p in range(start[max(b - 1, 0)], start[min(b + 2, 256)]):
            j = member[p]
            d = abs(z[i] - z[j])
            if i != j and d <= eps and d * d <= chi2max * (ez2[i] + ez2[j]):
                k += 1
        nn[i] = k
    ol.barrier()
    for i in range(me, n, step):
        b, nearest = zbin(z[i]), eps
        for p in range(start[max(b - 1, 0)], start[min(b + 2, 256)]):
            j = member[p]
            if nn[j] < nn[i] or (nn[j] == nn[i] and z[j] >= z[i]):
                continue
            d = abs(z[i] - z[j])
            if d <= nearest and d * d <= chi2max * (ez2[i] + ez2[j]):
                nearest, iv[i] = d, j
    ol.barrier()
    for i in range(me, n, step):
        m = iv[i]
        while m != iv[m]:
            m = iv[m]
        iv[i] = m
    ol.barrier()
    for i in range(me, n, step):
        if iv[i] == i:
            nn[i] = ol.atomic_add(found, 0, 1) if nn[i] >= min_tracks else NOISE
    ol.barrier()
    for i in range(me, n, step):
        iv[i] = nn[iv[i]]
    if me == 0:
        v.n[e] = found[0]


@ol.kernel
def fit(t, v, chi2max):
    e, me, step = ol.group_id(), ol.local_id(), ol.group_size()
    zv, wv, chi2, ndof, iv = v.z[e], v.w[e], v.chi2[e], v.ndof[e], v.of_track
    for k in range(me, v.n[e], step):
        zv[k], wv[k], chi2[k], ndof[k] = 0, 0, 0, -1
    ol.barrier()
    for i in range(t.off[e] + me, t.off[e + 1], step):
        if iv[i] != NOISE:
            w = 1 / t.ez2[i]
            ol.atomic_add(zv, iv[i], t.z[i] * w)
            ol.atomic_add(wv, iv[i], w)
    ol.barrier()
    for k in range(me, v.n[e], step):
        zv[k] /= wv[k]
    ol.barrier()
    for i in range(t.off[e] + me, t.off[e + 1], step):
        if iv[i] != NOISE:
            c = (zv[iv[i]] - t.z[i]) ** 2 / t.ez2[i]
            if c > chi2max:
                iv[i] = NOISE
            else:
                ol.atomic_add(chi2, iv[i], c)
                ol.atomic_add(ndof, iv[i], 1)
    ol.barrier()
    for k in range(me, v.n[e], step):
        if ndof[k] > 0:
            wv[k] *= ndof[k] / chi2[k]


@ol.kernel
def split(t, v, chi2max):
    e, me, step = ol.group_id(), ol.local_id(), ol.group_size()
    index, side = ol.shared(512, ol.i32), ol.shared(512, ol.u8)
    zz, ww = ol.shared(512, ol.f32), ol.shared(512, ol.f32)
    nq, znew, wnew = ol.shared(1, ol.i32), ol.shared(2, ol.f32), ol.shared(2, ol.f32)
    nv = v.n[e]
    for k in range(nv):
        if v.ndof[e, k] < 4 or v.chi2[e, k] < chi2max * v.ndof[e, k] or v.ndof[e, k] >= 511:
            continue
        ol.barrier()
        if me == 0:
            nq[0] = 0
        ol.barrier()
        for i in range(t.off[e] + me, t.off[e + 1], step):
            if v.of_track[i] == k:
                q = ol.atomic_add(nq, 0, 1)
                index[q], zz[q], ww[q] = i, t.z[i] - v.z[e, k], 1 / t.ez2[i]
                side[q] = zz[q] >= 0
        ol.barrier()
        more, rounds = True, 0
        while ol.group_max(more):
            more = False
            if me < 2:
                znew[me], wnew[me] = 0, 0
            ol.barrier()
            for q in range(me, nq[0], step):
                ol.atomic_add(znew, side[q], zz[q] * ww[q])
                ol.atomic_add(wnew, side[q], ww[q])
            ol.barrier()
            if me < 2:
                znew[me] /= wnew[me]
            ol.barrier()
            for q in range(me, nq[0], step):
                s = 0 if abs(zz[q] - znew[0]) < abs(zz[q] - znew[1]) else 1
                more |= s != side[q]
                side[q] = s
            rounds += 1
            if rounds >= 20:
                more = False
        if (
            wnew[0] == 0
            or wnew[1] == 0
            or (znew[0] - znew[1]) ** 2 / (1 / wnew[0] + 1 / wnew[1]) < 4
        ):
            continue
        for q in range(me, nq[0], step):
            if side[q] == 1:
                v.of_track[index[q]] = nv
        nv += 1
    ol.barrier()
    if me == 0:
        v.n[e] = nv


@ol.kernel
def sort_by_pt2(t, v):
    e, me, step = ol.group_id(), ol.local_id(), ol.group_size()
    pt2 = v.pt2[e]
    for k in range(me, v.n[e], step):
        pt2[k] = 0
    ol.barrier()
    for i in range(t.off[e] + me, t.off[e + 1], step):
        if v.of_track[i] != NOISE:
            ol.atomic_add(pt2, v.of_track[i], t.pt2[i])
    ol.barrier()
    for k in range(me, v.n[e], step):
        rank = 0
        for j in range(v.n[e]):
            rank += pt2[j] > pt2[k] or (pt2[j] == pt2[k] and j < k)
        v.order[e, rank] = k


def generate(r, events=100, pileup=50):
    parts = []
    for _ in range(events):
        z = np.repeat(zv := r.normal(0, 4, r.poisson(pileup)), 2 + r.poisson(20, len(zv)))
        err = r.uniform(0.003, 0.02, len(z))
        parts.append(
            r.permutation(
                np.stack([r.normal(z, err), err**2, (0.5 + r.exponential(1, len(z))) ** 2], 1)
            )
        )
    off = np.cumsum([0] + [len(p) for p in parts]).astype(np.int32)
    return Tracks(off, *np.ascontiguousarray(np.concatenate(parts).T, np.float32))


def book(tracks):
    events = len(tracks.off) - 1
    z, w, chi2, pt2 = np.zeros((4, events, MAXV), np.float32)
    ndof, order = np.zeros((2, events, MAXV), np.int32)
    counts, of_track = np.zeros(events, np.int32), np.zeros(len(tracks.z), np.int32)
    return Vertices(counts, z, w, chi2, ndof, pt2, order, of_track)


def find(t, v):
    def go(k, *a):
        k.over(v.n.shape[0] * GROUP, group=GROUP)(t, v, *a)

    go(cluster, 2, 0.07, 0.01, 9.0)
    go(fit, 50.0)
    go(split, 9.0)
    go(fit, 5000.0)
    go(sort_by_pt2)
