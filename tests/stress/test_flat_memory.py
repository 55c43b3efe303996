"""What kernels allocate does not pile up. Each of these would take gigabytes if it did."""

import pytest

KERNELS = """
        import numpy as np

        def ramp(first, n):
            made = np.empty(n, np.int64)
            for k in range(n):
                made[k] = first + k
            return made

        @ol.kernel
        def each_allocates(lengths, out):
            i = ol.global_id()
            out[i] = ramp(i, lengths[i % 7])[-1]

        @ol.kernel
        def temporaries(lengths, out, rounds):
            for t in range(rounds):
                out[0] += ramp(t, lengths[t % 7])[-1] - t

        @ol.kernel
        def carried(lengths, out, rounds):
            u = ramp(0, lengths[0])
            for _ in range(rounds):
                u = u[::-1] + 1
            out[0] = u[0]

        @ol.kernel
        def grown_beside_temporaries(lengths, out, rounds):
            kept = []
            for t in range(rounds):
                made = ramp(t, lengths[t % 7])
                if t % 1000 == 0:
                    kept.append(made)
            for array in kept:
                out[0] += array[0]

        @ol.kernel
        def rebuilt(lengths, out, rounds):
            rows = [ramp(k, lengths[k]) for k in range(lengths[0] // 100)]
            for _ in range(rounds):
                rows = [row + 1 for row in rows]
            out[0] = rows[-1][0]

        @ol.kernel
        def ever_larger(lengths, out, rounds):
            for t in range(rounds):
                made = np.empty(lengths[0] + t * 32, np.uint8)
                made[::4096] = 1
                out[0] += made[0]

        def run_all(on, million):
            lengths = np.arange(300, 307)
            each_allocates.over(million, on=on)(lengths, out := np.zeros(million, np.int64))
            assert (out == np.arange(million) + np.resize(lengths, million) - 1).all()
            for kernel, rounds, expected in [
                (temporaries, million, np.resize(lengths - 1, million).sum()),
                (carried, million, million),
                (grown_beside_temporaries, million, sum(range(0, million, 1000))),
                (rebuilt, million // 4, million // 4 + 2),
                (ever_larger, million // 50, million // 50),
            ]:
                kernel.over(1, on=on)(lengths, out := np.zeros(1, np.int64), rounds)
                assert out[0] == expected, kernel
"""
PEAK = """
        import resource
        def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
"""


def test_the_hosts_memory_stays_flat(python):
    script = f"""{KERNELS}{PEAK}
        run_all("host", 1000)
        before = peak()
        run_all("host", 1_000_000)
        assert peak() - before < 48 << 20, peak() - before
    """
    python(script)


def test_a_fault_frees_what_the_launch_held(python):
    script = f"""{KERNELS}{PEAK}
        @ol.kernel
        def failing(lengths, out, count):
            kept = [ramp(k, lengths[k % 2]) for k in range(count)]
            out[count] = kept[-1][0]

        def fail():
            fails(IndexError, lambda: failing.over(1)(np.array([9, 99_999]), np.zeros(1), 20))

        fail()
        before = peak()
        for _ in range(200):
            fail()
        assert peak() - before < 48 << 20, peak() - before
    """
    python(script)


@pytest.mark.parametrize(("backend", "million"), [("opencl", 1_000_000), ("cuda", 20_000)])
def test_a_small_arena_suffices_on_a_device(backend, million, python, backend_environment):
    script = f"""{KERNELS}
        run_all({backend!r}, {million})
    """
    python(script, OFFLOAD_ARENA_SIZE="16M", **backend_environment(backend))
