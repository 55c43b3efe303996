import os

import pytest

from standins.build import gcc

GPUS = pytest.mark.parametrize("backend", ["cuda", "rocm"])
DOUBLE = """
        @ol.kernel
        def double(x):
            x[ol.global_id()] *= 2
"""


@GPUS
def test_shutdown_leaves_nothing_behind(backend, python, backend_environment):
    script = f"""{DOUBLE}
        with ol.init():
            for device in ol.devices({backend!r}):
                queue, x = device.queue(), device.zeros(9, memory="pinned")
                double.over(9, on=queue)(x), double.over(9)(device.zeros(9)), queue.record()
                with queue.capture() as graph:
                    double.over(9, on=queue)(x)
                graph.launch()
        from standins.{"cuda" if backend == "cuda" else "hip"} import driver
        assert not driver.live() and not any(getattr(driver, "references", ())), driver.live()
    """
    python(script, **backend_environment(backend))


def test_only_a_device_in_use_gets_the_primary_context(on_backend):
    script = """
        assert driver.references == [0, 0]
        ol.device("cuda:1").zeros(3)
        assert driver.references == [0, 1] and driver.stack() == []
    """
    on_backend("cuda", script)


def test_the_threads_current_hip_device_is_left_alone(on_backend):
    on_backend("rocm", 'ol.device("rocm:1").zeros(3); assert driver.device() == 0')


@GPUS
def test_a_lost_context_is_explained_and_exit_is_clean(backend, on_backend):
    script = """
        @ol.kernel(checked=False)
        def wild(x):
            x[1 << 40] = 1

        x = device.zeros(3)
        for action in (lambda: wild.over(1)(x), x.numpy):
            assert "context is lost" in fails(ol.BackendError, action)
        assert ol.sum(np.ones(3), on="host") == 3
    """
    on_backend(backend, script)


@GPUS
def test_a_full_device_empties_its_cache_and_goes_on(backend, on_backend):
    script = """
        arrays = [device.empty(1 << 30, "u1") for _ in range(2)]
        fails(ol.OutOfMemoryError, lambda: device.empty(3 << 29, "u1"))
        del arrays
        device.empty(5 << 29, "u1")
    """
    on_backend(backend, script)


@GPUS
def test_a_driver_with_no_gpu_is_absent(backend, python, backend_environment):
    script = f"""
        assert names(ol.devices("{backend},host")) == ["host:0"] and states()["{backend}"] == "absent"
        assert "finds no GPU" in fails(ol.NoDeviceError, lambda: ol.device("{backend}"))
    """
    python(script, STANDIN_DEVICES="", **backend_environment(backend))


def test_with_no_drivers_at_all_each_backend_is_absent_with_a_reason(python, tmp_path):
    for name in ("libcuda.so.0", "libamdhip64.so.0"):  # so that the probes do not settle it
        (tmp_path / name).touch()
    script = """
        assert names(ol.devices()) == ["host:0"]
        assert all(p.reason for p in ol.platforms() if p.name != "host")
        assert set(states().values()) == {"absent", "ready"}
    """
    has_gpu = any(map(os.path.exists, ("/dev/nvidiactl", "/dev/kfd")))
    python(script, LD_LIBRARY_PATH=tmp_path, **({"CUDA_VISIBLE_DEVICES": ""} if has_gpu else {}))


@pytest.mark.parametrize(
    ("backend", "file"), [("cuda", "libcuda.so.1"), ("rocm", "libamdhip64.so.6")]
)
def test_a_library_that_does_not_link_is_absent_with_the_loaders_reason(
    backend, file, python, tmp_path
):
    source = "extern int gone_symbol; int *needed = &gone_symbol;"
    gcc("-shared", "-fPIC", "-xc", "-", "-o", tmp_path / file, source=source)
    script = f'assert "gone_symbol" in fails(ol.NoDeviceError, lambda: ol.device("{backend}"))'
    python(script, LD_LIBRARY_PATH=tmp_path)


def test_copies_and_events_cross_vendors(python, backend_environment):
    cuda, opencl = map(backend_environment, ("cuda", "opencl"))
    script = f"""{DOUBLE}
        import numpy as np
        first, second = ol.device("cuda").queue(), ol.device("opencl").queue()
        here, there = first.device.array(np.arange(9)), second.device.empty(9, int)
        double.over(9, on=first)(here)
        second.wait(first.record())
        here.copy_to(there, on=second)
        double.over(9, on=second)(there)
        assert there.numpy().tolist() == list(range(0, 36, 4))
        assert "out of reach" in fails(ol.LaunchError, lambda: double.over(9, on=second)(here))
    """
    python(script, **opencl | cuda)


@pytest.mark.parametrize("lacking", ["float64", "subgroups"])
def test_what_a_device_lacks_is_refused_by_name(lacking, on_backend):
    script = f"""
        @ol.kernel
        def scale(a, x):
            x[ol.global_id()] *= a if x.dtype == np.float32 else ol.shuffle(a, 0)

        device._state.description = device._state.description._replace(lacks=frozenset([{lacking!r}]))
        scale.over(4, group=4, on=device)(0.5, x := np.ones(4, np.float32))
        assert x[0] == 0.5  # a Python float that meets float32 needs no float64
        message = fails(ol.CompileError, lambda: scale.over(4, group=4, on=device)(0.5, np.ones(4)))
        assert "scale needs {lacking}, which opencl:0 lacks" in message
    """
    on_backend("opencl", script)


def test_a_kernel_asks_only_for_what_it_uses(on_backend):
    """With what Intel's integrated GPUs lack."""
    script = """
        lacks = frozenset(["float64", "exact float32"])
        device._state.description = device._state.description._replace(lacks=lacks)
        for dtype in (np.int32, np.float32):
            x = np.arange(9, dtype=dtype)[::-1].copy()
            assert ol.sum(x, on=device) == ol.cumsum(x, on=device)[-1] == 36
        assert ol.sort(x, on=device).tolist() == list(range(9))

        @ol.kernel(math="strict")
        def root(x): x[0] = np.sqrt(x[1])
        @ol.kernel(math="strict")
        def divide(x): x[0] /= x[1]
        @ol.kernel
        def widen(x): x[0] = ol.f64(x[1]) * 0.1 + 1

        for kernel in (root, divide):
            assert "needs exact float32" in fails(ol.CompileError, lambda: kernel.over(1, on=device)(x))
        message = fails(ol.CompileError, lambda: widen.over(1, on=device)(x))
        assert message.startswith(f"script.py:{widen.__wrapped__.__code__.co_firstlineno + 1}: widen needs float64"), message
    """
    on_backend("opencl", script)


def test_rdna_takes_wavefronts_of_64(on_backend):
    script = """
        @ol.kernel(options={"rocm": {"wavefront": 64}})
        def swap(out):
            out[ol.global_id()] = ol.shuffle(ol.global_id(), 63 - ol.lane_id()) + ol.subgroup_size()

        swap.over(64, group=64, on="rocm:1")(out := np.zeros(64))
        assert out.tolist() == list(range(127, 63, -1))
    """
    on_backend("rocm", script)


def test_strict_ptx_leaves_ptxas_nothing_to_fuse(on_backend):
    script = """
        import re
        def mix(x):
            x[0] = x[1] * x[2] + x[3] / x[4] - np.sqrt(x[5])
        text = ol.kernel(mix, math="strict").inspect(np.zeros(6, "f4"), on=device).assembly
        found = re.findall(r"(?:add|sub|mul|div|sqrt|fma)\\S*\\.f32", text)
        assert len(found) == 5 and all(name.endswith(".rn.f32") for name in found), found
    """
    on_backend("cuda", script)


@pytest.mark.parametrize("backend", ["cuda", "rocm", "opencl"])
def test_a_numba_function_runs_on_the_device(backend, on_backend):
    script = """
        import math, numba
        halve, wave = numba.njit(lambda n: (n // 2, 10 // n)), numba.njit(lambda x: math.sin(x))

        @ol.kernel
        def apply(function, x):
            result = function(x[ol.global_id()])
            x[ol.global_id()] = result[0] + result[1] if x.dtype == np.int64 else result

        apply.over(3, on=device)(halve, x := np.array([1, 2, 7]))
        assert x.tolist() == [10, 6, 4]
        fails(ZeroDivisionError, lambda: apply.over(1, on=device)(halve, np.array([0])))
        if device.platform.name != "opencl":  # which alone has a math library
            assert "py_func" in fails(ol.CompileError, lambda: apply.over(1, on=device)(wave, np.ones(1)))
    """
    on_backend(backend, script)


def test_messages_that_do_not_fit_are_counted(on_backend):
    script = """
        @ol.kernel
        def chatter():
            i = ol.global_id()
            five = (i, i, i, i, i)
            ol.host_call("note", *five, *five, *five, *five, *five, *five)

        notes = []
        device.platform.on_call("note", lambda *values: notes.append(values[0]))
        message = fails(ol.OffloadError, lambda: chatter.over(70_000, on=device)())
        assert f"{70_000 - len(set(notes)):,} prints and host calls did not fit" in message, message
    """
    on_backend("cuda", script)


def test_the_interpreter_takes_a_gpus_arrays(on_backend):
    script = f"""{DOUBLE}
        x = device.array(np.arange(6))
        double.over(3)(x[::-2])
        assert x.numpy().tolist() == [0, 2, 2, 6, 4, 10] and not driver.live()["module"]
    """
    on_backend("cuda", script, OFFLOAD_INTERPRET="1")


@GPUS
def test_a_replay_is_one_launch_of_the_drivers_own_graph(backend, on_backend):
    script = f"""{DOUBLE}
        queue, x, y = device.queue(), device.zeros(4, "f4"), device.zeros(4, "f4")
        with queue.capture() as graph:
            x.fill(1, on=queue)
            for _ in range(5):
                double.over(4, on=queue)(x)
            x.copy_to(y, on=queue)
        graph.launch(), queue.synchronize(), driver.calls.clear()
        graph.launch()
        assert [name[-11:] for name in driver.calls if "Device" not in name and "Ctx" not in name] == ["GraphLaunch"]
        assert y.numpy().tolist() == [32] * 4
        del graph
        assert not driver.live()["executable graph"] and not driver.live()["graph"]
    """
    on_backend(backend, script)


@GPUS
def test_huge_blocks_are_cached_and_one_queue_reuses_them_at_once(backend, on_backend):
    script = """
        queue = device.queue()
        for _ in range(5):
            device.empty((1 << 30) + 1, "u1")[:4].fill(1, on=queue)
        assert [block.size for block in driver.blocks.values()] == [9 << 27]
        queue.synchronize(), device.trim()
        assert not driver.blocks
    """
    on_backend(backend, script)


@GPUS
def test_pinning_and_prefetching_reach_the_driver(backend, on_backend):
    script = """
        import threading
        queue, data, array = device.queue(), np.arange(99), device.empty(99, int, memory="managed")
        with device.pin(data):
            array.copy_from(data, on=queue)
            assert driver.live()["registered"] == threading.active_count() == 1
            assert "pinned already" in fails(ol.LaunchError, device.pin(data[1:]).__enter__)
        assert not driver.live()["registered"] and array.numpy().tolist() == list(range(99))
        array.prefetch(ol.device(f"{device.platform.name}:1")), array[:2].prefetch(ol.device("host"))
        assert driver.prefetched == [(792, 1), (16, None)]
        assert device.platform.vendor in ("NVIDIA", "AMD") and device.platform.version in ("13.0", "6.4")
    """
    on_backend(backend, script)


def test_spirv_takes_a_helpers_result_beside_arithmetic_on_constants(on_backend):
    script = """
        @ol.kernel
        def largest(out, n):
            out[ol.global_id()] = ol.group_max(int(n / (ol.global_id() + 1)))

        largest.over(8, group=8, on=device)(out := np.zeros(8, np.int64), 1 << 60)
        assert out.tolist() == [1 << 60] * 8
    """
    on_backend("opencl", script)


def test_a_load_that_is_only_checked_needs_no_pointer(on_backend):
    script = """
        @ol.kernel
        def touch(x, places, out):
            _ = x[places[0]]
            out[0] = 1

        touch.over(1, on=device)(np.zeros(3), np.array([2]), out := np.zeros(1))
        assert out[0] == 1
        fails(IndexError, lambda: touch.over(1, on=device)(np.zeros(3), np.array([3]), out))
    """
    on_backend("cuda", script)


def test_a_fat_image_sums_and_scans_any_group_with_shuffles(on_backend):
    script = """
        @ol.kernel
        def fold(x: ol.Array1D[ol.i64], out: ol.Array2D[ol.i64]):
            i = ol.global_id()
            out[0, i], out[1, i] = ol.group_sum(x[i]), ol.group_scan(x[i])

        image = ol.Image.read(ol.build(fold, "sm_80"))
        assert b"shfl.sync" in next(bytes(m.data) for m in image.members if m.kind == "ptx")
        for size in (1, 7, 32, 45, 200):
            x, out = np.arange(2 * size).reshape(2, size) ** 2, np.zeros((2, 2 * size), int)
            ol.load(image, on=device)["fold"].over(2 * size, group=size)(x.ravel(), out)
            assert (out == [x.sum(1).repeat(size), x.cumsum(1).ravel()]).all()
    """
    on_backend("cuda", script)
