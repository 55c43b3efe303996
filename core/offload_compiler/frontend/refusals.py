"""What an operation asks of a value, and the refusal when the value is something else."""

from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.api.freezing import Unreadable
from offload_compiler.frontend.values import (
    AnyValue,
    Complex,
    Composite,
    Fit,
    Mixed,
    Static,
    Time,
    View,
    complex_class,
    describe,
)
from offload_compiler.ir import types

RANDOM_CURE = "use ol.random_uniform(seed, index) or ol.random_normal(seed, index)"


class Refusal(Exception):
    """Becomes a CompileError at the innermost expression or statement that is being compiled."""

    def __init__(self, problem: str, cure: str = "", about: AnyValue | None = None) -> None:
        super().__init__(problem)
        self.problem = problem
        self.cure = cure
        self.about = about
        """A None that a loop may yet replace."""


def unusable(value: AnyValue, problem: str) -> Refusal:
    """A refusal, with the cure for the kind of value that it is about."""
    cure = value.cure() if isinstance(value, Composite) else ""
    if isinstance(value, View):
        cure = "index the array, or reduce it, as with np.sum() or np.any()"
    elif isinstance(value, Static):
        if isinstance(value.item, Unreadable):
            return Refusal(*value.item)
        if isinstance(value.item, np.ndarray) or hasattr(value.item, "__dlpack__"):
            return Refusal("a kernel captures only plain NumPy arrays", "pass it as an argument")
        if type(value.item).__module__.startswith("numpy.random"):
            cure = RANDOM_CURE
        elif isinstance(value.item, list | set | frozenset | dict):
            cure = "make it a tuple, a plain list or a plain dict, or pass an array as an argument"
        elif isinstance(value.item, str):
            cure = "text can only be printed; use an integer code"
        elif value.item is None:
            cure = "if it comes from a helper, return a value on every path"
            return Refusal(problem, cure, about=value)
    return Refusal(problem, cure)


def scalar(value: AnyValue, what: str) -> ir.Value:
    if isinstance(value, ir.Value):
        return value
    if isinstance(value, Mixed) and value.is_exact:
        return scalar(value.narrow, what)
    raise unusable(value, f"{what} must be a number, not {describe(value)}")


def constant_integer(value: AnyValue, what: str) -> int:
    if isinstance(value, ir.Const) and value.type.is_integer:
        return int(value.exact)
    raise Refusal(
        f"{what} must be an integer that is known at compile time",
        "use a literal or a captured constant",
    )


def dtype_of(number: AnyValue) -> np.dtype[Any]:
    """For a Mixed, one that holds its value on every path."""
    if isinstance(number, Mixed):
        narrow = dtype_of(number.narrow)
        wide = [case.kind for case in number.kind if case.fit is Fit.UNKNOWN]
        return narrow if narrow == np.uint64 else np.result_type(narrow, *wide)
    if isinstance(number, Complex):
        return np.dtype(complex_class(number))
    if isinstance(number, Time):
        return number.kind
    return scalar(number, "an element").type.dtype


def as_dtype(value: AnyValue) -> np.dtype[Any]:
    if isinstance(value, Static) and isinstance(value.item, type | np.dtype | str):
        try:
            dtype: np.dtype[Any] = np.dtype(value.item)
        except TypeError:
            pass
        else:
            if dtype.names or types.of_dtype(dtype) or dtype.char in "FDMm":
                return dtype
    raise Refusal(f"{describe(value)} is not a dtype of kernels", "use one such as ol.f32")
