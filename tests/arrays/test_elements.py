"""Every ufunc and conversion that has a kernel, for every dtype, at the values that are hard."""

import itertools
import os
import warnings

import numpy as np
import pytest

from array_cases import DTYPES, assert_close, hard_values
from offload_compiler.algorithms.elementwise import expressions
from offload_compiler.algorithms.elementwise.kernels import kernel_for

SOME = DTYPES if os.environ.get("EVERY_TARGET") else ["?", "i1", "u8", "i8", "f4"]
"""All of them take a minute, most of it for complex numbers."""
UFUNCS = sorted({f for f in vars(np).values() if isinstance(f, np.ufunc)}, key=str)


def together(functions):
    """One kernel for them all compiles much sooner than one for each."""
    if not functions:
        return lambda x, y: ()
    (function, count), others = functions[0], together(functions[1:])

    def results(x, y):
        if count == 1:
            return (function(x), *others(x, y))
        return (function(x, y), *others(x, y))

    return results


def run(functions, dtypes, x, y):
    outs = tuple(np.empty(len(x), dtype) for dtype in dtypes)
    for first in range(0, len(outs), 16):
        some = slice(first, first + 16)
        function, ranks = together(functions[some]), (0,) * len(outs[some])
        kernel = kernel_for(function, 1, (1, 1), ranks, "default", False)
        kernel.over(len(x), on="host")((x, y), outs[some])
    return outs


def pairs(first, second):
    grid = np.meshgrid(hard_values(first), hard_values(second))
    return [np.ascontiguousarray(each).ravel() for each in grid]


@pytest.mark.parametrize("dtype", [*map(np.dtype, SOME)], ids=str)
def test_ufuncs_give_numpys_elements(dtype):
    x, y = pairs(dtype, dtype)
    chosen, functions, dtypes = [], [], []
    for ufunc in (each for each in UFUNCS if each.nout == 1 and each.nin <= 2):
        try:
            loop = expressions.loop_of(ufunc, (dtype,) * ufunc.nin)
        except TypeError:
            continue
        is_of_floats = dtype.kind in "biu" and loop[0].kind == "f" and ufunc is not np.divide
        can_raise = ufunc is np.power and dtype.kind == "i"
        if expressions.has_element_function(ufunc, loop) and not (is_of_floats or can_raise):
            function = expressions.element_function(ufunc, (dtype,) * ufunc.nin, loop, loop[-1])
            chosen.append(ufunc), functions.append((function, ufunc.nin)), dtypes.append(loop[-1])
    assert len(chosen) > 20
    wrong = {}
    for ufunc, found in zip(chosen, run(functions, dtypes, x, y), strict=True):
        expected = ufunc(*(x, y)[: ufunc.nin])
        # NumPy's own result for these depends on the machine.
        is_fixed = (
            x != 0 if ufunc is np.reciprocal and dtype.kind in "biu" else np.ones(len(x), "?")
        )
        if dtype.kind == "c" and expected.dtype.kind == "c":
            is_fixed = np.isfinite(x) & np.isfinite(y) & np.isfinite(expected)
        try:
            assert_close(found[is_fixed], expected[is_fixed])
        except AssertionError as error:
            wrong[ufunc.__name__] = str(error)
    assert not wrong, "\n".join(f"{name}: {error}" for name, error in wrong.items())


@pytest.mark.parametrize("source", [*map(np.dtype, DTYPES)], ids=str)
def test_conversions_are_those_of_astype(source):
    x, targets = hard_values(source), list(map(np.dtype, DTYPES))
    functions = [(expressions.converter(source, target), 1) for target in targets]
    for target, found in zip(targets, run(functions, targets, x, x), strict=True):
        fits = np.ones(len(x), bool)
        if source.kind in "fc" and target.kind in "iu":  # NumPy leaves the others undefined
            fits = (np.iinfo(target).min <= x.real) & (x.real < float(np.iinfo(target).max))
            fits &= np.isfinite(x)
        with warnings.catch_warnings(action="ignore"):
            np.testing.assert_array_equal(found[fits], x.astype(target)[fits], strict=True)


def test_signed_and_unsigned_integers_compare_exactly():
    x, y = pairs(np.dtype("i8"), np.dtype("u8"))
    chosen = [np.less, np.equal, np.greater_equal]
    loops = [expressions.loop_of(ufunc, (x.dtype, y.dtype)) for ufunc in chosen]
    made = map(
        expressions.element_function,
        chosen,
        itertools.repeat((x.dtype, y.dtype)),
        loops,
        [np.dtype(bool)] * 3,
    )
    for ufunc, found in zip(chosen, run([(f, 2) for f in made], "???", x, y), strict=True):
        assert (found == ufunc(x, y)).all()
