"""Each of the host's fast paths, on the shapes and arguments at its edges."""

import math
import re

import numpy as np
import pytest

import offload as ol
from offload_host import cpu

RANDOM = np.random.default_rng(0)


@pytest.fixture(params=cpu.levels())
def kernel(request):
    def make(function, lanes=None, **settings):
        return ol.kernel(
            function, options={"host": {"cpu": request.param, "lanes": lanes}}, **settings
        )

    return make


def whole_numbers(*shape, dtype=np.float32):
    return RANDOM.integers(-9, 9, shape).astype(dtype)


def window_sum(x, out, first, stop):
    i, total = ol.global_id(), 0.0
    for k in range(first, stop):
        total += x[i + 2 * k]
    out[i] = total


@pytest.mark.parametrize("lanes", [1, None])
def test_a_hoisted_check_still_wraps_and_reports(kernel, lanes):
    x, out, launch = (
        whole_numbers(100),
        np.zeros(70, np.float32),
        kernel(window_sum, lanes).over(70),
    )
    for first, stop in ((0, 16), (-3, 4), (500, 500), (9, -9)):
        launch(x, out, first, stop)
        assert out.tolist() == [sum(x[i + 2 * k] for k in range(first, stop)) for i in range(70)]
    with pytest.raises(IndexError, match=r"index 10[01] is out"):
        launch(x, out, 0, 17)


def test_a_loop_that_breaks_early_may_have_a_bound_that_overflows(kernel):
    def early(x, out, stop):
        for j in range(stop):
            out[0] += x[j * 4]
            if j >= 10:
                break

    with pytest.raises(IndexError, match="index 8 is out"):
        kernel(early, 1).over(1)(np.ones(8), np.zeros(1), (1 << 62) + 1)


def test_a_scalar_loop_with_hoisted_checks_is_vectorised_by_llvm():
    @ol.kernel(math="fast")
    def row_sums(a, out):
        row, total = ol.global_id(), 0.0
        for column in range(a.shape[1]):
            total += a[row, column]
        out[row] = total

    assert "vector.reduce.fadd" in row_sums.inspect(whole_numbers(2, 99), np.ones(2)).llvm


def shifted(x, out, shift):
    i = ol.global_id()
    if i < len(out):
        out[i] = x[i + shift] if x[i] > 0 else x[i - 1]


def test_vectors_outside_a_widened_guard_wrap_and_report(kernel):
    x, out, launch = whole_numbers(200), np.zeros(150, np.float32), kernel(shifted).over(190)
    for shift in (0, 50, -70, -200):
        launch(x, out, shift)
        assert (out == np.where(x > 0, np.roll(x, -shift), np.roll(x, 1))[:150]).all()
    with pytest.raises(IndexError, match="index 200 is out"):
        launch(abs(x) + 1, out, 51)


def product(a, b, c):
    row, column, total = ol.global_id(0), ol.global_id(1), 0.0
    if row < c.shape[0] and column < c.shape[1]:
        for k in range(len(b)):
            total += a[row, k] * b[k, column]
        c[row, column] += total


@pytest.mark.parametrize("group", [None, (4, 16), (6, 20)])
def test_jammed_rows_each_run_once(kernel, group):
    compiled = kernel(product)
    for rows, columns in ((1, 70), (4, 64), (7, 33), (131, 100)):
        a, b, c = whole_numbers(rows, 5), whole_numbers(5, columns), whole_numbers(rows, columns)
        expected = c + a @ b
        compiled.over(c.shape, group=group)(a, b, c)
        assert (c == expected).all()
    with pytest.raises(IndexError, match=r"index \(130, 0\)"):
        compiled.over(c.shape, group=group)(a[:-1], b, c)


def test_jammed_rows_stay_in_their_planes(kernel):
    def products(a, b, c):
        plane, row, column, total = ol.global_id(0), ol.global_id(1), ol.global_id(2), 0.0
        for k in range(len(b)):
            total += a[plane, row, k] * b[k, column]
        c[plane, row, column] += total

    a, b, c = whole_numbers(5, 11, 3), whole_numbers(3, 40), np.zeros((5, 11, 40), np.float32)
    kernel(products).over(c.shape)(a, b, c)
    assert (c == a @ b).all()


@pytest.mark.parametrize(
    ("atomic", "ufunc", "dtype"),
    [
        (ol.atomic_add, np.add, np.float32),
        (ol.atomic_add, np.add, np.uint8),
        (ol.atomic_min, np.minimum, np.float64),
        (ol.atomic_max, np.maximum, np.int64),
        (ol.atomic_and, np.bitwise_and, np.int32),
    ],
)
def test_a_chunks_own_copy_is_merged(kernel, atomic, ufunc, dtype):
    def accumulate(bins, places, values):
        i = ol.global_id()
        atomic(bins, (places[i], i % 2), values[i])

    places, values = RANDOM.integers(-7, 7, 50_001), whole_numbers(50_001, dtype=dtype)
    for bins in (np.full((7, 2), 5, dtype), np.full((7, 4), 5, dtype)[:, ::2]):
        expected = bins.copy()
        ufunc.at(expected, (places, np.arange(len(places)) % 2), values)
        kernel(accumulate).over(len(places))(bins, places, values)
        assert (bins == expected).all()


def test_an_accumulator_that_another_argument_sees_gets_no_copy(kernel):
    def add_and_look(counts, same, seen):
        for _ in range(3):
            ol.atomic_add(counts, 0, 1)
        seen[0] = same[0]

    counts, seen = np.zeros((2, 1), np.int64)
    kernel(add_and_look).over(1)(counts, counts, seen)
    assert counts[0] == seen[0] == 3


def test_columns_are_accumulated_as_vectors(kernel):
    def column_sums(a, sums):
        row, column = ol.global_id(0), ol.global_id(1)
        ol.atomic_add(sums, column - 1, a[row, column])

    a, sums = whole_numbers(300, 77), np.zeros(77, np.float32)
    kernel(column_sums).over(a.shape)(a, sums)
    assert (sums == np.roll(a.sum(axis=0), -1)).all()


@pytest.mark.parametrize("first", [0, 1])
def test_an_output_past_the_caches_is_whole_at_any_alignment(first):
    def count(out):
        out[ol.global_id()] = ol.global_id()

    out = np.zeros((1 << 22) + 9, np.int64)[first:]
    ol.kernel(count).over(len(out))(out)
    assert np.array_equal(out, np.arange(len(out)))


def cubed_by_products(mass, square):
    inverse = 1 / math.sqrt(square)
    return mass * inverse * inverse * inverse


def cubed_by_division(mass, square):
    return mass / (square * math.sqrt(square))


def fifth_power(mass, square):
    distance = math.sqrt(square)
    return 3 * mass * mass / distance / (square * square) / (mass + 1)


def root_is_needed_too(mass, square):
    inverse = 1 / math.sqrt(square)
    return mass * inverse * inverse * inverse + inverse


def plain_cube(mass, square):
    return mass * square * math.sqrt(square)


@pytest.mark.parametrize(
    ("law", "is_refined_last"),
    [
        (cubed_by_products, True),
        (cubed_by_division, True),
        (fifth_power, True),
        (root_is_needed_too, False),
        (plain_cube, False),
    ],
)
def test_a_power_of_an_inverse_root_stays_accurate_in_fast_math(kernel, law, is_refined_last):
    def apply(mass, square, out):
        i = ol.global_id()
        out[i] = law(mass[i], square[i])

    mass, square = (10 ** RANDOM.uniform(-5, 5, (2, 1001))).astype(np.float32)
    kernel(apply, math="fast").over(1001)(mass, square, out := np.zeros_like(mass))
    np.testing.assert_allclose(out, list(map(law, mass.tolist(), square.tolist())), rtol=3e-6)
    if "avx2" in cpu.levels():
        on_avx2 = ol.kernel(apply, math="fast", options={"host": {"cpu": "avx2"}})
        assert ("rsqrt" in on_avx2.inspect(mass, square, out).llvm) == is_refined_last


def test_a_load_is_repeated_after_a_store_that_may_overlap(kernel):
    def twice(x, y, out):
        i = ol.global_id()
        before = x[i]
        if before > 0:
            y[i] = 100
        out[i] = x[i] - before

    x, out = whole_numbers(50), np.zeros(50, np.float32)
    expected = np.where(x > 0, 100 - x, 0)
    kernel(twice).over(50)(x, x, out)
    assert (out == expected).all()


def test_fast_math_stays_close_and_keeps_special_values():
    def both(x, out):
        i = ol.global_id()
        out[0, i], out[1, i] = math.erf(x[i]), math.log(x[i])

    special = [0, 1e-40, 4.5, 1e30, np.inf, -np.inf, np.nan]
    x = np.array([*np.linspace(-5, 5, 4001), *special], np.float32)
    ol.kernel(both, math="fast").over(len(x))(x, out := np.zeros((2, len(x)), np.float32))
    with np.errstate(all="ignore"):
        expected = [list(map(math.erf, x)), np.log(x.astype(float))]
    np.testing.assert_allclose(out, expected, rtol=6e-7, atol=2e-45)
    assert out[0, -5:-1].tolist() == [1, 1, 1, -1]


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_float_beyond_the_quick_conversion_raises_or_saturates(kernel, lanes, dtype):
    def convert(x, out):
        out[ol.global_id()] = ol.i64(x[ol.global_id()])

    least, greatest = -(1 << 63), (1 << 63) - 1
    odd = {2.0**31: 1 << 31, -(2.0**40): -(1 << 40), 2.0**63: greatest, -1e30: least, np.nan: 0}
    x, expected = np.full((len(odd) + 1, 8), -2.5, dtype), np.full((len(odd) + 1, 8), -2)
    x[1:, 3], expected[1:, 3] = list(odd), list(odd.values())
    kernel(convert, lanes, checked=False).over(x.size)(x.ravel(), out := np.zeros(x.size, np.int64))
    assert (out == expected.ravel()).all()
    kernel(convert, lanes).over(24)(x.ravel(), out := np.zeros(24, np.int64))
    assert (out == expected[:3].ravel()).all()
    with pytest.raises(OverflowError, match=r"cannot convert 9\.2"):
        kernel(convert, lanes).over(32)(x.ravel(), np.zeros(32, np.int64))


def pairs_in_each_list(offsets, x, out):
    i, total = ol.global_id(), 0.0
    for j in range(offsets[i], offsets[i + 1]):
        for k in range(j + 1, offsets[i + 1]):
            total += math.exp(x[j] * x[k])
    out[i] = total


def one_list_each(offsets, x, out):
    i, total = ol.global_id(), 0.0
    for j in range(offsets[i], offsets[i + 1]):
        total += math.exp(x[j])
    out[i] = total


@pytest.mark.parametrize(
    ("function", "is_scalar"), [(pairs_in_each_list, True), (one_list_each, False)]
)
def test_heavy_jagged_loops_are_scalar_only_where_they_nest(kernel, function, is_scalar):
    text = kernel(function).inspect(np.arange(2), np.ones(2), np.ones(1)).ir
    assert text.startswith("# scalar") == is_scalar


def test_a_phase_of_nested_jagged_loops_runs_lane_by_lane(kernel):
    def count_smaller(x, out):
        me, kept, seen = ol.local_id(), ol.private(200, ol.i64), ol.shared(64, ol.i64)
        kept[me], seen[me] = me, 0
        ol.barrier()
        for i in range(me, len(x), 64):
            for j in range(i + 1, len(x)):
                seen[me] += x[j] < x[i]
            kept[me] += 1000
        ol.barrier()
        out[me] = seen[63 - me] * 1_000_000 + kept[me]

    compiled, out = kernel(count_smaller), np.zeros(64, np.int64)
    assert "phase 1, general, lane by lane" in compiled.inspect(out, out, group=64).ir
    for length in (0, 19, 150):
        x = RANDOM.integers(99, size=length)
        compiled.over(64, group=64)(x, out)
        seen = [sum((x[i:] < x[i]).sum() for i in range(me, length, 64)) for me in range(64)]
        kept = [me + 1000 * len(range(me, length, 64)) for me in range(64)]
        assert (out == np.array(seen[::-1]) * 1_000_000 + kept).all()


def test_a_scatter_checked_early_still_wraps_and_reports(kernel):
    def deposit(grid, rows, columns):
        row, column = rows[ol.global_id()], columns[ol.global_id()]
        for a in range(2):
            for b in range(2):
                ol.atomic_add(grid, (row + a, column + b), 1 + a + 2 * b)

    launch = kernel(deposit, 8).over(999)
    rows, columns = RANDOM.integers(0, 6, (2, 999))
    rows[::50] = -3
    grid, expected = np.zeros((2, 7, 7), np.int64)
    launch(grid, rows, columns)
    for a, b in np.ndindex(2, 2):
        np.add.at(expected, (rows + a, columns + b), 1 + a + 2 * b)
    assert (grid == expected).all()
    rows[77], columns[77] = 2, 6
    with pytest.raises(IndexError, match=r"index \(2, 7\)"):
        launch(grid, rows, columns)


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64, np.uint64])
def test_division_by_an_argument_is_exact(kernel, lanes, dtype):
    def divide(x, by, out):
        i = ol.global_id()
        out[0, i], out[1, i] = x[i] // by, x[i] % by

    info, launch = np.iinfo(dtype), kernel(divide, lanes, overflow="wrap")
    powers = [sign * (1 << n) + d for n in range(65) for d in (-1, 0, 1) for sign in (1, -1)]
    drawn = RANDOM.integers(info.min, info.max, 99, dtype, endpoint=True).tolist()
    values = sorted(
        {v for v in (*powers, *drawn, 3, 7, 49, 10**9 + 7) if info.min <= v <= info.max}
    )
    out = np.zeros((2, 4 * len(values)), dtype)
    for by in filter(None, values):
        multiples = [v // by * by + d for v in values for d in (-1, 0, 1)]
        x = np.array([min(max(v, info.min), info.max) for v in (*values, *multiples)], dtype)
        launch.over(len(x))(x, dtype(by), out)
        with np.errstate(over="ignore"):
            assert (out == np.divmod(x, dtype(by))).all(), by


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("length", [2, 3, 5])
def test_rows_are_gathered_stored_and_added_whole(kernel, dtype, length):
    def shuffle_rows(x, picks, out, sums):
        i = ol.global_id()
        for column in range(x.shape[1]):
            out[i, column] = x[picks[i], column] + x[i, x.shape[1] - 1 - column]
        if x[i, 0] > 3:
            for column in range(x.shape[1]):
                ol.atomic_add(sums, (picks[i], column), ol.f32(x[i, column]))

    x, launch = abs(whole_numbers(203, length)).astype(dtype), kernel(shuffle_rows, 8).over(203)
    for least in (0, -5):
        picks, sums = RANDOM.integers(least, 9, 203), np.zeros((9, length), np.float32)
        launch(x, picks, out := np.zeros_like(x), sums)
        np.subtract.at(sums, picks[x[:, 0] > 3], x[x[:, 0] > 3])
        assert (out == x[picks] + x[:, ::-1]).all()
        assert not sums.any()
    picks[100] = 203
    with pytest.raises(IndexError, match=r"203, 0"):
        launch(x, picks, out, sums)


@pytest.mark.parametrize("lanes", [1, 8])
def test_code_for_disjoint_arrays_notices_an_overlap(kernel, lanes):
    def scale_rows(x, factors):
        i = ol.global_id()
        for column in range(x.shape[1]):
            x[i, column] *= factors[i]

    launch, x = kernel(scale_rows, lanes).over(50), whole_numbers(50, 3)
    launch(apart := x.copy(), x[:, 0])
    assert (apart == x * x[:, :1]).all()
    launch(together := x.copy(), together[:, 0])
    assert (together[:, 1:] == x[:, 1:] * x[:, :1] ** 2).all()


def test_even_and_uneven_stretches_give_the_same(kernel):
    def count_above(start, x, out):
        i, count = ol.global_id(), 0
        for j in range(start[i], start[i + 1]):
            if x[j] > 0:
                count += 1
        out[i] = count

    for lengths in (RANDOM.poisson(3, 500), np.minimum(RANDOM.zipf(1.3, 500), 5000) - 1):
        start = np.concatenate([[0], lengths.cumsum()])
        kernel(count_above).over(500)(
            start, x := whole_numbers(start[-1]), out := np.zeros(500, int)
        )
        assert out.tolist() == [(part > 0).sum() for part in np.split(x, start[1:-1])]


@pytest.mark.parametrize("lanes", [1, 8])
def test_an_unchecked_converted_index_may_be_huge_or_nan(kernel, lanes):
    def count(x, bins):
        ol.atomic_add(bins, min(max(ol.i64(x[ol.global_id()]), 0), 4), 1)

    x = np.resize([0.5, 3.9, 2.0**30, -(2.0**31), 1e300, np.nan, -np.inf, 1, 2], 900)
    bins = np.zeros(6, np.int32)[1:]
    kernel(count, lanes, checked=False).over(900)(x, bins)
    assert bins.tolist() == [400, 100, 100, 100, 200]


def test_a_load_that_runs_ahead_of_its_guard_neither_faults_nor_hides_a_fault(kernel):
    def count_heavy(picks, weights, limit, out):
        i, count = ol.global_id(), 0
        for j in range(picks.shape[1]):
            pick = picks[i, j]
            if pick > limit:
                continue
            if weights[pick] < 0:
                continue
            count += 1
        out[i] = count

    launch, weights = kernel(count_heavy, 1).over(40), whole_numbers(30)
    picks = RANDOM.integers(-30, 60, (40, 50))
    picks[::3, ::7] = 1 << 60
    launch(picks, weights, 29, out := np.zeros(40, int))
    assert out.tolist() == [(weights[row[row < 30]] >= 0).sum() for row in picks]
    launch(abs(picks), weights[:0], -1, out)
    assert not out.any()
    with pytest.raises(IndexError, match="index 30 is out"):
        launch(picks, weights, 30, out)


def test_a_groups_strided_loop_takes_each_round_once(kernel):
    def count_rounds(bounds, counts):
        for i in range(bounds[0] + ol.i32(ol.local_id()), bounds[1], 64):
            ol.atomic_add(counts, i % len(counts), 1)

    launch, highest = kernel(count_rounds, overflow="wrap").over(64, group=64), 2**31 - 1
    wrapping = (highest - 9, -highest + 200)  # so that only the starts that wrap are below the stop
    for first, stop in ((0, 0), (5, 6), (5, 69), (-9, 1000), (9, 0), wrapping):
        launch(np.array([first, stop], np.int32), counts := np.zeros(7, np.int64))
        starts = np.int32(first) + np.arange(64, dtype=np.int32)
        rounds = [i % 7 for start in starts.tolist() for i in range(start, stop, 64)]
        assert counts.tolist() == [rounds.count(rest) for rest in range(7)]


def scaled_sums(first, count, scale, x, out):
    i = ol.global_id()
    for j in range(count[i]):
        out[i] += scale[i] * x[first[i] + j]


@pytest.mark.parametrize("lanes", [1, None, 8])
@pytest.mark.parametrize("checked", [True, False])
def test_a_hoisted_load_is_not_made_for_a_loop_that_is_not_entered(kernel, lanes, checked):
    def pointed_at(where, count, x, out):
        i, total = ol.global_id(), 0.0
        for j in range(count[i]):
            total += x[where[i]] * j
        out[i] = total

    count, x, out = np.arange(100) // 40 * 2, whole_numbers(9), np.ones(100)
    where = np.where(count, np.arange(100) % 18 - 9, 1 << 28)
    kernel(pointed_at, lanes, checked=checked).over(100)(where, count, x, out)
    assert out.tolist() == [
        sum(x[w] * j for j in range(n)) for w, n in zip(where, count, strict=True)
    ]


@pytest.mark.parametrize("lanes", [1, None, 8])
def test_a_hoisted_load_still_sees_an_overlap_and_reports(kernel, lanes):
    first, count, x = np.arange(50), np.arange(50) % 4, whole_numbers(60, dtype=float)
    launch, out = kernel(scaled_sums, lanes).over(50), np.ones(50)
    launch(first, count, out, x, out)
    assert out.tolist() == [np.prod(1 + x[i : i + i % 4]) for i in range(50)]
    with pytest.raises(IndexError, match="index 49 is out"):
        launch(first, count, np.ones(49), x, out)


def test_a_count_of_bits_by_hand_becomes_the_instruction(kernel):
    def ones_in(words, out):
        word = words[ol.global_id()]
        word -= (word >> 1) & 0x5555555555555555
        word = (word & 0x3333333333333333) + ((word >> 2) & 0x3333333333333333)
        word = (word + (word >> 4)) & 0x0F0F0F0F0F0F0F0F
        out[ol.global_id()] = (word * 0x0101010101010101) >> 56 & 0xFF

    words, out = np.append(RANDOM.integers(-(1 << 63), 1 << 63, 98), [0, -1]), np.zeros(100, int)
    kernel(ones_in).over(100)(words, out)
    assert out.tolist() == [word.bit_count() for word in words.view(np.uint64).tolist()]
    assert "llvm.ctpop" in kernel(ones_in).inspect(words, out).llvm


def test_a_union_of_ranges_is_worth_less_where_each_round_is_heavy():
    def worth(function):
        def window(x, out):
            i, total = ol.global_id(), 0.0
            for j in range(max(i - 2, 0), min(i + 3, len(x))):
                total += function(x[j])
            out[i] = total

        # A round is weighed in vectors, so its weight depends on the CPU.
        made = ol.kernel(window, options={"host": {"cpu": "baseline", "lanes": 16}})
        general = made.inspect(np.ones(9), np.ones(9)).ir.split("general")[1]
        return max(map(int, re.findall(r"floordiv %\d+, (\d+)", general)), default=1)

    assert worth(math.exp) == 1 < worth(abs)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
def test_lanes_that_are_off_leave_private_arrays_and_far_addresses_alone(kernel, dtype):
    def keep_some(where, x, out):
        i, kept = ol.global_id(), ol.private(200, dtype)
        for k in range(out.shape[1]):
            kept[k] = 7
        for k in range(out.shape[1]):
            if where[i, k] < len(x):
                kept[k] = x[where[i, k]]
        for k in range(out.shape[1]):
            out[i, k] = kept[k]

    x, out = np.arange(10, 30, dtype=dtype), np.zeros((45, 150), dtype)
    is_kept = RANDOM.random(out.shape) < 0.5
    where = np.where(is_kept, RANDOM.integers(-20, 20, out.shape), 1 << 40)
    kernel(keep_some, 8).over(45)(where, x, out)
    assert (out == np.where(is_kept, x[where * is_kept], 7)).all()


@pytest.mark.parametrize("shape", [(1_000_003,), (1009, 993)])
def test_copies_that_last_for_many_chunks_lose_no_addition(kernel, shape):
    def count(places, bins):
        ol.atomic_add(bins, places[ol.global_id(0), 0 if is_flat else ol.global_id(1)], 1)

    is_flat, bins = len(shape) == 1, np.zeros(30_000, np.int64)
    places = RANDOM.integers(0, len(bins), shape).reshape(shape[0], -1)
    kernel(count).over(shape)(places, bins)
    assert (bins == np.bincount(places.ravel(), minlength=len(bins))).all()
    taking_a_chunk = r"atomicrmw add ptr \S+, i64 %\S+ seq_cst"
    assert re.search(taking_a_chunk, kernel(count).inspect(places, bins, shape=shape).llvm)
    places[-1, -1] = len(bins)
    with pytest.raises(IndexError, match="index 30000 is out"):
        kernel(count).over(shape)(places, bins)


@pytest.mark.parametrize("lanes", [1, None])
def test_a_constant_zero_still_makes_nan_of_inf(kernel, lanes):
    def transport(covariances, steps):
        i, jacobian = ol.global_id(), np.eye(5)
        jacobian[0, 2] = steps[i]
        covariances[i] = jacobian @ covariances[i] @ jacobian.T

    covariances, steps = whole_numbers(100, 5, 5, dtype=float), whole_numbers(100, dtype=float)
    for place, rare in enumerate((np.inf, -np.inf, np.nan, -0.0, 1e308) * 5):
        covariances[3 * place].flat[place] = rare
    jacobians = np.tile(np.eye(5), (100, 1, 1))
    jacobians[:, 0, 2] = steps = np.sign(steps) / 2
    with np.errstate(all="ignore"):
        first = (jacobians[..., None] * covariances[:, None]).sum(2)
        expected = (first[:, :, None] * jacobians[:, None]).sum(3)
    compiled = kernel(transport, lanes, math="strict")
    compiled.over(100)(covariances, steps)
    np.testing.assert_array_equal(covariances, expected)
    usual = compiled.inspect(covariances, steps).ir.split("general")[0]
    assert "mul 0.0" not in usual


@pytest.mark.skipif("avx2" not in cpu.levels(), reason="needs a CPU with AVX2")
def test_a_count_over_short_slices_runs_in_vectors():
    @ol.kernel(options={"host": {"cpu": "avx2"}})
    def count_hard(values, starts, out):
        i = ol.global_id()
        out[i] = np.sum(values[starts[i] : starts[i + 1]] > 0)

    starts = np.cumsum(RANDOM.integers(0, 7, 201))
    values, out = whole_numbers(starts[-1]), np.zeros(200, int)
    count_hard.over(200)(values, starts, out)
    assert out.tolist() == [(row > 0).sum() for row in np.split(values, starts)[1:-1]]
    code = count_hard.inspect(values, starts, out)
    assert code.ir.startswith("# 16 lanes")
    assert "vector.reduce.add.v4i64" in code.llvm  # and LLVM vectorises along the long ones
