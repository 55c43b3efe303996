"""Calls of Numba's functions.

For a kernel, Numba itself compiles an `@njit` function of numbers, and we link its IR. One that
takes anything else, or is for CUDA, is translated here by `numba_rules`, with all that it calls.
A region of `ol.jit` links only what cannot be translated, since linked code is not kept on disk.
"""

import contextlib
import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from offload.errors import CompileError
from offload_compiler import ir
from offload_compiler.api.callables import is_for_cuda
from offload_compiler.api.numba_names import Stencil, declared_types, scalar_type
from offload_compiler.frontend import arrays, numba_rules
from offload_compiler.frontend.constants import from_python
from offload_compiler.frontend.convert import cast
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.numba_overloads import type_of
from offload_compiler.frontend.numba_stencils import sweep_of
from offload_compiler.frontend.refusals import Refusal, dtype_of
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Complex,
    Maybe,
    Struct,
    View,
    as_tuple,
    describe,
    shape_of,
)
from offload_compiler.ir import types


class _NotScalar(Exception):
    """The function works with more than real numbers, so its code needs Numba's runtime."""


def call_numba(
    frame: Frame, dispatcher: Any, args: Sequence[AnyValue], kwargs: Mapping[str, AnyValue]
) -> AnyValue:
    given = [*args, *kwargs.values()]
    takes_numbers = all(isinstance(value, ir.Value) for value in given)
    is_caught = bool(frame.unit.watched)  # the class of its error would not be known in time
    may_link = takes_numbers and not (frame.ambient or is_caught or is_for_cuda(dispatcher))
    if may_link and not (frame.numba or frame.unit.is_region):
        with contextlib.suppress(_NotScalar):
            return _for_python(frame, _link(frame, dispatcher, args, kwargs))
        may_link = False
    try:
        result = _translate_as_declared(frame, dispatcher, args, kwargs)
    except CompileError as refusal:
        if not may_link or frame.unit.interpreted or frame.unit.captures.generators:
            raise
        try:
            result = _link(frame, dispatcher, args, kwargs)
        except (_NotScalar, Refusal):
            raise refusal from None
    return result if frame.numba else _for_python(frame, result)


def _translate_as_declared(
    frame: Frame, dispatcher: Any, args: Sequence[AnyValue], kwargs: Mapping[str, AnyValue]
) -> AnyValue:
    returned = None
    if not getattr(dispatcher, "_can_compile", True):
        args, kwargs, returned = _as_declared(frame, dispatcher, args, kwargs)
    default = "numpy" if is_for_cuda(dispatcher) else frame.unit.numba or "python"
    error_model = dispatcher.targetoptions.get("error_model", default)
    result = translate(frame, dispatcher, error_model, args, kwargs)
    if (declared := scalar_type(returned)) is not None:
        result = arrays.convert(frame, result, np.dtype(declared))
        frame.note(returned=np.dtype(declared))
    return result


def call_stencil(
    frame: Frame, stencil: Stencil, args: Sequence[AnyValue], kwargs: Mapping[str, AnyValue]
) -> AnyValue:
    if kwargs.keys() - {"out"} or frame.unit.interpreted:
        raise Refusal("a stencil takes no keyword but out=, and is not interpreted")
    kinds = [type_of(value, is_literal=False) for value in args]
    sweep = sweep_of(stencil, kinds, has_out=bool(kwargs), lifts=False)
    return translate(frame, sweep, frame.unit.numba or "python", [*args, *kwargs.values()], {})


def translate(
    frame: Frame,
    dispatcher: Any,
    error_model: str,
    args: Sequence[AnyValue],
    kwargs: Mapping[str, AnyValue],
) -> AnyValue:
    function, unit = dispatcher.py_func, frame.unit
    unit.declared[function] = declared_types(dispatcher)
    if unit.declared[function] and unit.interpreted:
        raise Refusal(
            f"Numba's {function.__name__}() declares the types of its variables",
            "to interpret it, convert them in its body instead",
        )
    outer, unit.numba = unit.numba, error_model
    try:
        return unit.call(frame, function, args, kwargs)
    finally:
        unit.numba = outer


def _as_declared(
    frame: Frame, dispatcher: Any, args: Sequence[AnyValue], kwargs: Mapping[str, AnyValue]
) -> tuple[list[AnyValue], dict[str, AnyValue], Any]:
    """The arguments in the types of the signature that Numba picks, and that of its result."""
    numba, name = sys.modules["numba"], dispatcher.py_func.__name__
    if kwargs:
        raise Refusal(f"Numba's {name}() has a signature", "pass its arguments by position")

    def fits(value: AnyValue, wanted: Any) -> bool:
        if isinstance(value, ir.Value | Complex):
            return scalar_type(wanted) is not None
        if not isinstance(value, View):
            return False
        is_alike = getattr(wanted, "ndim", None) == len(shape_of(value))
        return is_alike and numba.from_dtype(nd.dtype(value)) == wanted.dtype

    def rank(signature: Any) -> list[int]:
        """Conversions that may lose something count first."""
        pairs = [
            (dtype_of(v), t)
            for v, w in zip(args, signature.args, strict=True)
            if (t := scalar_type(w))
        ]
        return [sum(not np.can_cast(*pair, rule) for pair in pairs) for rule in ("safe", "no")]

    fitting = [
        signature
        for signature in dispatcher.nopython_signatures
        if len(signature.args) == len(args) and all(map(fits, args, signature.args))
    ]
    if not fitting:
        shown = ", ".join(map(describe, args))
        raise Refusal(
            f"no signature of Numba's {name}() takes {shown}",
            "convert them, or remove its signatures",
        )
    chosen = min(fitting, key=rank)
    dtypes = [None if kind is None else np.dtype(kind) for kind in map(scalar_type, chosen.args)]
    return numba_rules.converted(frame, args, dtypes), {}, chosen.return_type


def _for_python(frame: Frame, value: AnyValue) -> AnyValue:
    """Numba hands Python its own numbers, which are weak."""
    if isinstance(value, ir.Value):
        weak = types.WEAK.get(value.type.kind, types.INT)
        return value if value.type is types.U64 else frame.builder.cast(value, weak)
    if isinstance(value, Complex | Maybe) or (isinstance(value, Struct) and value.kind is tuple):
        items: Any = tuple(_for_python(frame, item) for item in value.items)
        return replace(value, items=items)
    return value


def _link(
    frame: Frame, dispatcher: Any, args: Sequence[AnyValue], kwargs: Mapping[str, AnyValue]
) -> AnyValue:
    numba, name = sys.modules["numba"], dispatcher.__name__
    try:
        bound = inspect.signature(dispatcher.py_func).bind(*args, **kwargs).arguments
    except TypeError as error:
        raise Refusal(f"bad call of {name}(): {error}") from None
    every = [
        bound.get(key) or from_python(parameter.default)
        for key, parameter in inspect.signature(dispatcher.py_func).parameters.items()
    ]
    if len(values := [value for value in every if isinstance(value, ir.Value)]) < len(every):
        raise _NotScalar
    given = tuple(numba.from_dtype(value.type.dtype) for value in values)
    try:
        signature = dispatcher.typingctx.resolve_function_type(numba.typeof(dispatcher), given, {})
        compiled = _compiled(numba, dispatcher, signature.args)
    except (numba.NumbaError, AttributeError) as error:
        detail = "none of its signatures fits" if isinstance(error, AttributeError) else str(error)
        raise Refusal(f"Numba cannot compile {name}() for {given}", detail) from None

    returned = signature.return_type
    is_tuple = isinstance(returned, numba.types.BaseTuple)
    parts = list(returned) if is_tuple else [] if returned == numba.none else [returned]
    result_types = [_our_type(part) for part in parts]
    pairs = zip(values, signature.args, strict=True)
    operands = [cast(frame, value, _our_type(wanted)) for value, wanted in pairs]
    symbol, text = compiled.fndesc.llvm_func_name, compiled.library.get_llvm_str()
    # Recursion there would run on the thread's own stack, with no limit.
    if "@NRT_MemInfo_alloc" in text or ".numba.unresolved$" in text or _calls_itself(text):
        raise _NotScalar
    external = ir.External(symbol, text, frame.site("external", name))
    status, *results = frame.builder.emit(
        "external", operands, [types.I32, *result_types], external
    )

    # Numba's statuses are 0, and -2 for None. On any other, the host calls it again for its error.
    op, known = frame.builder.op, frame.unit.numba_functions
    failed = op("and", *(op("ne", status, ir.Const(types.I32, code)) for code in (0, -2)))
    known.append(dispatcher)
    frame.fail_if(failed, "numba", str(len(known) - 1), *operands)

    return as_tuple(*results) if is_tuple else results[0] if results else NONE


def _calls_itself(module: str) -> bool:
    """Whether any function in this LLVM IR does."""
    definitions = re.findall(r"^define [^@]*(@[^(]+\()(.*?)^}", module, re.MULTILINE | re.DOTALL)
    return any(name in body for name, body in definitions)


def _compiled(numba: Any, dispatcher: Any, argument_types: tuple[Any, ...]) -> Any:
    if dispatcher.stats.cache_hits:  # what Numba loads from its cache has no IR
        options = {k: v for k, v in dispatcher.targetoptions.items() if k != "nopython"}
        dispatcher = numba.njit([argument_types], locals=dispatcher.locals, **options)(
            dispatcher.py_func
        )
    return dispatcher.overloads[argument_types]


def _our_type(numba_type: Any) -> ir.Type:
    text = str(getattr(numba_type, "literal_type", numba_type))
    if text not in np.sctypeDict or (type := types.of_dtype(np.dtype(text))) is None:
        raise _NotScalar
    return type
