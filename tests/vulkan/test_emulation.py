"""What a device lacks is found, and is then emulated exactly or refused by name."""

import pytest

NUMBERS = """
    def numbers(dtype, count=6000):
        \"""Any bits; neighbours, which cancel; numbers near 1 and the range's ends; and special ones.\"""
        random, bits, limits = np.random.default_rng(0), f"u{np.dtype(dtype).itemsize}", np.finfo(dtype)
        x, y, z = random.integers(0, np.iinfo(bits).max, (3, count), bits, endpoint=True).view(dtype)
        x[1000:4000], y[1000:4000] = random.normal(size=(2, 3000)) * 10.0 ** random.integers(-3, 9, (2, 3000))
        y[1000:1500] = -np.nextafter(x[1000:1500], dtype(9))
        x[3500:4000] = np.round(x[3500:4000] * 2) / 2
        x[4000:4500] = random.normal(size=500) * limits.smallest_normal
        y[4000:4500] = random.normal(size=500) * np.where(np.arange(500) % 2, 1, limits.smallest_normal)
        z[1000:4500] = -(x * y)[1000:4500] * random.choice([1, 1, 0.5, -1e-9, 1e9], 3500)
        odd = np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, limits.max, limits.smallest_subnormal, 3], dtype)
        x[:1000], y[:1000], z[:1000] = (each.ravel() for each in np.meshgrid(odd, odd, odd))
        return x, y, z

    def assert_same(actual, expected):
        bits = f"u{actual.itemsize}"
        wrong = (actual.view(bits) != expected.view(bits)) & ~((actual != actual) & (expected != expected))
        assert not wrong.any(), (np.argwhere(wrong)[:5], actual[wrong][:5], expected[wrong][:5])

    np.seterr(all="ignore")
"""


def test_lavapipe_flushes_subnormals_and_strict_kernels_keep_them(on_vulkan):
    script = """
    @ol.kernel(math="strict")
    def each(x, y, z, out, singles, doubles):
        i = ol.global_id()
        a, b, c = x[i], y[i], z[i]
        out[0, i], out[1, i], out[2, i], out[3, i], out[4, i] = a + b, a * b, a / b, np.sqrt(a), ol.fma(a, b, c)
        out[5, i], out[6, i], out[7, i], out[8, i] = np.floor(a), -abs(a), min(a, b), ol.fma(a, b, type(a)(3))
        out[9, i], out[10, i], out[11, i] = (a < b) + 2 * (a == 0) + 4 * bool(b), a - c, max(a, type(a)(-1))
        singles[i], doubles[i] = a, a

    def results(given, on):
        out = [np.zeros((12, 6000), given[0].dtype), np.zeros(6000, "f4"), np.zeros(6000)]
        each.over(6000, on=on)(*given, *out)
        return out

    for dtype in (np.float32, np.float64):
        x, y, z = numbers(dtype)
        x[4500:5000] = np.linspace(-1, 1, 500) ** 9 * 1e-37
        x[5000:5500], y[5000:5500] = (each[1500:2000] * np.finfo(dtype).smallest_normal ** 0.52 for each in (x, y))
        z[5000:5500] = -(x * y)[5000:5500]
        for pair in zip(results((x, y, z), device), results((x, y, z), "host")):
            assert_same(*pair)
    assert device.info["lacks"] == ["float32 subnormals", "float64 subnormals"]
    """
    on_vulkan(NUMBERS + script)


def test_a_number_that_is_narrowed_and_widened_again_is_rounded(on_vulkan):
    script = """
    @ol.kernel
    def rounded(x, out):
        i = ol.global_id()
        out[0, i], out[1, i] = np.float32(x[i] / 3), np.float16(np.float32(x[i] / 3))
        out[2, i], out[3, i] = np.int64(x[i] / 3), np.int64(np.float32(i + 2**25))

    x, ours, theirs = np.arange(1.0, 9), *np.zeros((2, 4, 8))
    rounded.over(8, on="vulkan")(x, ours), rounded.over(8, on="host")(x, theirs)
    assert (ours == theirs).all(), (ours, theirs)
    """
    on_vulkan(script)


def test_a_loop_that_has_ended_loads_nothing_more(on_vulkan):
    script = """
    @ol.kernel
    def scale(y, k, x, n):
        for i in range(n):
            y[k[i]] *= x[i]

    scale.over(1, on="vulkan")(y := np.ones(3), np.array([0, 1, 1, 2, 2**30]), np.arange(1.0, 6), 4)
    assert y.tolist() == [1, 6, 4]
    """
    on_vulkan(script)


def test_a_division_with_a_constant_zero_has_its_sign_or_is_nan(on_vulkan):
    script = """
    @ol.kernel
    def divided(x, out):
        i = ol.global_id()
        out[0, i], out[1, i] = 0.0 / x[i], x[i] / 0.0

    for dtype in (np.float32, np.float64):
        x, ours, theirs = np.array([-2, np.nan, 0, 3], dtype), *np.zeros((2, 2, 4), dtype)
        divided.over(4, on="vulkan")(x, ours), divided.over(4, on="host")(x, theirs)
        assert str(ours) == str(theirs), (ours, theirs)
    """
    on_vulkan(script)


def test_float64_in_integers_has_the_hosts_bits(on_vulkan):
    script = """
    @ol.kernel(math="strict", overflow="wrap")
    def each(x, y, z, out, singles, halves, wholes):
        i = ol.global_id()
        a, b, c = x[i], y[i], z[i]
        out[0, i], out[1, i], out[2, i], out[3, i], out[4, i] = a + b, a * b, a / b, np.sqrt(a), ol.fma(a, b, c)
        out[5, i], out[6, i], out[7, i], out[8, i] = np.floor(a), np.ceil(a), np.trunc(a), np.rint(a)
        out[9, i], out[10, i] = ol.bitcast(a, np.int64), ol.bitcast(a, np.uint64)
        out[11, i], out[12, i] = (a < b) + 2 * (a >= b) + 4 * (a != b), ol.bitcast(np.uint32(ol.bitcast(a, np.uint64)), np.float32)
        singles[i], halves[i], wholes[i] = a, a, int(a) if abs(a) < 2.0**63 else 0

    def results(on):
        out = [np.zeros((13, 6000)), np.zeros(6000, "f4"), np.zeros(6000, "f2"), np.zeros(6000, int)]
        each.over(6000, on=on)(*numbers(np.float64), *out)
        return out

    for pair in zip(results(device), results("host")):
        assert_same(*pair)
    """
    on_vulkan(NUMBERS + script, lacks="float64")


@pytest.mark.parametrize(
    "lacks", ["exact division", "exact division,fused multiply-add,exact conversions"]
)
def test_inexact_instructions_are_made_exact(lacks, on_vulkan):
    script = """
    @ol.kernel
    def each(x, y, z, out):
        i = ol.global_id()
        out[0, i], out[1, i], out[2, i], out[3, i] = x[i] / y[i], np.sqrt(x[i]), ol.fma(x[i], y[i], z[i]), np.rint(x[i])

    for dtype in (np.float32, np.float64):
        found, expected = np.zeros((2, 4, 6000), dtype)
        given = [np.where(abs(a) < np.finfo(dtype).smallest_normal, 0, a) for a in numbers(dtype)]
        each.over(6000, on=device)(*given, found)
        each.over(6000, on="host")(*given, expected)
        if "fused multiply-add" not in device.info["lacks"]:  # the device's own flushes
            found[2], expected[2] = (np.where(abs(a[2]) <= np.finfo(dtype).smallest_normal, 0, a[2]) for a in (found, expected))
        assert_same(found, expected)
    """
    on_vulkan(NUMBERS + script, lacks=lacks)


def test_float32_programs_run_with_no_float64_or_wide_atomics(on_vulkan):
    script = """
        @ol.kernel
        def spread(x, count, places, total, top):
            i, corner = ol.global_id(), np.zeros(3)
            corner[i % 3] = i / len(x)
            x[i] = corner.sum()
            places[ol.atomic_add(count, 0, 1) - (2**32 - 100)] = i
            total[i % 2] += 0.5
            ol.atomic_max(top, 0, i << 40)

        x, count, places = np.zeros(3000, np.float32), np.array([2**32 - 100]), np.zeros(3000, np.int32)
        total, top = np.zeros(2), np.zeros(1, int)
        spread.over(3000, on=device)(x, count, places, total, top)
        assert (x == np.float32(np.arange(3000) / 3000)).all() and sorted(places) == list(range(3000))
        assert (count[0], top[0], *total) == (2**32 + 2900, 2999 << 40, 750, 750)

        @ol.kernel(overflow="wrap")
        def carry(sums):
            ol.atomic_add(sums, ol.global_id() % 2, 3_000_000_000 * (1 - ol.global_id() % 2 * 2))

        carry.over(1000, on=device)(sums := np.zeros(2, int))
        assert sums.tolist() == [1500 * 10**9, -1500 * 10**9]
        assert (ol.histogram(device.array(x), 4, (0, 1))[0].numpy() == 750).all()
        assert device.arch.startswith("vulkan:float64-:int64_atomics-:float32_atomics-")
    """
    on_vulkan(script, lacks="float64,int64 atomics,float32 atomics")


def test_memory_is_allocated_at_run_time_with_no_wide_atomics(on_vulkan):
    script = """
        @ol.kernel
        def collatz(longest):
            i = ol.global_id()
            path = [i + 1]
            while path[-1] != 1:
                path.append(path[-1] // 2 if path[-1] % 2 == 0 else 3 * path[-1] + 1)
            longest[i] = max(path) + len(path)

        collatz.over(300, on=device)(found := np.zeros(300, int))
        collatz.over(300, on="host")(expected := np.zeros(300, int))
        assert (found == expected).all()
    """
    on_vulkan(script, lacks="int64 atomics")


def test_a_device_with_no_subgroups_refuses_them(on_vulkan):
    script = """
        @ol.kernel
        def vote(x):
            x[0] = ol.ballot(True)

        assert "needs subgroups" in fails(ol.CompileError, lambda: vote.over(8, group=8, on=device)(np.zeros(1, "u8")))
    """
    on_vulkan(script, lacks="subgroups")


def test_an_older_mesa_fuses_exactly_and_cuts_no_loop_short_in_silence(python, backend_environment):
    script = """
        import numpy as np

        @ol.kernel(math="strict")
        def iterate(x, rounds):
            value = x[ol.global_id()]
            for _ in range(rounds):
                value = ol.fma(value, value, np.float32(-1.9))
            x[ol.global_id()] = value

        device, (ours, theirs) = ol.device("vulkan"), np.float32([np.linspace(0, 1, 20)] * 2)
        iterate.over(20, on=device)(ours, 500)
        iterate.over(20, on="host")(theirs, 500)
        assert (ours == theirs).all() and {"fused multiply-add", "long loops"} <= {*device.info["lacks"]}
        assert "needs long loops" in fails(ol.BackendError, lambda: iterate.over(20, on=device)(ours, 70_000))
        iterate.over(20, on=device)(ours, 5)
    """
    assert not python(script, **backend_environment("old vulkan")).stdout
