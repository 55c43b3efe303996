"""A time loop's launches wait and run tile by tile, and Python cannot tell."""

import math
import signal
import sys
import tracemalloc

import numpy as np
import pytest

import offload as ol
from offload.launch import batch
from offload_compiler.jit import deferral
from offload_host import skewing

SHAPE = (300, 70)


@pytest.fixture
def runs(monkeypatch):
    """The length of each run of tiles, where the caches are so small that SHAPE overfills them."""
    found, runs_of = [], skewing.runs_of.__wrapped__

    def plan(sweeps, threads):
        found.extend(len(run.lags) for run in runs_of(sweeps, threads))
        return runs_of(sweeps, threads)

    monkeypatch.setattr(deferral, "LARGE_BYTES", 100_000)
    monkeypatch.setattr(skewing, "_TILE", 4000)
    monkeypatch.setattr(skewing, "_LAGS_IN_A_BAND", 2)
    monkeypatch.setattr(skewing, "is_large", lambda sweep, _: sweep.size > 100_000)
    monkeypatch.setattr(skewing, "runs_of", plan)
    return found


def arrays():
    return list(np.random.default_rng(0).random((2, *SHAPE)))


def smooth(old, new, gain=0.25):
    for i in range(1, old.shape[0] - 1):
        for j in range(1, old.shape[1] - 1):
            new[i, j] = gain * (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1])


def in_loops(u, v):
    n, m = u.shape
    for t in range(8):
        source = math.sin(0.1 * t)
        for i in range(n):
            for j in range(m):
                if i == 0 or i == n - 1:
                    v[i, j] = source
                elif u[i + 1, j] > 0.5:
                    v[i, j] = 0.5 * (u[i - 1, j] + u[i, j])
                else:
                    v[i, j] = u[i, j] + source
        u, v = v, u
    return u[5, 5]


def in_a_helper(u, v):
    time = 0.0
    while time < 0.8:
        smooth(u, v, gain=0.25 - time / 100)
        u, v = v, u
        time += 0.1
    return time, u[5, 5]


def in_expressions(u, v):
    for gain in np.linspace(0.2, 0.3, 4):
        v[1:-1] = gain * 2 * (u[2:] + u[:-2])
        u[1:-1, 1:-1] += gain * (u[2:, 1:-1] - u[1:-1, 1:-1])
        v *= 0.5
        u[:] = v


def watched(u, v):
    seen, times = [], np.zeros(12)
    for t in range(12):
        v[1:-1] = 0.5 * (u[2:] + u[:-2])
        times[t] = t
        u[1:-1] = 0.5 * (v[2:] + v[:-2])
        if t % 4 == 3:
            seen.append(u.max())
    return seen, list(times)


def same(first, second):
    given, expected = arrays(), arrays()
    assert first(*given) == second(*expected)
    assert all(map(np.array_equal, given, expected))


@pytest.mark.parametrize("function", [in_loops, in_a_helper, in_expressions, watched])
def test_steps_run_together_and_give_pythons_bits(function, runs):
    same(ol.jit(function), function)
    assert max(runs) >= 7


def test_a_step_of_many_launches_is_not_given_up_in_its_first_round(runs):
    def shrinking(u, v):
        for _ in range(3):
            for rows in range(290, 300):
                u[:rows] += v[:rows]

    same(ol.jit(shrinking), shrinking)
    assert runs == [20]


def test_the_steps_of_one_of_numbas_functions_run_together(runs):
    import numba

    @numba.njit(parallel=True)
    def stepping(u, v):
        step = 0
        while step < 9:
            for i in numba.prange(1, len(u) - 1):
                for j in range(u.shape[1]):
                    v[i, j] = 0.5 * (u[i - 1, j] + u[i + 1, j])
            u, v = v, u
            step += 1
        return step

    same(ol.jit(stepping), stepping.py_func)
    assert runs


class Spy:
    def __init__(self, array):
        self.array = array

    def __radd__(self, other):
        return other + self.array[7, 7]

    def __getitem__(self, _):
        return self.array[7, 7]

    def __iter__(self):
        return (self.array[7, 7] for _ in range(3))

    def __enter__(self):
        pass

    def __exit__(self, *_):
        self.array[7, 7] += 1


def returning(u, v):
    v[1:-1] = 0.5 * (u[2:] + u[:-2])
    return v[7, 7:9]


LOOKS = [
    "total += u[7, 7]",
    "total += row[7]",
    "total += spy",
    "total += spy[1:]",
    "total += np.sum(u[5:9] * 2 + 1)",
    "total += peek()",
    "x = u[picks, :]; total += x[0, 7]",
    "x = u[(7, 8), :]; total += x[0, 7]",
    "x = u[picks[:], :]; total += x[0, 7]",
    "on = t >= 0; x = u[on, :]; total += x[0, 7, 7]",
    "x = row * 2; total += x[7]",
    "x, y = returning(u, v); total += x",
    "x, y = u[7, 7:9]; total += x",
    "u[7, 7] = t",
    "u[0, :] = u[7, :]",
    "small[:] = row",
    "v[1:-1] = 2 * u[2:] + row * 3",
    "for x in row[7:9]: v[1:-1] = u[2:] * 2; u[1:-1] = v[2:] * 0.25; total += x",
    "for x in spy: u[1:-1] = v[2:] * 0.25 + 1; v[1:-1] = u[2:] * 2; total += x",
    "while row[7] < 2: u[1:-1] = v[2:] + 1.0; v[1:-1] = u[2:] * 1.0",
    "with spy: u[1:-1] = v[2:] * 0.5",
    "if t == 3: return u[7, 7]",
]


@pytest.mark.parametrize("look", LOOKS)
def test_python_never_sees_what_is_stale(look, runs, tmp_path):
    (path := tmp_path / "looks.py").write_text(f"""
def looking(u, v):
    total, row, spy, picks, small = 0.0, u[7], Spy(u), np.array([7]), np.zeros(70)
    peek = lambda: spy.array[7, 7]
    for t in range(4):
        v[1:-1] = 0.5 * (u[2:] + u[:-2])
        u[1:-1] = 0.5 * (v[2:] + v[:-2])
        {look}
    return total, small[7]
""")
    exec(compile(path.read_text(), path, "exec"), scope := dict(globals()))
    same(ol.jit(scope["looking"]), scope["looking"])
    assert runs


def overrunning(u, v):
    for t in range(9):
        for i in range(len(u) - 7 + t):
            for j in range(u.shape[1]):
                v[i, j] = u[i + 1, j] + 1
        u, v = v, u


def by_data(u, v):
    for _ in range(9):
        for i in range(len(u)):
            for j in range(u.shape[1]):
                v[i, j] = u[i, j] + 1 + 0 * u[i, 10 * int(u[i, j])]
        u, v = v, u


@pytest.mark.parametrize(("function", "lines_in"), [(overrunning, 4), (by_data, 4)])
def test_a_fault_has_its_line_and_no_later_step_has_run(function, lines_in, runs):
    given, expected = arrays(), arrays()
    line = function.__code__.co_firstlineno + lines_in
    with pytest.raises(IndexError, match=rf"test_time_loops.py:{line}"):
        ol.jit(function)(*given)
    with pytest.raises(IndexError):
        function(*expected)
    assert all(map(np.array_equal, given, expected))


def test_ctrl_c_finds_the_steps_so_far_done(runs, monkeypatch):
    def counting(u, v):
        done = 0
        try:
            while True:
                u += 1.0
                done += 1
        except KeyboardInterrupt:
            return done

    jitted = ol.jit(counting)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for delay in (1.0, 0.011, 0.012, 0.013, 0.014, 0.015):
            signal.setitimer(signal.ITIMER_REAL, delay)
            u = np.zeros(SHAPE)
            assert u[0, 0] - (done := jitted(u, None)) <= 1
            assert done <= u.min() == u.max() <= done + 1
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert batch._MOST_LAUNCHES in runs


@pytest.mark.skipif(sys.platform == "win32", reason="needs a timer's signal")
def test_ctrl_c_stops_a_launch_that_its_data_keep_from_ending(python):
    script = """
        import signal
        import numpy as np
        from offload_compiler.jit import deferral
        from offload_host import skewing

        deferral.LARGE_BYTES, skewing.is_large = 1000, lambda *_: True

        @ol.jit
        def halving(u, v, steps):
            for _ in range(steps):
                for i in ol.prange(len(u)):
                    x = u[i]
                    while x > 1:
                        x *= 0.5
                    v[i] = x
                u *= 1e100

        halving(np.ones(5000), np.ones(5000), 2)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_VIRTUAL, 10)  # ends the process, if Ctrl-C does not
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        fails(KeyboardInterrupt, lambda: halving(np.ones(5000), np.ones(5000), 9))
    """
    python(script)


def test_waiting_launches_keep_no_heap_of_temporaries(runs):
    def growing(u, v):
        for _ in range(40):
            u[1:-1] += 0.1 * (u[2:] - u[:-2])
            w = v * 2.0
            u += w
            u *= 0.5

    (jitted := ol.jit(growing))(*(given := arrays()))
    tracemalloc.start()
    jitted(*given)
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert runs
    assert peak < 6 * given[0].nbytes
