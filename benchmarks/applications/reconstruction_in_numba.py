"""Vertex finding and pixel clustering as the serial code that one writes for a CPU."""

import numba
import numpy as np

f32 = np.float32


@numba.njit(error_model="numpy")
def fit(z, ez2, iv, nv, zv, wv, chi2, ndof, cut):
    zv[:nv] = 0
    wv[:nv] = 0
    chi2[:nv] = 0
    ndof[:nv] = -1
    for i in range(len(z)):
        if iv[i] >= 0:
            w = f32(1) / ez2[i]
            zv[iv[i]] += z[i] * w
            wv[iv[i]] += w
    for k in range(nv):
        zv[k] /= wv[k]
    for i in range(len(z)):
        if iv[i] >= 0:
            c = (zv[iv[i]] - z[i]) ** 2 / ez2[i]
            if c > cut:
                iv[i] = -1
            else:
                chi2[iv[i]] += c
                ndof[iv[i]] += 1
    for k in range(nv):
        if ndof[k] > 0:
            wv[k] *= ndof[k] / chi2[k]


@numba.njit(error_model="numpy")
def find_vertices(t, v):
    eps, c2 = f32(0.07), f32(9)
    for e in range(len(v.n)):
        lo, hi = t.off[e], t.off[e + 1]
        n = hi - lo
        z, ez2, iv = t.z[lo:hi], t.ez2[lo:hi], v.of_track[lo:hi]
        bins = np.empty(n, np.int32)
        start = np.zeros(257, np.int32)
        member = np.empty(n, np.uint16)
        nn = np.zeros(n, np.int32)
        for i in range(n):
            bins[i] = min(max(int(z[i] * f32(10)), -128), 127) + 128
            start[bins[i] + 1] += 1
            iv[i] = i
        start = np.cumsum(start)
        cur = start.copy()
        for i in range(n):
            member[cur[bins[i]]] = i
            cur[bins[i]] += 1
        for i in range(n):
            if ez2[i] > f32(0.01 * 0.01):
                continue
            k = 0
            for p in range(start[max(bins[i] - 1, 0)], start[min(bins[i] + 2, 256)]):
                j = member[p]
                d = abs(z[i] - z[j])
                if i != j and d <= eps and d * d <= c2 * (ez2[i] + ez2[j]):
                    k += 1
            nn[i] = k
        for i in range(n):
            near = eps
            for p in range(start[max(bins[i] - 1, 0)], start[min(bins[i] + 2, 256)]):
                j = member[p]
                if nn[j] < nn[i] or (nn[j] == nn[i] and z[j] >= z[i]):
                    continue
                d = abs(z[i] - z[j])
                if d <= near and d * d <= c2 * (ez2[i] + ez2[j]):
                    near = d
                    iv[i] = j
        for i in range(n):
            m = iv[i]
            while m != iv[m]:
                m = iv[m]
            iv[i] = m
        nv = 0
        for i in range(n):
            if iv[i] == i:
                if nn[i] >= 2:
                    nn[i] = nv
                    nv += 1
                else:
                    nn[i] = -1
        for i in range(n):
            iv[i] = nn[iv[i]]
        zv, wv, chi2, ndof = v.z[e], v.w[e], v.chi2[e], v.ndof[e]
        fit(z, ez2, iv, nv, zv, wv, chi2, ndof, 50.0)
        for k in range(nv):
            if ndof[k] < 4 or chi2[k] < 9 * ndof[k]:
                continue
            idx = np.nonzero(iv == k)[0]
            zz = z[idx] - zv[k]
            ww = f32(1) / ez2[idx]
            side = (zz >= 0).astype(np.uint8)
            for _ in range(20):
                zn, wn, more = np.zeros(2, f32), np.zeros(2, f32), False
                for q in range(len(idx)):
                    zn[side[q]] += zz[q] * ww[q]
                    wn[side[q]] += ww[q]
                zn /= wn
                for q in range(len(idx)):
                    s = 0 if abs(zz[q] - zn[0]) < abs(zz[q] - zn[1]) else 1
                    more |= s != side[q]
                    side[q] = s
                if not more:
                    break
            if wn[0] == 0 or wn[1] == 0 or (zn[0] - zn[1]) ** 2 / (1 / wn[0] + 1 / wn[1]) < 4:
                continue
            for q in range(len(idx)):
                if side[q]:
                    iv[idx[q]] = nv
            nv += 1
        fit(z, ez2, iv, nv, zv, wv, chi2, ndof, 5000.0)
        v.n[e] = nv
        v.pt2[e, :nv] = 0
        for i in range(n):
            if iv[i] >= 0:
                v.pt2[e, iv[i]] += t.pt2[lo + i]
        v.order[e, :nv] = np.argsort(-v.pt2[e, :nv])


@numba.njit
def find_clusters(d, label, count):
    start, cur = np.empty(418, np.int32), np.empty(418, np.int32)
    member, root = np.empty(2048, np.int32), np.empty(2048, np.int32)
    for m in range(len(count)):
        first = d.start[m]
        n = d.start[m + 1] - first
        x, y = d.x[first : first + n], d.y[first : first + n]
        cur[:] = 0
        for i in range(n):
            cur[y[i]] += 1
            root[i] = i
        s = 0
        for b in range(418):
            c = cur[b]
            start[b] = s
            cur[b] = s
            s += c
        for i in range(n):
            member[cur[y[i]]] = i
            cur[y[i]] += 1
        more = True
        while more:
            more = False
            for p in range(n):
                i = member[p]
                for q in range(p + 1, start[y[i] + 2]):
                    j = member[q]
                    if abs(np.int64(x[i]) - np.int64(x[j])) <= 1 and root[i] != root[j]:
                        root[i] = root[j] = min(root[i], root[j])
                        more = True
        k = 0
        for i in range(n):
            if root[i] == i:
                member[i] = k
                k += 1
        for i in range(n):
            label[first + i] = member[root[i]]
        count[m] = k
