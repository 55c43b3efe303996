"""No update is lost, a race that follows from the launch is refused, and nothing else is."""

import math
import re

import numpy as np
import pytest

import offload as ol

COUNT = 96
KEYS = np.random.default_rng(0).integers(3, size=COUNT)
VALUES = np.random.default_rng(1).integers(1, 5, size=COUNT).astype(np.float32)
TALLY = np.dtype([("count", "i4"), ("total", "f4"), ("most", "f4")])


def run(body, *arrays):
    body(ol.global_id(), *arrays)


def agrees_with_python(body, count, *arguments, **options):
    """On a body whose result does not depend on the order of its work-items."""
    expected = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
    for i in range(count):
        body(i, *expected)
    ol.kernel(run, **options).over(count)(body, *arguments)
    for found, wanted in zip(arguments, expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def count(i, keys, counts):
    counts[keys[i]] += 1
    counts[3] += 1


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u8", "f2", "f4", "c8", "m8[s]"])
def test_a_count_loses_nothing(dtype):
    agrees_with_python(count, COUNT, KEYS, np.zeros(4, dtype))


@pytest.mark.parametrize(
    "options",
    [{}, {"checked": False}, {"math": "fast"}, {"math": "strict"}, {"overflow": "wrap"}],
    ids=str,
)
def test_no_option_loses_an_update(options, size):
    def deposit(i, keys, values, counts, totals):
        counts[keys[i]] += 1
        totals[keys[i]] += 2 * values[i]

    keys = np.resize(KEYS, total := size(300_000, 300))
    counts, totals = np.zeros(3, np.int32), np.zeros(3, np.float32)
    ol.kernel(run, **options).over(total)(deposit, keys, np.ones(total, "f4"), counts, totals)
    assert counts.tolist() == (totals / 2).tolist() == np.bincount(keys).tolist()


def bump(array, at, amount):
    array[at] += amount
    return 1


def sums(i, k, x, out):
    j = k[i]
    out[0, j] = out[0, j] + x[i]
    out[1, j] = x[i] + 1 + out[1, j]
    out[2, j] -= x[: i % 5].sum()
    out[3, k[i]] = out[3, k[i]] + (x[i - 1] if j else 2)
    bump(out.T[:, 4], j, x[i])
    out[5, j], out[5, j - 1] = out[5, j] + 1, out[5, j - 1] - x[i]
    out[6, i % 2] += out.shape[0]


def sums_in_a_variable(i, k, x, out):
    total = out[0, k[i]]
    for n in range(int(x[i])):
        total += n
    out[0, k[i]] = total
    total = out[1, k[i]]
    if x[i] > 2:
        total += x[i - 1] // x[k[i]]
    out[1, k[i]] = total


def sums_in_branches(i, k, x, out):
    j = k[i]
    out[0, j] = out[0, j] + x[i] if i % 4 else out[0, j] - x[i]
    out[1, k[i]] = out[1, k[i]] + x[i - 1] if x[i] > 2 else out[1, k[i]]
    out[2, 0] = out[2, 0] + 1 if j else out[2, 0] + x[i] if i % 2 else out[2, 0] - 1
    if j:
        new = out[3, int(x[i]) % 3] + x[j]
    else:
        new = out[3, int(x[i]) % 3] - 1
    out[3, int(x[i]) % 3] = new


def extremes(i, k, x, out):
    j, v = k[i], x[i] * (100 - i)
    out[0, j] = max(out[0, j], v)
    out[1, j] = min(-v, out[1, j])
    out[2, j] = np.maximum(out[2, j], v)
    out[3, 0] = max(out[3, 0], 100 - i)
    if v > out[4, j]:
        out[4, j] = v
    if out[5, j] == 0 or v < out[5, j]:
        out[5, j] = v
    if v <= out[6, 0]:
        return
    out[6, 0] = v


def bounded(i, k, x, out):
    j = k[i]
    out[0, j] = (int(out[0, j]) + i) % 101
    out[1, j] = min(out[1, j] + 1, 30)
    if out[3, j] < 30:
        out[3, j] += 1
    out[4, j] += 1.5


def rows(i, k, x, out):
    out[k[i]] += x[i]
    out[3:6, :] += np.outer(x[:3], x[k[i] : k[i] + 3])
    out[6][np.array([k[i], k[i] - 1])] += 1


@pytest.mark.parametrize("dtype", ["f4", "i4"])
@pytest.mark.parametrize(
    "body", [sums, sums_in_a_variable, sums_in_branches, extremes, bounded, rows]
)
def test_each_spelling_of_an_update_loses_nothing(body, dtype):
    agrees_with_python(body, COUNT, KEYS, VALUES.astype(dtype), np.zeros((7, 3), dtype))


def test_an_update_that_decides_the_result_alone_is_one_like_the_others():
    def body(i, keys, out):
        if i == 40:
            out[0] &= 0
            out[1] |= 255
            out[2] = min(out[2], 0)
        elif i % 2:
            out[0] &= np.uint8(254 - keys[i])
            out[1] |= np.uint8(keys[i])
            out[2] = min(out[2], np.uint8(5 + keys[i]))

    agrees_with_python(body, COUNT, KEYS, np.full(3, 120, np.uint8))


def test_any_function_of_an_element_that_is_looked_up_is_applied_each_time():
    def body(i, k, states, lengths, flips):
        flips[k[i]] = 0.5 - flips[k[i]]
        states[k[i]] = (states[k[i]] * 5 + 1) % 1009
        lengths[k[i]] = round(math.hypot(lengths[k[i]], 0)) + 1

    arrays = np.zeros(3, np.int32), np.zeros(3, np.float32), np.zeros(3, np.float32)
    agrees_with_python(body, COUNT, KEYS, *arrays)


def test_bits_truths_records_and_long_rows_lose_nothing():
    def body(i, k, x, bits, truths, tallies, long):
        j = k[i]
        bits[0, j] |= 1 << i % 8
        bits[1, j] ^= i
        truths[0, j] |= i == 50
        truths[1, 0] = truths[1, 0] or k[i] == 2
        truths[2, j] = not truths[2, j]
        tally = tallies[j]
        tally["count"] += 1
        tally["total"] += x[i]
        tallies["most"][j] = max(tallies["most"][j], x[i])
        long[j, ::-1] += x[:40]

    arrays = np.zeros((2, 3), "u1"), np.zeros((3, 3), bool), np.zeros(3, TALLY)
    agrees_with_python(body, COUNT, KEYS, VALUES, *arrays, np.zeros((3, 40), "f4"))


def test_an_update_may_read_its_index_again_and_follow_packed_records():
    def body(i, rows, counts, calls):
        counts[rows[i]["key"]] = counts[rows[i]["key"]] + bump(calls, i, rows[i]["flag"])

    records = np.ones(COUNT, [("flag", "u1"), ("key", "i4")])
    records["key"] = KEYS
    agrees_with_python(body, COUNT, records, np.zeros(3, "i4"), np.zeros(COUNT, "i4"))


def test_an_update_overwrites_what_its_work_item_wrote_through_another_argument():
    def body(i, keys, first, second):
        old = first[keys[i]]
        if i % 3:
            second[keys[i] ^ i % 2] += 10
        first[keys[i]] = old + 1

    keys, found, expected = 2 * np.arange(COUNT), *np.zeros((2, 2 * COUNT), np.int32)
    for i in range(COUNT):
        body(i, keys, expected, expected)
    ol.kernel(run).over(COUNT)(body, keys, found, found)
    np.testing.assert_array_equal(found, expected)


def test_shared_memory_loses_no_update():
    @ol.kernel
    def histogram(keys, counts):
        bins = ol.shared(32, ol.i32)
        bins[ol.local_id()] = 0
        ol.barrier()
        bins[keys[ol.global_id()]] += 1
        ol.barrier()
        counts[ol.local_id()] += bins[ol.local_id()]

    histogram.over(COUNT, group=32)(KEYS, counts := np.zeros(32, np.int32))
    assert counts.tolist() == np.bincount(KEYS, minlength=32).tolist()


def test_a_count_overflows_just_when_its_total_does():
    def add(i, keys, terms, counts, total):
        counts[keys[i]] += terms[i]
        total[0] += terms[i] * (keys[i] == 0)

    kernel, keys, ones = ol.kernel(run), np.zeros(200, np.int32), np.ones(200, np.int8)
    starts = np.full((2, 2), -73, np.int8)
    kernel.over(200)(add, keys, ones, starts[0], starts[1])
    assert starts[:, 0].tolist() == [127, 127]
    for line, first in (("counts", [[-72], [-100]]), ("total", [[-100], [-72]])):
        for items in (200, 100):
            starts = np.array(first, np.int8) + np.int8(200 - items)
            with pytest.raises(OverflowError, match=rf"(?s)overflows int8.*{line}\["):
                kernel.over(items)(add, keys, ones, starts[0], starts[1])


def test_a_launch_decides_whether_an_element_is_shared():
    @ol.kernel
    def spread(out, width):
        out[ol.global_id(0) * width + ol.global_id(1)] += 1

    for width in (8, 3, 8, 0, -1):
        spread.over((8, 8))(out := np.zeros(64, np.int32), width)
        places = np.add.outer(np.arange(8) * width, np.arange(8)).ravel() % 64
        assert out.tolist() == np.bincount(places, minlength=64).tolist()


def test_a_graph_loses_no_update_and_records_no_race(device):
    queue, keys, counts = device.queue(), device.array(KEYS), device.zeros(4, np.int32)
    launch = ol.kernel(run).over(COUNT, on=queue)
    with queue.capture() as graph:
        launch(count, keys, counts)
        with pytest.raises(ol.LaunchError, match="has a race"):
            launch(reverse, keys, counts)
    for _ in range(2):
        graph.launch()
    queue.synchronize()
    assert counts.numpy().tolist() == [*2 * np.bincount(KEYS), 2 * COUNT]


def last_one_wins(i, x, out):
    out[0] = x[i]


def reset_and_add(i, x, out):
    if i == 0:
        out[0] = 0
    out[0] += x[i]


def tickets(i, x, out):
    x[int(out[0])] = i
    out[0] += 1


def last_reads_the_total(i, x, out):
    out[0] += 1
    if i == len(x) - 1:
        x[i] = out[0]


def compound(i, x, out):
    out[0] += out[0] * x[i]


def add_and_double(i, x, out):
    out[0] += x[i]
    out[0] *= 2


def reverse(i, x, out):
    x[i] = x[-1 - i]


def normalise(i, x, out):
    x[i] /= x.sum()


def relax(i, x, out):
    x[i] = min(x[i], x[i - 1] + 1)


def scratch(i, x, out):
    for j in range(len(out)):
        out[j] = x[i] * j
    x[i] = out.sum()


@pytest.mark.parametrize(
    "body",
    [
        last_one_wins,
        reset_and_add,
        tickets,
        last_reads_the_total,
        compound,
        add_and_double,
        reverse,
        normalise,
        relax,
        scratch,
    ],
)
def test_a_race_is_refused_before_anything_runs(body):
    x, out = VALUES.copy(), np.ones(4, np.float32)
    with pytest.raises(ol.LaunchError, match="has a race"):
        ol.kernel(run).over(COUNT)(body, x, out)
    assert x.tolist() + out.tolist() == VALUES.tolist() + [1] * 4


def test_a_refusal_names_both_lines_and_the_cure():
    def mirror(x, waits):
        tile = ol.shared(32, ol.f32)
        tile[ol.local_id()] = x[ol.global_id()]
        if waits == "yes":
            ol.barrier()
        x[ol.global_id()] = tile[31 - ol.local_id()]

    launch, x = ol.kernel(mirror).over(COUNT, group=32), VALUES.copy()
    with pytest.raises(ol.LaunchError, match=r"put ol.barrier\(\) between") as caught:
        launch(x, "no")
    lines = re.findall(r"test_races.py:(\d+): work-item \d+ (\w+)", str(caught.value))
    first = mirror.__code__.co_firstlineno
    assert lines == [(str(first + 2), "writes"), (str(first + 5), "reads")]
    launch(x, "yes")
    assert x.tolist() == VALUES.reshape(3, 32)[:, ::-1].ravel().tolist()


def test_overlap_and_scalars_decide_about_a_race(device):
    @ol.kernel
    def shift(source, target, by):
        target[ol.global_id()] = source[ol.global_id() + by] + 1

    x, launch = device.zeros(32, np.float32), shift.over(8)
    for _ in range(3):
        for source, target, by in ((x, x, 0), (x, x, 8), (x[8:], x, 0), (x[::2], x[1::2], 1)):
            launch(source, target, by)
        for source, target, by in ((x, x, 7), (x[7:], x, 0), (x[::2], x, 0)):
            with pytest.raises(ol.LaunchError, match="'source' and 'target' overlap"):
                launch(source, target, by)


def same_values(i, x, out):
    out[0] = x[3] * 2
    out[1 + i % 2] = x[i % 2]
    if x[i] > 2:
        out[3] = 1


def red_and_black(i, x, out):
    if i % 2:
        x[i] = x[i - 1] + x[(i + 1) % len(x)]


def swap_ends(i, x, out):
    if i < len(x) // 2:
        x[i], x[-1 - i] = x[-1 - i], x[i]


def fill_edges(i, x, out):
    x[i] = x[min(max(i, 2), len(x) - 3)]


def butterflies(i, x, out):
    if (other := i ^ 8) > i:
        x[i], x[other] = x[i] + x[other], x[i] - x[other]


def by_contents(i, x, out):
    if x[i] == i * 1000 + x[0]:
        out[0] = math.sqrt(i)


def first_reads_its_own(i, x, out):
    out[k := min(i, 1)] += 1
    seen = x[i]
    if i == 0:
        seen += out[k]
    x[i] = seen


@pytest.mark.parametrize(
    "body",
    [
        same_values,
        red_and_black,
        swap_ends,
        fill_edges,
        butterflies,
        by_contents,
        first_reads_its_own,
    ],
)
def test_a_kernel_with_no_race_is_not_refused(body):
    agrees_with_python(body, COUNT, VALUES.copy(), np.ones(4, np.float32))


def test_both_halves_of_a_symmetric_matrix_may_be_stored_twice():
    def fill(n, matrix):
        i, j = divmod(n, len(matrix))
        matrix[i, j] = matrix[j, i] = math.floor(9 * math.cos(ol.f32(i - j)))

    agrees_with_python(fill, 36, np.zeros((6, 6), np.int32))


def test_floyd_and_warshall_run_in_place():
    def through(n, distances, k):
        i, j = divmod(n, len(distances))
        distances[i, j] = min(distances[i, j], distances[i, k] + distances[k, j])

    distances = np.random.default_rng(0).integers(1, 99, (6, 6), np.int32)
    np.fill_diagonal(distances, 0)
    for k in range(6):
        agrees_with_python(through, 36, distances, k)
