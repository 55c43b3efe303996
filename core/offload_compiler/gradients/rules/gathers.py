"""Functions that repeat, drop and pad elements.

Most are run on the numbers of their elements, which shows where each one goes.
"""

import functools
import inspect
import math
from typing import Any

import numpy as np

from offload_compiler.gradients.primitives import NoRule, Rule, Wanted
from offload_compiler.gradients.rules.algebra import (
    shape_of,
    summed_at,
    zeros,
)
from offload_compiler.gradients.rules.declaring import (
    LINEAR,
    Function,
    composite,
    constant,
    define,
    modelled,
    plain,
    primitive,
)
from offload_compiler.gradients.rules.operands import (
    holds_active,
    operands,
)
from offload_compiler.gradients.rules.registry import (
    Args,
    Caller,
    Keywords,
    Level,
    name_of,
)


def moving(function: Function, *names: str) -> None:
    """`names` are the arguments whose elements it moves. What else it fills in must be zero."""

    def run(*data: Any, **options: Any) -> Any:
        return function(**dict(zip(names, data, strict=True)), **options)

    def origins(shapes: Any, **options: Any) -> Any:
        ends = np.cumsum([1, *map(math.prod, shapes)])
        numbers = [np.arange(ends[n], ends[n + 1]).reshape(s) for n, s in enumerate(shapes)]
        return np.ravel(run(*numbers, **options))

    constant(origins)

    def vjp(g: Any, wanted: Wanted, result: Any, *data: Any, **options: Any) -> Any:
        shapes = [shape_of(each) for each in data]
        ends = np.cumsum([1, *map(math.prod, shapes)]).tolist()
        sums = summed_at(origins(shapes, **options), np.ravel(g), ends[-1])
        return tuple([sums[ends[n] : ends[n + 1]].reshape(s) for n, s in enumerate(shapes)])

    def jvp(tangents: Any, result: Any, *data: Any, **options: Any) -> Any:
        pairs = zip(tangents, data, strict=True)
        filled = [zeros(shape_of(each), result) if t is None else t for t, each in pairs]
        return function(**dict(zip(names, filled, strict=True)), **options)

    rule = Rule(run, vjp, jvp, ())

    def handle(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
        options = dict(zip(_parameters_of(function), args, strict=False)) | kwargs
        is_whole = len(options) == len(args) + len(kwargs) and options.keys() >= set(names)
        data = [options.pop(name, None) for name in names]
        if not is_whole or holds_active(level, options):
            raise NoRule(
                f"{name_of(function)} has a gradient only by {' and '.join(names)}",
                "pass the other arguments through ol.stop_gradient",
            )
        return level.apply(rule, operands(level, site, data), options, site)

    define(function, handle)


@functools.cache
def _parameters_of(function: Function) -> list[str]:
    return list(inspect.signature(function).parameters)


_MOVED: dict[Function, str] = {
    np.compress: "a",
    np.delete: "arr",
    np.diag: "v",
    np.diagflat: "v",
    np.fft.fftshift: "x",
    np.fft.ifftshift: "x",
    np.insert: "arr values",
    np.repeat: "a",
    np.resize: "a",
    np.take_along_axis: "arr",
    np.tile: "A",
}
for _function, _names in _MOVED.items():
    moving(_function, *_names.split())


@composite(np.extract)
def _extract(condition: Any, arr: Any, /) -> Any:
    return np.ravel(arr)[np.flatnonzero(condition)]


@modelled(np.choose)
def _choose(a: Any, /, choices: Any, *, mode: str = "raise") -> Any:
    places, *arrays = np.broadcast_arrays(a, *choices)
    count = len(arrays)
    places = np.clip(places, 0, count - 1) if mode == "clip" else places % count
    return np.take_along_axis(np.stack(arrays), places[None], 0)[0]


# Padding


@plain
def _in_pairs(values: Any, count: int) -> Any:
    return np.broadcast_to(values, (count, 2)).tolist()


def _copying_pad(array: Any, pad_width: Any, mode: Any) -> Any:
    return np.pad(array, pad_width, mode)


moving(_copying_pad, "array")


def _zero_pad(array: Any, widths: Any) -> Any:
    return np.pad(array, widths)


@primitive(_zero_pad, needs=(), jvp=LINEAR)
def _of_zero_pad(g: Any, wanted: Wanted, result: Any, array: Any, /, widths: Any) -> Any:
    pairs = zip(_in_pairs(widths, array.ndim), array.shape, strict=True)
    return (g[tuple([slice(before, before + n) for (before, _), n in pairs])],)


@composite(np.pad)
def _simple_pad(array: Any, /, pad_width: Any, mode: Any = "constant") -> Any:
    if mode == "constant":
        return _zero_pad(array, pad_width)
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return _copying_pad(array, pad_width, mode)
    raise NoRule("it computes its padding", "")


@modelled(np.pad)
def _pad(
    array: Any,
    /,
    pad_width: Any,
    mode: Any = "constant",
    *,
    constant_values: Any = 0,
    end_values: Any = 0,
    stat_length: Any = None,
    reflect_type: str = "even",
) -> Any:
    if mode == "empty" or (mode in ("reflect", "symmetric") and reflect_type == "even"):
        return _simple_pad(array, pad_width, "constant" if mode == "empty" else mode)
    given = np.broadcast_to(
        end_values if mode == "linear_ramp" else constant_values, (array.ndim, 2)
    )
    lengths = _in_pairs(max(array.shape) if stat_length is None else stat_length, array.ndim)
    for axis, widths in enumerate(_in_pairs(pad_width, array.ndim)):
        rows = np.moveaxis(array, axis, 0)
        before, after = [
            _margin(inward, widths[n], mode, given[axis, n], lengths[axis][n])
            for n, inward in enumerate((rows, rows[::-1]))
        ]
        array = np.moveaxis(np.concatenate([before, rows, after[::-1]]), 0, axis)
    return array


def _margin(rows: Any, width: int, mode: str, value: Any, length: int) -> Any:
    """What stands before the first row."""
    if mode == "linear_ramp":
        return np.linspace(value, rows[0], width, endpoint=False)
    if mode in ("reflect", "symmetric"):
        mirrored = rows[int(mode == "reflect") :][:width]
        if len(mirrored) < width:
            raise NoRule("an odd reflection wider than its array has no gradient", "pad in steps")
        return 2 * rows[0] - mirrored[::-1]
    if mode != "constant":
        statistic: Any = {
            "maximum": np.max,
            "minimum": np.min,
            "mean": np.mean,
            "median": np.median,
        }
        value = statistic[mode](rows[:length], 0)
    return np.broadcast_to(value, (width, *rows.shape[1:]))
