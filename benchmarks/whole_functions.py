"""Whole functions with only the decorator changed, beside NumPy and Numba.

    python benchmarks/whole_functions.py [NAME ...]     one thread, by CPU time
    python benchmarks/whole_functions.py --threads      two threads over one, by the wall clock

The peer is the best of the plain function (where it works on whole arrays), `njit`, and
`njit(parallel=True)`. Every result is checked against Numba's.
"""

import copy
import functools
import math
import os
import subprocess
import sys
import tempfile
import time
import timeit
import warnings

import numba
import numpy as np
from numba import prange

import offload as ol

RANDOM = np.random.default_rng(0)
PROGRAMS = {}


def program(*args, is_numpy=False, computes=False):
    """`computes`: it is parallel and bound by arithmetic, so that threads should show."""

    def register(function):
        PROGRAMS[function.__name__] = function, args, is_numpy, computes
        return function

    return register


@program(RANDOM.random((256, 256)), 40, is_numpy=True)
def gray_scott(u, steps):
    v = 1 - u
    for _ in range(steps):
        a, b = u[1:-1, 1:-1], v[1:-1, 1:-1]
        spread_u = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * a
        spread_v = v[2:, 1:-1] + v[:-2, 1:-1] + v[1:-1, 2:] + v[1:-1, :-2] - 4 * b
        reaction = a * b * b
        a += 0.16 * spread_u - reaction + 0.06 * (1 - a)
        b += 0.08 * spread_v + reaction - 0.12 * b
    return v


@program(*RANDOM.uniform(-1, 1, (4, 400_000)), is_numpy=True, computes=True)
def pair_masses(eta1, phi1, eta2, phi2):
    opening = np.cosh(eta1 - eta2) - np.cos(phi1 - phi2)
    return np.sqrt(2 * np.exp(eta1) * np.exp(eta2) * opening)


@program(RANDOM.random((100, 100)) + 100 * np.eye(100), RANDOM.random(100), is_numpy=True)
def eliminate(a, b):
    n = len(b)
    for k in range(n):
        for i in range(k + 1, n):
            factor = a[i, k] / a[k, k]
            a[i, k:] -= factor * a[k, k:]
            b[i] -= factor * b[k]
    for i in range(n - 1, -1, -1):
        b[i] = (b[i] - np.sum(a[i, i + 1 :] * b[i + 1 :])) / a[i, i]
    return b


@program(np.sin(np.arange(500.0)), 4000)
def relax(u, sweeps):
    new = u.copy()
    for _ in range(sweeps):
        for i in prange(1, len(u) - 1):
            new[i] = 0.5 * (u[i - 1] + u[i + 1])
        u, new = new, u
    return u


@program(np.pad(RANDOM.random(50_000), 1), 40)
def conjugate_gradients(b, steps):
    x, r, p, ap = np.zeros_like(b), b.copy(), b.copy(), np.zeros_like(b)
    rr = np.sum(r * r)
    for _ in range(steps):
        curvature, new = 0.0, 0.0
        for i in prange(1, len(b) - 1):
            ap[i] = 2.1 * p[i] - p[i - 1] - p[i + 1]
            curvature += p[i] * ap[i]
        for i in prange(1, len(b) - 1):
            x[i] += rr / curvature * p[i]
            r[i] -= rr / curvature * ap[i]
            new += r[i] * r[i]
        p, rr = r + new / rr * p, new
    return x


@program(RANDOM.random((3, 1500)) * 12, computes=True)
def lennard_jones(x):
    force, energy = np.zeros_like(x), 0.0
    for i in prange(x.shape[1]):
        fx = fy = fz = 0.0
        for j in range(x.shape[1]):
            dx, dy, dz = x[0, i] - x[0, j], x[1, i] - x[1, j], x[2, i] - x[2, j]
            inverse = 1 / (dx * dx + dy * dy + dz * dz + 0.5)
            sixth = inverse**3
            push = (48 * sixth - 24) * sixth * inverse
            fx, fy, fz = fx + push * dx, fy + push * dy, fz + push * dz
            energy += 2 * sixth * (sixth - 1)
        force[0, i], force[1, i], force[2, i] = fx, fy, fz
    return force * energy


@program(RANDOM.uniform(0, 6, 100_000), RANDOM.uniform(0, 0.8, 100_000), computes=True)
def kepler(mean, eccentricity):
    anomaly = np.empty_like(mean)
    for i in range(len(mean)):
        e, guess = eccentricity[i], math.pi
        for _ in range(7):
            guess -= (guess - e * math.sin(guess) - mean[i]) / (1 - e * math.cos(guess))
        anomaly[i] = guess
    return anomaly


@program(*RANDOM.integers(4, size=(2, 1500)))
def edit_distance(a, b):
    above, row = np.arange(len(b) + 1), np.empty(len(b) + 1, np.int64)
    for i in range(len(a)):
        row[0] = i + 1
        for j in range(len(b)):
            row[j + 1] = min(row[j] + 1, above[j + 1] + 1, above[j] + (a[i] != b[j]))
        above, row = row, above
    return above[-1]


@program(RANDOM.normal(size=500_000))
def crossings(x):
    found = []
    for i in range(1, len(x)):
        if x[i - 1] < 1.5 <= x[i]:
            found.append(i - (x[i] - 1.5) / (x[i] - x[i - 1]))
    return np.array(found)


def add(x):
    return x[0] + 1


def total(x):
    s = 0.0
    for i in range(len(x)):
        s += x[i]
    return s


def measure(function, args, clock=time.process_time, rounds=7):
    """The result, the first call's seconds, and the least of the others'."""
    times = []
    for _ in range(rounds):
        given, start = copy.deepcopy(args), clock()
        result = function(*given)
        times.append(clock() - start)
    return result, times[0], min(times[1:])


def compare(names):
    print("| program | offload | best peer | ratio | first call | Numba's |\n" + "|---" * 6 + "|")
    ratios = []
    for name in names:
        function, args, is_numpy, _ = PROGRAMS[name]
        expected, their_first, serial = measure(numba.njit(function), args)
        peers = {"Numba": serial, "parallel": measure(numba.njit(function, parallel=True), args)[2]}
        peers |= {"NumPy": measure(function, args, rounds=3)[2]} if is_numpy else {}
        result, first, ours = measure(ol.jit(function), args, rounds=12)
        np.testing.assert_allclose(result, expected, rtol=1e-6, atol=1e-9)
        best = min(peers, key=peers.get)
        ratios.append(peers[best] / ours)
        print(
            f"| `{name}` | {ours * 1e3:.2f} ms | {peers[best] * 1e3:.2f} ms, {best} "
            f"| {ratios[-1]:.2f} | {first:.2f} s | {their_first:.2f} s |",
            flush=True,
        )
    print(f"\ngeometric mean: {np.exp(np.log(ratios).mean()):.2f}")


def compare_calls():
    x = np.ones(4)
    for function in (add, total):
        times = []
        for compiled in (ol.jit(function), numba.njit(function)):
            repeat = lambda f=compiled: [f(x) for _ in range(2000)]  # noqa: E731
            results, _, seconds = measure(repeat, (), rounds=30)
            assert results[-1] == function(x)
            times.append(seconds / 2000 * 1e9)
        print(f"a call of {function.__name__}: {times[0]:.0f} ns, and Numba's {times[1]:.0f} ns")


def compare_threads():
    for name, (function, args, _, computes) in PROGRAMS.items():
        times = []
        for threads in ("1", "2") if computes else ():
            os.environ["OFFLOAD_THREADS"] = threads
            with ol.init():
                call = functools.partial(ol.jit(function), *args)  # these change no argument
                times.append(min(timeit.repeat(call, number=1, repeat=500)))
        if times:
            print(f"{name}: two threads are {times[0] / times[1]:.2f} times as fast as one")


def main():
    if sys.argv[1:] == ["--threads"]:
        return compare_threads()
    with tempfile.TemporaryDirectory() as cache:  # so that each first call compiles
        os.environ |= {"OFFLOAD_THREADS": "1", "OFFLOAD_CACHE": cache}
        # A machine compiles the fast path once, in the background.
        making = f"from offload.fastpath import library; library.compile_into({cache!r})"
        subprocess.run([sys.executable, "-c", making], check=True)
        numba.set_num_threads(1)
        warnings.simplefilter("ignore", numba.NumbaPerformanceWarning)
        for warm in (ol.jit(total), numba.njit(total)):  # each imports its compiler
            warm(np.ones(1, np.float32))
        compare(sys.argv[1:] or PROGRAMS)
        return compare_calls()


if __name__ == "__main__":
    main()
