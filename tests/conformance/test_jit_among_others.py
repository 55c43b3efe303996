"""An `ol.jit` function among threads, signals, processes and devices."""

import pickle
import sys
import threading
import time

import numpy as np
import pytest

import offload as ol

PROGRAM = """
import numpy as np

@ol.jit
def program(u, log):
    for step in range(2):
        log[repr(step)] = step  # which no kernel takes
        for i in range(1, len(u)):
            u[i] += u[i // 2]  # which fails its proof
        total = 0.0
        for i in ol.prange(len(u)):
            total += u[i]
        u[1:] = u[1:] * 0.5 + 1 / total
    return total
"""

SOLVER = """
@ol.jit
def laplacian(u):
    out = np.empty_like(u)
    for i in ol.prange(len(u)):
        out[i] = 2.5 * u[i] - u[i - 1] - u[(i + 1) % len(u)]
    return out

def dot(a, b):
    total = 0.0
    for i in ol.prange(len(a)):
        total += a[i] * b[i]
    return total

def solve(b):
    x, r, p = np.zeros_like(b), b.copy(), b.copy()
    rr, residuals = dot(r, r), []
    while rr > 1e-6:
        ap = laplacian(p)
        alpha = rr / dot(p, ap)
        x += alpha * p
        r -= alpha * ap
        rr, before = dot(r, r), rr
        p = r + rr / before * p
        residuals.append(float(np.sqrt(rr)))
    return x, len(residuals)

b = np.random.default_rng(0).random(4096)
"""


@ol.jit
def collatz(count):
    steps, n = 0, 1
    while steps < count:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += n > 0
    return n


def test_warm_start_needs_no_compiler(python, tmp_path):
    script = PROGRAM + "print(program(np.ones(20_000), {}), 'llvmlite' in sys.modules)"
    cold, warm = (python(script, OFFLOAD_CACHE=tmp_path / "cache").stdout.split() for _ in range(2))
    assert float(warm[0]) == pytest.approx(float(cold[0]))
    assert (cold[1], warm[1]) == ("True", "False")


def test_pickles_by_name_and_whole(python, tmp_path):
    assert pickle.loads(pickle.dumps(collatz)) is collatz
    pytest.importorskip("cloudpickle")
    python(PROGRAM + "import cloudpickle\nopen('sent', 'wb').write(cloudpickle.dumps(program))")
    script = "import pickle, numpy\nprint(pickle.load(open('sent', 'rb'))(numpy.ones(2), {}))"
    assert float(python(script).stdout) == pytest.approx(10 / 3)


def test_other_threads_run_meanwhile():
    collatz(5)
    worker, ticks = threading.Thread(target=collatz, args=(200_000_000,)), 0
    worker.start()
    while worker.is_alive():
        ticks += 1
        time.sleep(0.001)
    assert ticks > 5


def test_threads_do_not_share_results():
    @ol.jit
    def total(x):
        s = 0.0
        for i in ol.prange(len(x)):
            s += x[i]
        return s

    def work(value):
        found[value] = {total(x) for x in [np.full(50_000, float(value))] * 200}

    found = {}
    workers = [threading.Thread(target=work, args=(value,)) for value in (1, 2, 3)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
    assert found == {value: {50_000 * value} for value in (1, 2, 3)}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a timer's signal")
def test_stops_at_ctrl_c(python):
    script = """
        import signal

        @ol.jit
        def spin(limit):
            steps = 0
            try:
                while steps != limit:
                    steps = (steps + 2) % 1000 + 2
            except KeyboardInterrupt:
                return steps > 0

        spin(4)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        print(spin(1))
    """
    assert python(script).stdout == "True\n"


@pytest.mark.parametrize("backend", ["cuda", "rocm"])
def test_conjugate_gradients_stay_on_the_device(on_backend, backend):
    script = SOLVER + (
        "x, steps = ol.jit(solve, on=device)(b)\n"
        "assert type(x) is np.ndarray and steps > 8\n"
        "assert np.allclose(2.5 * x - np.roll(x, 1) - np.roll(x, -1), b, atol=1e-3)\n"
        "print(*(driver.traffic[way] / b.nbytes for way in ('up', 'down')))\n"
        "given = device.array(b)\n"
        "driver.traffic.clear()\n"
        "result, _ = ol.jit(solve)(given)\n"
        "print(*(driver.traffic[way] / b.nbytes for way in ('up', 'down')))\n"
        "assert result.device is device and np.allclose(result.numpy(), x)\n"
    )
    up, down, *with_arrays = map(float, on_backend(backend, script).stdout.split())
    assert up < 2.5  # in arrays: `r` and `p`, and each sum's few bytes
    assert down < 1.5
    assert max(with_arrays) < 0.5


ARRAYS = """
class Field:
    @ol.jit
    def grow(self):
        for i in range(1, len(self.u)):
            self.u[i] += self.u[i - 1]
        self.u[:] = self.u * 2 + 1

@ol.jit
def mixed(u, v):
    assert type(u) is np.ndarray
    for i in ol.prange(len(u)):
        u[i] += 1
    v[0] = sum(u.tolist())
    new = u * 2 + 1
    return u, u[2:], new, new[::2], u.max()

whole = device.array(np.arange(8.0))
u, v = whole[:6], whole[5:]
same, view, new, part, largest = mixed(u, v)
assert same is u and type(largest) is np.float64
view[0], part[1] = -1, -2
assert whole.numpy().tolist() == [1, 2, -1, 4, 5, 21, 6, 7]
assert new.device is device and new.numpy().tolist() == [3, 5, -2, 9, 11, 43]

field = Field()
field.u = device.array(np.ones(3))
field.grow()
assert field.u.numpy().tolist() == [3, 5, 7]
"""


def test_arrays_of_the_host(python):
    python("import numpy as np\ndevice = ol.device('host')\n" + ARRAYS)


def test_arrays_of_a_device(on_backend):
    on_backend("opencl", ARRAYS)


def test_fault_on_a_device_is_raised_within_its_try(on_backend):
    script = """
        @ol.jit(on=device)
        def gather(x, k):
            try:
                for i in ol.prange(len(k)):
                    x[i] = x[k[i]]
            except IndexError as error:
                return error.lineno

        line = gather(np.ones(3), np.array([0, 1, 7]))
        assert line == gather.__wrapped__.__code__.co_firstlineno + 4
    """
    on_backend("opencl", script)


SUMS = """
def sums(m, big):
    total, z, count, wide, nothing = 0.5, 0j, 0, 0, 0
    for i in ol.prange(len(m)):
        for j in range(m.shape[1]):
            total += m[i, j]
            z += m[i, j] * 1j
            count += m[i, j] > 3
            wide += big if i == j == 3 else -j
            if m[i, j] < 0:
                nothing += m[i, j]
    return total, z, count, wide, nothing, i

m = np.arange(13 * 21, dtype=np.float32).reshape(13, 21) % 7
jitted = ol.jit(sums, on=device)
sys.stderr = sys.stdout
assert repr(jitted(m, 2**61)) == repr(sums(m, 2**61)), jitted(m, 2**61)
"""


@pytest.mark.parametrize("backend", ["cuda", "opencl"])
def test_sums_are_formed_within_groups_first(on_backend, backend):
    dumped = on_backend(backend, SUMS, OFFLOAD_DUMP_PASSES="inline").stdout
    assert dumped.rpartition("after inline")[2].count("group_sum") == 6
    assert "rank=1" not in dumped
