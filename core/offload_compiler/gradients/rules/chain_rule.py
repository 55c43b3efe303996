"""The chain rule's products, where a zero meets inf or nan.

What does not change adds nothing, whatever slope it meets. Nor does what has no part in the result.
But a slope of zero *after* a root or a pole may hide any value, as in sqrt(x) ** 2, so that gives
nan. Reverse mode cannot tell the last two apart by their cotangents: see `derivations.Zeros`.
"""

import cmath
import math
from typing import Any

import numpy as np

from offload.runtime.array import Array
from offload_compiler.gradients.derivations import ZEROS
from offload_compiler.gradients.primitives import NoRule, Wanted
from offload_compiler.gradients.rules.algebra import conj, is_active, shape_of, total
from offload_compiler.gradients.rules.declaring import crosswise, plain, primitive
from offload_compiler.stdlib.math.singularities import CURE, PROBLEM

_REAL = (float, int, np.floating)


@plain
def has_nan(values: Any) -> bool:
    if type(values) is np.ndarray:
        flat = values.ravel("K")
        return bool(np.isnan(np.vdot(flat, flat)))  # in one pass, and with no new array
    return cmath.isnan(values.sum() if isinstance(values, Array) else values)


@plain
def holds_anywhere(condition: Any) -> bool:
    return bool(condition.any() if shape_of(condition) else condition)


@plain
def zeros_are(*kinds: str) -> bool:
    return ZEROS.get() in kinds


def carried(change: Any, slope: Any) -> Any:
    """The product, which is zero with `change`."""
    product = change * slope
    return np.where(change == 0, 0, product) if _may_be_spoilt(product, slope) else product


def absorbing(a: Any, b: Any) -> Any:
    """The product, which is zero with either."""
    product = a * b
    return np.where((a == 0) | (b == 0), 0, product) if _may_be_spoilt(product, b) else product


def _may_be_spoilt(product: Any, factor: Any) -> bool:
    return not (isinstance(factor, _REAL) and factor and math.isfinite(factor)) and has_nan(product)


def chain(g: Any, slope: Any) -> Any:
    """A cotangent times a slope."""
    return absorbing(g, slope) if zeros_are("strict", "lenient") else carried(g, slope)


def nan_where(condition: Any, values: Any) -> Any:
    return _spoilt(values, condition) if holds_anywhere(condition) else values


def _spoilt(values: Any, condition: Any) -> Any:
    return np.where(condition, math.nan, values)


@primitive(_spoilt, needs=[1], jvp=lambda tangents, result, _, at: _spoilt(tangents[0], at))
def _of_spoilt(g: Any, wanted: Wanted, result: Any, values: Any, condition: Any, /) -> Any:
    return (nan_where(condition & (g != 0), g),)


def _refuse_where(condition: Any) -> None:
    if holds_anywhere(condition):
        raise NoRule(PROBLEM, CURE, even_for_zero=True)


def give_up_if_strict(is_high_root: Any) -> None:
    if zeros_are("strict"):
        _refuse_where(is_high_root)


def past_singularity(is_singular: Any, g: Any, share: Any) -> Any:
    """An operand's share of `g`, at a step that has roots or poles."""
    if not holds_anywhere(is_singular) or zeros_are("lenient"):
        return share
    if zeros_are("probing"):
        _refuse_where(is_singular & (g != 0))
        return share
    return nan_where(is_singular & (g == 0), share)


def tangent_past_singularity(is_singular: Any, operand: Any, is_unknown: Any, found: Any) -> Any:
    """It is nan where it `is_unknown`. Under another derivative it is at every root and pole."""
    if not holds_anywhere(is_singular):
        return found
    return nan_where(is_singular if is_active(operand) else is_singular & is_unknown, found)


def pushed(tangent: Any, slope: Any, operand: Any, result: Any) -> Any:
    """A function that levels off outweighs an overflow. It does not outweigh a pole's nan."""
    product = carried(tangent, slope)
    if not has_nan(product):
        return product
    return np.where(np.isinf(operand) & np.isfinite(result) & (tangent == tangent), 0, product)


def term_of_product(da: Any, b: Any, db: Any) -> Any:
    """A zero outweighs the other's tangent if its own is finite, as in x * sqrt(x)."""
    term = carried(da, b)
    if not has_nan(term):
        return term
    return absorbing(da, b) if db is None else np.where(np.isfinite(db), absorbing(da, b), term)


def product_tangent(tangents: Any, result: Any, a: Any, b: Any) -> Any:
    da, db = tangents
    first = None if da is None else term_of_product(da, b, db)
    found = total([first, None if db is None else term_of_product(db, a, da)])
    return _spoilt(found, result != result) if has_nan(result) else found


@primitive(carried, absorbing, needs=crosswise, jvp=product_tangent)
def of_product(g: Any, wanted: Wanted, result: Any, a: Any, b: Any, /) -> Any:
    """A constant factor of zero is a mask."""
    product = chain if all(wanted) or zeros_are("forward") else absorbing
    return product(g, conj(b)) if wanted[0] else None, product(g, conj(a)) if wanted[1] else None
