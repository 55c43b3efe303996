"""What crosses the bus, how many work-items share the work, and what a wait asks of the driver."""

import pytest

GPUS = pytest.mark.parametrize("backend", ["cuda", "rocm"])


@GPUS
def test_fills_and_strided_copies_stay_on_the_device_and_wait_for_nothing(backend, on_backend):
    script = """
        queue, given = device.queue(), np.arange(300 * 200.0).reshape(300, 200)
        x, y, z = device.array(given), device.empty((300, 200)), device.empty(1001, "c16")
        driver.traffic.clear(), driver.calls.clear()
        y.fill(1.0, on=queue), z.fill(1 + 2j, on=queue), z[::-2].fill(3j, on=queue)
        y[:, 5].copy_from(x[::-1, 7], on=queue), y[1:, 9].fill(-2.5, on=queue)
        x[1:, :2].copy_from(x[:-1, 1:3], on=queue)
        assert not [name for name in driver.calls if "Synchronize" in name], driver.calls
        queue.synchronize()
        assert not driver.traffic, driver.traffic
        assert (y[:, 5].numpy() == given[::-1, 7]).all() and driver.traffic == {"down": 2400}
        expected = np.ones((300, 200))
        expected[:, 5], expected[1:, 9] = given[::-1, 7], -2.5
        given[1:, :2] = given[:-1, 1:3].copy()
        assert (y.numpy() == expected).all() and (x.numpy() == given).all()
        assert z.numpy().tolist() == [3j, 1 + 2j] * 500 + [3j]
    """
    on_backend(backend, script)


@GPUS
def test_a_wait_that_finds_no_fault_reads_nothing(backend, on_backend):
    script = """
        @ol.kernel
        def follow(x):
            x[x[0]] = 0

        queue, x = device.queue(), device.zeros(3, int)
        for on in (queue, device):
            follow.over(1, on=on)(x), queue.synchronize()
        assert not driver.traffic["down"]
        driver.calls.clear(), follow.over(1, on=queue)(x), queue.synchronize()
        assert sum(n for name, n in driver.calls.items() if "Synchronize" in name) == 1
        x.fill(3), follow.over(1, on=queue)(x)
        assert "index 3" in fails(IndexError, queue.synchronize)
    """
    on_backend(backend, script)


def test_sums_scans_and_sorts_fill_the_device_and_keep_their_data_there(on_backend):
    script = """
        given = np.random.default_rng(0).integers(-(1 << 15), 1 << 15, 20_000, np.int32)
        x = device.array(given)
        for ours, theirs, most_each in [
            (ol.sum, np.sum, 16),
            (ol.argmax, np.argmax, 16),
            (ol.cumsum, np.cumsum, 8),
            (lambda a: ol.scan(max, a), np.maximum.accumulate, 8),
            (ol.argsort, lambda a: a.argsort(kind="stable"), 8),
        ]:
            driver.traffic.clear(), driver.launches.clear()
            result = ours(x)
            assert driver.traffic.total() < 1000, (theirs, driver.traffic)
            assert max(driver.launches) * most_each >= len(x), (theirs, driver.launches)
            assert sum(driver.launches) < len(x), (theirs, driver.launches)
            assert np.array_equal(np.asarray(result), theirs(given))
    """
    on_backend("cuda", script)


def test_a_group_sum_takes_shuffles_and_one_barrier(on_backend):
    script = """
        @ol.kernel(math="strict")
        def total(x, out):
            out[ol.global_id()] = ol.group_sum(x[ol.global_id()])

        x = np.random.default_rng(0).normal(size=256).astype("f4")
        ptx = total.inspect(x, x.copy(), group=256, on=device).assembly
        assert (ptx.count("bar.sync") + ptx.count("barrier.sync"), ptx.count("shfl")) == (1, 5)
    """
    on_backend("cuda", script)


def test_intels_compiler_is_given_fused_and_native_operations_where_they_are_allowed(on_backend):
    script = """
        def step(x):
            total = -(x[3] / x[4])
            for k in range(2, len(x) - 2):
                total += x[1] * x[k]
            x[0] = total

        for mode, expected in [("strict", []), ("default", ["fma"]), ("fast", ["fma", "native_divide"])]:
            kernel, x = ol.kernel(step, math=mode), np.arange(5, dtype="f4")
            text = kernel.inspect(x, on=device).assembly
            assert [name for name in ("fma", "native_divide") if name in text] == expected
            kernel.over(1, on=device)(x)
            assert abs(x[0] - 1.25) < 1e-3
    """
    on_backend("opencl", script)
