"""Odd arrays, sizes past the limits, damaged caches and long runs. The runtime works afterwards."""

import gc

import numpy as np
import pytest

import offload as ol
from sample_images import FOLDER


@ol.kernel
def add_one(x, out):
    i = ol.global_id()
    out[i] = x[i] + 1


@ol.kernel
def with_arrays(out, make, size):
    values = make(size(), np.float64)
    values[-1] = 1
    out[0] = values[-1]


@pytest.fixture(autouse=True)
def works_afterwards(session):
    yield
    add_one.over(99)(np.ones(99), out := np.zeros(99))
    assert (out == 2).all()


def test_arrays_may_be_dropped_while_queued():
    device, kept = ol.device(), []
    with device.queue() as queue:
        queue.call(lambda: sum(range(3_000_000)))
        for number in range(50):
            kept.append(np.zeros(40_000))
            source = (
                np.full(40_000, number) if number % 2 else device.array(np.full(40_000, number))
            )
            add_one.over(40_000, on=queue)(source, kept[-1])
            del source
            np.full(40_000, -1), device.zeros(40_000)  # would take the freed memory
        gc.collect()
    assert [set(out) for out in kept] == [{number + 1} for number in range(50)]


@pytest.mark.parametrize("repeats", [1, 60])
def test_read_only_unaligned_swapped_and_overlapping_arrays(repeats):
    launch, x, out = add_one.over(100), np.arange(100.0), np.zeros(100)
    for _ in range(repeats):
        launch(x, out)
    unaligned = np.zeros(801, np.uint8)[1:].view(np.float64)
    launch(np.broadcast_to(x, 100), unaligned)
    launch(unaligned, unaligned)
    assert (unaligned == x + 2).all()
    with pytest.raises(ol.LaunchError, match="read-only"):
        launch(x, np.broadcast_to(out, 100))
    launch((x + 5).astype(">f8"), out)
    assert (out == x + 6).all()
    launch(x, swapped := np.zeros(100, ">f8"))
    assert (swapped == x + 1).all()


@pytest.mark.parametrize(
    ("shape", "group", "message"),
    [
        (1 << 57, None, r"at most 2\*\*56"),
        ((1 << 30,) * 3, None, r"at most 2\*\*56"),
        (1 << 200, None, r"at most 2\*\*56"),
        ((1, 1, 1, 1), None, "one to three axes"),
        (-1, None, "negative"),
        (8, 1025, "smaller group"),
        ((8, 8), (64, 64), "smaller group"),
        (8, 1 << 70, "smaller group"),
    ],
)
def test_a_launch_past_the_limits_is_refused(shape, group, message):
    with pytest.raises(ol.LaunchError, match=message):
        add_one.over(shape, group=group)(np.ones(8), np.ones(8))


@pytest.mark.parametrize(
    ("make", "size"),
    [*((ol.shared, size) for size in [1 << 20, 1 << 62, (1 << 32, 1 << 32), -1]), (ol.private, -1)],
)
def test_a_kernels_own_array_past_the_limits_is_refused(make, size):
    with pytest.raises(ol.CompileError, match=r"smaller|at least|positive|negative"):
        with_arrays.over(1, group=1)(np.zeros(1), make, lambda: size)


@pytest.mark.parametrize("size", [1 << 62, (1 << 32, 1 << 32)])
def test_a_private_array_is_limited_only_by_memory(size):
    with_arrays.over(1)(out := np.zeros(1), ol.private, lambda: 1 << 20)
    assert out[0] == 1
    with pytest.raises(ol.OutOfMemoryError, match="make it smaller"):
        with_arrays.over(1)(out, ol.private, lambda: size)


def test_the_largest_private_arrays_in_the_largest_group():
    def hoard(out):
        own = ol.private(8192, np.float64)
        own[8191] = ol.local_id()
        ol.barrier()
        out[ol.global_id()] = own[8191]

    ol.kernel(hoard).over(2048, group=1024)(out := np.zeros(2048))
    assert (out == np.arange(2048) % 1024).all()


def test_running_out_of_address_space(python):
    python("""
        import resource, numpy as np
        @ol.kernel
        def hoard(out):
            own = ol.private(8192, np.float64)
            own[ol.local_id()] = 1  # a fixed element would live in a register
            ol.barrier()
            out[0] = own[ol.local_id()]
        launch, device = hoard.over(1024, group=1024, on="serial"), ol.device("serial")
        launch(out := np.zeros(1))
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (30 << 20), -1))
        assert "cannot allocate" in fails(ol.OutOfMemoryError, lambda: device.empty(1 << 24))
        assert "private arrays" in fails(ol.OutOfMemoryError, lambda: launch(out))
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
        launch(out), device.zeros(1 << 24)
    """)


SQUARE = """
        import numpy as np
        @ol.kernel
        def square(x):
            x[ol.global_id()] **= 2
        square.over(100)(x := np.full(100, 3.0))
        assert (x == 9).all()
"""


def test_a_kill_during_a_cache_write_leaves_no_bad_entry(command, python, tmp_path):
    killer = """
        import signal
        def kill(partial, _):
            os.truncate(partial, 100)
            os.kill(os.getpid(), signal.SIGKILL)
        if "KILL" in os.environ:
            os.replace = kill
    """
    python(killer + SQUARE, OFFLOAD_CACHE=tmp_path / "other")
    command("script.py", status=-9, KILL=1, OFFLOAD_CACHE=tmp_path / "cache")
    command("script.py", OFFLOAD_CACHE=tmp_path / "cache")
    command("-m", "offload", "cache", "--clear", OFFLOAD_CACHE=tmp_path / "cache")
    assert not list((tmp_path / "cache").iterdir())


def test_a_full_disk_only_warns(python, tmp_path):
    full = """
        import builtins, errno, io
        real_open = builtins.open
        class Full(io.FileIO):
            def write(self, data):
                super().write(data[:10])
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        def open_on_a_full_disk(file, mode="r", *args, **options):
            is_ours = mode == "wb" and "cache" in os.readlink(f"/proc/self/fd/{file}")
            return Full(file, "w") if is_ours else real_open(file, mode, *args, **options)
        builtins.open = open_on_a_full_disk
    """
    assert (
        "No space left"
        in python(full + SQUARE, noisy=True, OFFLOAD_CACHE=tmp_path / "cache").stderr
    )
    assert not list((tmp_path / "cache").iterdir())


def test_a_cache_that_is_removed_in_mid_run_is_made_again(python, tmp_path):
    again = """
        import shutil
        shutil.rmtree(os.environ["OFFLOAD_CACHE"])
        square.over(3)(np.ones(3, np.int8))
    """
    python(SQUARE + again, OFFLOAD_CACHE=tmp_path / "deep/cache")
    assert len(list((tmp_path / "deep/cache").iterdir())) == 1


def test_an_older_cpu_never_gets_a_newer_ones_code(python, tmp_path):
    older = """
        from offload_host import cpu
        if "OLDER" in os.environ:
            cpu.__cpu_features__ = {}
    """
    for variables, entries in (({}, 1), ({"OLDER": 1}, 2), ({}, 2)):
        python(older + SQUARE, OFFLOAD_CACHE=tmp_path / "cache", **variables)
        assert len(list((tmp_path / "cache").iterdir())) == entries


MEASURED = """
        import gc, threading, numpy as np
        def footprint():
            gc.collect()
            resident = int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            mappings = len(open("/proc/self/maps").readlines())
            return resident, mappings, *(len(os.listdir(f"/proc/self/{n}")) for n in ("fd", "task"))
        def stays_flat(step, count):
            for number in range(count // 5):
                step(number)
            before = footprint()
            for number in range(count):
                step(number)
            growth = np.subtract(footprint(), before)
            assert (growth <= (2 << 20, 10, 0, 0)).all(), growth
"""


def test_a_million_launches_leak_nothing(python):
    script = """
        @ol.kernel
        def count(pair, step):
            pair[0][ol.global_id()] += step
        device, total = ol.device(), np.zeros(200)
        queue, array = device.queue(), device.zeros(8)
        stays_flat(lambda n: count.over(8)((total, array), n % 2), 1_000_000)
        assert total[0] == 600_000
        stays_flat(lambda n: count.over(1 + n % 200)((total, device.empty(1)), 0), 50_000)
        stays_flat(lambda n: fails(IndexError, lambda: count.over(9)((array, array), 0)), 20_000)
        def queued(number):
            count.over(8, on=queue)((array, array), 1)
            number % 100 == 99 and queue.synchronize()
        stays_flat(queued, 20_000)
    """
    python(MEASURED + script)


@pytest.mark.parametrize("image", ["foreign", "fat"])
def test_ten_thousand_loads_leak_nothing(image, python):
    script = f"""
        @ol.kernel
        def saxpy(n: ol.i32, a: ol.f32, x: ol.Array1D[ol.f32], y: ol.Array1D[ol.f32]):
            y[ol.global_id()] += a * x[ol.global_id()]
        image = {str(FOLDER / "host_x86_64.so")!r} if {image == "foreign"} else ol.build(saxpy, "host")
        x, y = np.ones((2, 4), np.float32)
        stays_flat(lambda _: ol.load(image)["saxpy"].over(4)(np.int32(4), np.float32(1), x, y), 10_000)
        assert y[0] > 12_000
    """
    python(MEASURED + script)
