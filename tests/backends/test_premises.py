"""What the host proves and computes for a launch, on the general path and on the fast one."""

import pytest

EVERY = pytest.mark.parametrize("backend", ["cuda", "rocm", "opencl"])
SHIFT = """
        @ol.kernel
        def shift(x, out, by):
            i = ol.global_id()
            out[i] = x[i + by]
            out[i] += x[i + by]
"""


@pytest.fixture
def with_fast_path(on_backend, fast_path):
    start = f"""
        from offload.fastpath import library
        library.load(open({str(fast_path)!r}, "rb").read())
        from offload.runtime.prologue import Prologue
        slow, run, queue = [], Prologue.run, device.queue()
        Prologue.run = lambda *args: slow.append(1) or run(*args)
    """
    return lambda backend, script: on_backend(backend, start + script)


@EVERY
def test_a_launch_that_breaks_a_premise_wraps_reports_and_sees_overlap(backend, with_fast_path):
    script = f"""{SHIFT}
        x, out, launcher = device.array(np.arange(9.0)), device.zeros(8), shift.over(8, on=queue)
        for _ in range(5):
            slow.clear(), launcher(x, out, 1)
        assert not slow and out.numpy().tolist() == list(range(2, 18, 2))
        launcher(x, out, 2)
        assert "index 9" in fails(IndexError, queue.synchronize)
        for _ in range(5):
            slow.clear(), launcher(x, out, -1)
        assert not slow and out.numpy().tolist() == [16, *range(0, 14, 2)]
        launcher(x, x[:8], 0)
        assert x.numpy().tolist() == [*range(0, 16, 2), 8]
    """
    with_fast_path(backend, script)


@EVERY
def test_the_host_computes_a_launchs_constants_to_the_bit(backend, with_fast_path):
    script = """
        import math

        def constants(a, b, n, small):
            return (
                a * b + a / 3 - math.sqrt(abs(b)), max(a, b), -min(a, b), n / 7 * a,
                (n // 3 - n % 5 + (n << 2 >> 1 ^ 6 | 1)) * 0.5, (small * small) * 1.5,
                a if a == b or n > 4 else b, ol.f32(a) / ol.f32(b), ol.i16(a * 1e3) * 1.0,
            )

        @ol.kernel(math="strict", checked=False)  # so that they wrap and saturate
        def fill(out, a, b, n, small):
            for k, value in enumerate(constants(a, b, n, small)):
                out[k] = value

        launcher = fill.over(1, on=queue)
        out, expected = device.zeros(9, "f4"), np.zeros(9, "f4")
        for a, b, n in [(0.1, 3.3, 11), (-7.25, 1e-3, -13), (1e300, 0.0, 0), (math.nan, -2.0, 3)] * 3:
            slow.clear(), launcher(out, a, b, n, np.int8(-100))
            fill.over(1, on="host")(expected, a, b, n, np.int8(-100))
            np.testing.assert_array_equal(out.numpy(), expected)
        assert not slow
    """
    with_fast_path(backend, script)


def test_python_floats_cost_a_float32_kernel_no_float64(on_backend):
    script = """
        import math

        @ol.kernel
        def decay(x, rate, dt):
            x[ol.global_id()] *= math.exp(-rate * dt) / (1 + dt * 0.5)

        launcher, x = decay.over(3), device.array(np.ones(3, "f4"))
        assert "f64" not in decay.inspect(x, 0.3, 0.1, on=device).assembly
        launcher(x, 0.3, 0.1)
        assert x.numpy()[0] == np.float32(math.exp(-0.3 * 0.1) / 1.05)
    """
    on_backend("cuda", script)


def test_ptx_has_no_check_and_reads_whole_rows_through_the_read_only_cache(on_backend):
    script = """
        @ol.kernel
        def total(x, out):
            i = ol.global_id()
            out[i] = x[i, 0] + x[i, 1] + x[i, 2] + x[i, 3]

        x, out = device.array(np.ones((5, 8), "f4")), device.zeros(5, "f4")
        ptx = total.inspect(x, out, on=device).assembly
        assert "ld.global.nc.v4" in ptx and "atom" not in ptx, ptx
        for rows in (x, x[:, 1:], x[::-1]):  # the stand-in faults on a vector that is not aligned
            out.fill(0), total.over(5)(rows, out)
            assert out.numpy().tolist() == [4] * 5
    """
    on_backend("cuda", script)


def test_amds_atomics_are_native_only_on_the_devices_own_memory(on_backend, tmp_path):
    script = f"""
        from pathlib import Path

        @ol.kernel
        def count(x):
            ol.atomic_add(x, ol.global_id(), 1.0)

        def loops(memory):
            count.over(3)(x := device.zeros(3, "f4", memory=memory))
            assert x.numpy().tolist() == [1, 1, 1]
            return sorted("cmpswap" in p.read_text() for p in Path({str(tmp_path)!r}).glob("*.s"))

        assert loops("device") == [False]
        assert loops("pinned") == [False, True]
    """
    on_backend("rocm", script, OFFLOAD_DUMP=tmp_path, OFFLOAD_CACHE=tmp_path / "cache")


@EVERY
def test_a_fat_image_has_code_for_a_launch_that_breaks_its_premises(backend, on_backend):
    script = """
        @ol.kernel
        def shift(x: ol.Array1D[ol.f64], out: ol.Array1D[ol.f64], by: ol.i32):
            out[ol.global_id()] = x[ol.global_id() + by]

        launcher = ol.load(ol.build(shift, [device.info["arch"]]), on=device)["shift"].over(2)
        for by, expected in [(1, [1, 2]), (-1, [2, 0])]:
            launcher(np.arange(3.0), out := np.zeros(2), by)
            assert out.tolist() == expected
        assert "index 3" in fails(IndexError, lambda: launcher(np.arange(3.0), out, 2))
    """
    on_backend(backend, script)


@EVERY
def test_neighbours_in_a_group_take_neighbours_in_memory(backend, with_fast_path):
    script = """
        from offload.runtime.gpu_executable import DeviceExecutable
        groups, parts = [], DeviceExecutable.parts
        DeviceExecutable.parts = lambda *a: groups.append((p := parts(*a))[0][0].group) or p

        @ol.kernel
        def label(x, out):
            i, j, k = ol.global_id(0), ol.global_id(1), ol.global_id(2)
            out[i, j, k] = x[i, j, k] + 100 * i + j / ol.global_size(1) + 0.001 * k

        @ol.kernel
        def swapped(out: ol.Array2D[ol.f64]):
            out[ol.global_id(1), ol.global_id(0)] = ol.global_id(0) + 1

        shape = (70, 4, 3)
        i, j, k = np.indices(shape)
        expected = 1 + 100 * i + j / 4 + 0.001 * k
        x, out = (device.array(np.ones(shape[::-1])).T for _ in range(2))
        for _ in range(5):
            slow.clear(), label.over(shape, on=queue)(x, out)
        assert not slow and np.allclose(out.numpy(), expected, 0, 1e-9) and groups[-1][-1] >= 70
        label.over((71, 4, 3), on=queue)(x, out)
        assert "index (70," in fails(IndexError, queue.synchronize)

        # The first arrives as it is, and the second, which has wide gaps, as a dense copy.
        for out in (np.zeros(shape, order="F"), np.zeros((70, 20, 3), order="F")[:, ::5]):
            label.over(shape, on=device)(np.ones(shape, order="F"), out)
            assert np.allclose(out, expected, 0, 1e-9)

        swapped.over((70, 3), on=device)(out := np.zeros((3, 70)))
        assert (out == np.arange(1, 71)).all() and groups[-1][-1] >= 70
        stored = ol.load(ol.build(swapped, [device.info["arch"]]), on=device)["swapped"]
        stored.over((69, 3))(out := np.zeros((3, 69)))
        assert (out == np.arange(1, 70)).all() and groups[-1][-1] >= 69
        swapped.over((70, 3), group=(10, 3), on=device)(out := np.zeros((3, 70)))
        assert (out == np.arange(1, 71)).all() and groups[-1] == (10, 3)
    """
    with_fast_path(backend, script)
