"""The buffer that a GPU's launch allocates from: its size, its reuse, and launches in parts."""

import pytest

KERNELS = """
        @ol.kernel
        def by_launch(out, n):
            y, x = ol.global_id(0), ol.global_id(1)
            made = np.empty(n, np.int64)
            made[0] = made[x % n] = made[-1] = 1000 * y + x
            out[y, x] = made[x % n]

        @ol.kernel
        def by_data(out, lengths):
            i = ol.global_id()
            made = np.empty(lengths[i], np.uint8)
            made[0] = made[-1] = 1
            out[i] = made[i % 2 - 1]
"""


@pytest.mark.parametrize("backend", ["cuda", "rocm"])
def test_no_more_work_items_run_at_once_than_have_room(backend, on_backend):
    script = f"""{KERNELS}
        out = np.zeros((3, 50), np.int64)
        by_launch.over(out.shape, on=device)(out, 2_000_000)
        assert (out == 1000 * np.arange(3)[:, None] + np.arange(50)).all()
        assert 3 < max(driver.launches) <= 256 // 16
        driver.launches.clear()
        by_launch.over(out.shape, on=device)(out, 9000)
        assert len(driver.launches) == 1
        by_launch.over(out.shape, on=device)(out, 2_000_000)
        driver.launches.clear()
        message = fails(MemoryError, lambda: by_launch.over(out.shape, on=device)(out, 1 << 40))
        assert len(driver.launches) == 1 and "8,796,093,022,208 bytes" in message
    """
    on_backend(backend, script, OFFLOAD_ARENA_SIZE="256M")


def test_the_setting_that_the_error_names_cures_it(on_backend):
    script = f"""{KERNELS}
        try:
            by_data.over(2, on=device)(out := np.zeros(2), np.array([5, 600_000_000]))
            print(out)
        except ol.OutOfMemoryError as error:
            print(error)
    """
    assert "raise OFFLOAD_ARENA_SIZE" in on_backend("cuda", script).stdout
    assert on_backend("cuda", script, OFFLOAD_ARENA_SIZE="800 MiB").stdout == "[1. 1.]\n"


def test_launches_share_one_arena_and_arrays_can_have_its_memory(on_backend):
    script = f"""{KERNELS}
        from standins.model import CAPACITY
        queue, out, lengths = device.queue(), device.zeros(9000), device.array(np.full(9000, 7))
        with queue.capture() as graph:
            for _ in range(20):
                by_data.over(9000, on=queue)(out, lengths)
        graph.launch()
        assert sum(block.size for block in driver.blocks.values()) < CAPACITY // 3
        del graph
        queue.synchronize()
        most = device.empty(CAPACITY * 9 // 10, np.uint8)
        by_data.over(9000, on=queue)(out, lengths)
        assert (out.numpy() == 1).all()
    """
    on_backend("cuda", script)


def test_a_dict_takes_no_frame_and_an_image_of_it_needs_no_compiler(on_backend):
    script = """
        @ol.kernel
        def distinct(labels: ol.Array2D[ol.i64], out: ol.Array1D[ol.i64]):
            counts = {}
            for label in labels[ol.global_id()]:
                counts[label] = counts.get(label, 0) + 1
            out[ol.global_id()] = len(counts)

        labels, out = np.arange(6000).reshape(2, 3000) % [[7], [2500]], np.zeros(2, np.int64)
        if os.path.exists("distinct.fat"):
            ol.load("distinct.fat", on=device)["distinct"].over(2)(labels, out)
            assert out.tolist() == [7, 2500] and not imported("llvmlite")
        else:
            assert ".local" not in distinct.inspect(labels, out, on=device).assembly
            open("distinct.fat", "wb").write(ol.build([distinct], [device.arch]))
    """
    for _ in range(2):
        on_backend("cuda", script)
