"""A body as Numba's loop, with its helpers inlined, no reference counts and no checks."""

import functools
import inspect
import types

import numba
import numpy as np

from applications import bodies

_LOOPS = """
def run(shape, {arguments}):
    for i in prange(shape[0]):
        for j in range({columns}):
            for k in range({depth}):
                body({position}, {arguments})
"""


@numba.extending.intrinsic(prefer_literal=True)
def _on_the_stack(typing_context, count, dtype=None):
    element = numba.float64 if dtype is None else dtype.instance_type

    def generate(context, builder, signature, arguments):
        stored = context.get_data_type(element)
        return numba.core.cgutils.alloca_once(builder, stored, size=count.literal_value)

    if isinstance(count, numba.types.IntegerLiteral):
        return numba.types.CPointer(element)(count, dtype or numba.types.none), generate
    return None


def _add(array, index, value):
    array[index] += value


def _inlined(function, jit):
    """With Numba's versions of the helpers that it names."""
    if function is bodies.scratch:
        return _on_the_stack
    function = _add if function is bodies.add else function
    named = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    helpers = {n: _inlined(f, jit) for n, f in named.items() if inspect.isfunction(f)}
    names = function.__globals__ | helpers
    copy = types.FunctionType(function.__code__, names, argdefs=function.__defaults__)
    return jit(inline="always")(copy)


def as_loop(body, shape, arguments, *, fastmath):
    """A parallel loop tells LLVM that no arrays overlap, but cannot take records of them."""
    jit = functools.partial(numba.njit, error_model="numpy", fastmath=fastmath)
    has_records = any(isinstance(argument, tuple) for argument in arguments)
    source = _LOOPS.format(
        arguments=", ".join(f"a{n}" for n in range(len(arguments))),
        position=", ".join(["np.int64(i)", "j", "k"][: len(shape)]),
        columns="shape[1]" if shape[1:] else 1,
        depth="shape[2]" if shape[2:] else 1,
    )
    names = {"np": np, "prange": numba.prange, "body": _inlined(body, jit)}
    exec(source, names)
    outer = jit(_nrt=False) if has_records else jit(parallel=True)
    return functools.partial(outer(names["run"]), shape)


def has_atomics(function):
    named = (function.__globals__.get(name) for name in function.__code__.co_names)
    return function is bodies.add or any(has_atomics(f) for f in named if inspect.isfunction(f))
