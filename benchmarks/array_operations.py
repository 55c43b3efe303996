"""An Array's operations on the host as a multiple of NumPy's time, and the flow solver of
examples/euler.py as speed over Numba's.

OFFLOAD_THREADS=1 python benchmarks/array_operations.py [operations] [solver]

Each figure is from the least process CPU times in alternating runs. With more threads it compares
the time that has passed.
"""

import sys
import time
import timeit
from pathlib import Path

import numpy as np

import offload as ol

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "examples"))

import euler

SIDES = (10, 100, 2000)
STATEMENTS = """\
r = a + b
r = 2.0 * a - b / 3
r = a < b
a += b; a -= b; r = a
r = np.exp(a)
r = np.where(mask, a, b)
r = a[1:] - a[:-1]
a[:, :2] = b[:, 2:3]; r = a
r = a[mask]
r = a[rows]
r = a.sum()
r = a.max(axis=0)
r = float(a.min())
r = a.astype(np.float32)
r = a.T.copy()
r = np.concatenate([a, b])
r = a @ b[0]
r = a[1:]
r = a.reshape(-1)
r = a[1, 2]""".splitlines()
SOLVER_SIDES = (64, 256)


def least_times(ours, theirs, clock):
    """Each is called with a number of repeats."""

    def seconds(run, repeats):
        start = clock()
        run(repeats)
        return (clock() - start) / repeats

    ours(4), theirs(4)
    repeats = max(int(2e-3 / seconds(theirs, 4)), 1)
    pairs = [(seconds(ours, repeats), seconds(theirs, repeats)) for _ in range(7)]
    return min(a for a, _ in pairs), min(b for _, b in pairs)


def operations(device, clock):
    print("| statement |", " | ".join(f"{side * side:,} elements" for side in SIDES), "|")
    print("|---|" + "---|" * len(SIDES))
    rng, columns = np.random.default_rng(0), []
    for side in SIDES:
        a, b = rng.random((2, side, side))
        theirs = {"a": a, "b": b, "mask": a > 0.5, "rows": rng.integers(side, size=side)}
        columns.append(({name: device.array(x) for name, x in theirs.items()}, theirs))
    for statement in STATEMENTS:
        ratios = []
        for scopes in columns:
            for scope in scopes:
                exec(statement, {"np": np}, scope)
            assert np.allclose(np.asarray(scopes[0]["r"]), scopes[1]["r"]), statement
            setup = "a, b, mask, rows = (scope[name] for name in ('a', 'b', 'mask', 'rows'))"
            timers = [
                timeit.Timer(statement, setup, globals={"np": np, "scope": s}) for s in scopes
            ]
            ours, theirs = least_times(*(timer.timeit for timer in timers), clock)
            ratios.append(f"{ours / theirs:.2f}")
        print(
            f"| `{statement.removeprefix('r = ').removesuffix('; r = a')}` |",
            " | ".join(ratios),
            "|",
        )


def solver(device, clock):
    from contestants import euler_in_numba

    functions = euler_in_numba.compiled(parallel=device.info["threads"] > 1)
    print("| cells | a step as a graph | in Numba | speed over Numba |\n|---|---|---|---|")
    for side in SOLVER_SIDES:
        start = euler.quadrants(side), 1 / side, 1 / side
        ours, theirs = euler.Solver(*start, "host"), euler_in_numba.Solver(*start, functions)

        def replay(steps, ours=ours):
            for _ in range(steps):
                ours.graph.launch()
            ours.queue.synchronize()

        def loop(steps, theirs=theirs):
            for _ in range(steps):
                theirs.step()

        replay(10), loop(10)
        assert np.allclose(euler.inner(ours.q).numpy(), euler.inner(theirs.q), 1e-9, 1e-9)
        mine, numbas = least_times(replay, loop, clock)
        print(f"| {side}² | {mine * 1e6:,.0f} µs | {numbas * 1e6:,.0f} µs | {numbas / mine:.2f} |")


def main():
    device = ol.device("host")
    clock = time.process_time if device.info["threads"] == 1 else time.perf_counter
    for part in (operations, solver):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part(device, clock)


if __name__ == "__main__":
    main()
