"""An argument keeps its meaning: its byte order, its kind of number, and its class's rules."""

import functools

import numpy as np
import pytest

import offload as ol

same = functools.partial(np.testing.assert_array_equal, strict=True)


@ol.kernel
def halve(x):
    x[ol.global_id()] /= 2


@ol.kernel
def shift_rows(target, source):
    i = ol.global_id()
    target[i, 0] = 7
    target[i, 1] = source[i, 0] + 1


@ol.kernel
def total_flux(table):
    row = table[ol.global_id()]
    row["total"] = row["flux"].sum() * row["count"]


def test_big_endian_arrays_are_read_and_written(device):
    image, queue = np.arange(16, dtype=">f4"), device.queue()
    for _ in range(4):
        halve.over(8)(image[::2])
    with queue.capture() as graph:
        halve.over(8, on=queue)(image[1::2])
    image[1::2] = 6
    graph.launch()
    queue.synchronize()
    assert image.tolist() == [value for k in range(8) for value in (k / 8, 3)]


def test_big_endian_arguments_overlap_as_they_do_in_python():
    rows = np.zeros((5, 2), ">i4")
    shift_rows.over(5)(rows, rows)
    assert rows.tolist() == [[7, 8]] * 5
    with pytest.raises(ol.LaunchError, match="overlap"):
        shift_rows.over(5)(rows, rows.view("<i4"))


@pytest.mark.parametrize("order", [">", "="])
def test_each_field_of_a_record_has_its_own_byte_order(order):
    table = np.zeros(3, [("count", f"{order}i2"), ("flux", ">f4", 2), ("total", f"{order}f4")])
    table["count"], table["flux"] = 2, [[1, 2], [3, 4], [5, 6]]
    total_flux.over(3)(table.view(np.recarray))
    assert table["total"].tolist() == [6, 14, 22]


def test_copies_and_tables_convert_the_byte_order(device):
    table, back, array = np.arange(4, dtype=">i4"), np.zeros(4, ">i4"), device.empty(4, "i4")

    @ol.kernel
    def add_table(x):
        x[ol.global_id()] += table[ol.global_id()]

    array.copy_from(table)
    add_table.over(4)(array)
    array.copy_to(back)
    assert back.tolist() == [0, 2, 4, 6]


def test_a_memory_map_is_written_in_place(tmp_path):
    np.arange(4, dtype=">f4").tofile(tmp_path / "image")
    halve.over(4)(image := np.memmap(tmp_path / "image", ">f4"))
    image.flush()
    assert np.fromfile(tmp_path / "image", ">f4").tolist() == [0, 0.5, 1, 1.5]


class Labelled(np.ndarray):
    def __array_finalize__(self, other):
        self.label = getattr(other, "label", "")


class Scaled(np.ndarray):
    def __getitem__(self, key):
        return 10 * np.asarray(self)[key]


class Masked(np.ma.MaskedArray):
    pass


WAYS_IN = {
    "launch": lambda device, a: halve.over(2)(a),
    "array": lambda device, a: device.array(a),
    "in a list": lambda device, a: device.array([a, a]),
    "copy": lambda device, a: device.zeros(2, "f4").copy_from(a),
    "fill": lambda device, a: device.zeros(2, "f4").fill(
        np.ndarray.reshape(a.copy()[:1].view(type(a)), ())
    ),
    "sum": lambda device, a: ol.sum(a),
    "sum of a list": lambda device, a: ol.sum([a]),
    "out": lambda device, a: ol.elementwise(abs)(np.ones(2, "f4"), out=a),
    "edges": lambda device, a: ol.histogram(np.ones(2, "f4"), a),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_a_subclass_is_taken_only_if_its_rules_are_numpys(way, device):
    WAYS_IN[way](device, np.float32([1, 2]).view(Labelled))
    for kind, reason in ((Scaled, "__getitem__"), (Masked, "mask")):
        with pytest.raises(ol.LaunchError, match=reason):
            WAYS_IN[way](device, np.float32([1, 2]).view(kind))


def sample(dtype, length, *, has_gaps):
    random = np.random.default_rng(0)
    parts = random.integers(-3, 4, (length, 2))
    if dtype[0] == "c":
        parts = parts.astype("f4")
        parts[random.random(parts.shape) < 0.02 * has_gaps] = np.nan
        return parts.view("c8")[:, 0]
    times = parts[:, 0].astype(dtype)
    times[random.random(length) < 0.02 * has_gaps] = "NaT"
    return times


@pytest.mark.parametrize("dtype", ["c8", "m8[ms]", "M8[D]"])
def test_whole_array_calls_take_complex_numbers_and_times(dtype, device, size):
    queue, length = device.queue(), size(3000, 200)

    def ours(name, *args, **options):
        moved = (device.array(a) if isinstance(a, np.ndarray) else a for a in args)
        return np.asarray(getattr(ol, name)(*moved, **options, on=queue))

    for data in (sample(dtype, length, has_gaps=False), sample(dtype, length, has_gaps=True)):
        for name in ("max", "argmin", *["sum", "cumsum"] * (dtype[0] != "M")):
            same(ours(name, data), np.asarray(getattr(np, name)(data)))
        same(ours("argsort", data), np.argsort(data, kind="stable"))
    same(ours("compress", data == data, data), data[data == data])


def test_a_graph_reads_numpys_inputs_at_each_replay(device):
    queue, x, forcing = device.queue(), device.zeros((2, 3), "f4"), np.ones(3, ">f4")
    with queue.capture() as graph:
        ol.elementwise(lambda a, b: a + b)(x, forcing, out=x, on=queue)
    forcing[:] = 10
    graph.launch()
    assert (x.numpy() == 10).all()


def test_a_graph_refuses_to_replay_a_table_that_has_changed(device):
    queue, x, table = device.queue(), device.zeros(2, "i4"), np.int32([0, 2])

    @ol.kernel
    def add_table(x):
        x[ol.global_id()] += table[ol.global_id()]

    for record in (add_table.over(2, on=queue), lambda x: ol.sum(x, offsets=table, on=queue)):
        with queue.capture() as graph:
            record(x)
        graph.launch()
        table[0] += 1
        with pytest.raises(ol.LaunchError, match="has changed"):
            graph.launch()
    with pytest.raises(ol.LaunchError, match="plans its launches"), queue.capture():
        ol.sum(x, offsets=x, on=queue)
