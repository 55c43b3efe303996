"""Tuples, classes, records, views and functions as values."""

import dataclasses
import enum
import types
from typing import Any, NamedTuple

import numpy as np
import pytest

import offload as ol
from offload.testing.evaluating import each

HIT = np.dtype([("layer", "u1"), ("energy", "f4"), ("at", "f8", 3), ("cell", "i2,i2")])
CONFIG = types.SimpleNamespace(grid=types.SimpleNamespace(step=0.5), weights=(1, 2, 4, 8, 16, 32))


class Vector(NamedTuple):
    x: Any
    y: Any = 1.0

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)

    @property
    def square(self):
        return self.x**2 + self.y**2


@dataclasses.dataclass(frozen=True)
class Field:
    values: Any
    origin: Vector
    scale: float = 2.0

    def at(self, i):
        return self.scale * Vector(self.values[i]) + self.origin


class Layer(enum.IntEnum):
    OUTER = 3


def agrees_with_python(function, inputs=range(-3, 34)):
    inputs = np.array(inputs)
    assert each(function, inputs).tolist() == list(map(function, inputs))


def test_tuples_and_several_results():
    def split(n):
        return n // 3, (n % 3, n * 0.5)

    def use(n):
        whole, (rest, half) = split(n)
        whole, rest = rest, whole
        for weight, item in zip(CONFIG.weights, (whole, rest), strict=False):
            half += weight * item
        return half + CONFIG.weights[n % 6 - 3] + (n in (1, 5)) + ((whole, rest) < (1, 4))

    agrees_with_python(use)


def test_loops_in_all_their_forms():
    def loops(n):
        total = 0
        for place, k in enumerate(reversed(range(n, -n, -3)), start=2):
            if k == 7:
                break
            if k % 2:
                continue
            total += place * k
        else:
            total -= 1000
        while (total := total // 2) > 5:
            if total % 7 == 0:
                return -total
        return total

    agrees_with_python(loops)


def test_keyword_default_and_starred_arguments():
    def line(x, /, slope=2, *more, shift=0.5):
        return slope * x + shift + sum(more)

    agrees_with_python(lambda n: line(n) + line(n, slope=3, shift=n) + line(*(n, 1, 2, 3)))


def test_captured_attributes_and_enums():
    agrees_with_python(lambda n: n * CONFIG.grid.step + Layer.OUTER + len(CONFIG.weights))


def test_closures_are_compile_time_arguments():
    def scaled(factor):
        return lambda x: factor * x

    assert [each(scaled(factor), 5)[0] for factor in (2, 3, 2)] == [10, 15, 10]


def test_classes_as_arguments_and_values():
    @ol.kernel
    def sample(field, out):
        i = ol.global_id()
        point = field.at(i)
        if i % 2:
            point = point._replace(y=point.x)
        out.x[i], out.y[i] = point.square, Field(field.values, point).at(-1).x

    field, out = Field(np.arange(20.0), Vector(1.0, -1.0)), Vector(*np.zeros((2, 20)))
    sample.over(20)(field, out)
    assert out.x.tolist() == [(2 * i + 1) ** 2 + (2 * i + 1) ** (i % 2 * 2) for i in range(20)]
    assert out.y.tolist() == [2 * i + 39 for i in range(20)]


@pytest.mark.parametrize("align", [False, True])
def test_structured_arrays(align):
    def calibrate(hit):
        hit["energy"] *= hit["layer"]
        hit["at"][2] = hit["at"][0] + hit["cell"]["f1"]

    def work(i, hits, copies):
        calibrate(hits[i])
        hits["cell"][i] = i, -i
        copies[i] = hits[i]

    @ol.kernel
    def run(hits, copies):
        work(ol.global_id(), hits, copies)

    hits = np.arange(21).astype(np.dtype(HIT.descr, align=align))
    expected, copies = hits.copy(), np.zeros_like(hits)
    run.over(21)(hits, copies)
    assert (hits == copies).all()
    for i in range(21):
        work(i, expected, copies)
    assert (hits == expected).all()


def test_rows_and_slices_are_views():
    def total(row):
        result = 0
        for value in row:
            result += value
        return result

    def work(i, j, cube, out):
        plane = cube[i]
        out[i][j] = total(plane[j, -1]) + total(plane[j:, 0, 1]) + total(cube[::-2, j].T[1, 0])

    @ol.kernel
    def run(cube, out):
        work(ol.global_id(0), ol.global_id(1), cube, out)

    cube = np.arange(3 * 19 * 2 * 5).reshape(5, 2, 19, 3).T
    out, expected = np.zeros((2, 3, 19))
    run.over(out.shape)(cube, out)
    for i, j in np.ndindex(out.shape):
        work(i, j, cube, expected)
    assert (out == expected).all()


def test_overlapping_arguments_behave_as_in_python():
    @ol.kernel
    def chain(a, b):
        i = ol.global_id()
        a[i] = 1
        b[i] = 2
        a[i] += 10

    chain.over(50)(x := np.zeros(50), x)
    assert (x == 12).all()


def test_a_backend_may_have_its_own_body(device):
    @ol.function(inline=False)
    def where(x):
        return x

    @where.on("rocm" if device.platform.name == "cuda" else "cuda")
    def elsewhere(x):
        return [x]

    assert each(where, 1) == 1

    @where.on(device.platform.name)
    def here(x):
        return x + 1

    assert each(where, 1) == 2


def test_a_variable_that_one_path_leaves_unset_raises_on_that_path():
    def maybe(n):
        if n > 0:
            value = n
        return value

    assert each(maybe, [1, 2]).tolist() == [1, 2]
    with pytest.raises(UnboundLocalError, match="value"):
        each(maybe, [1, 0])
