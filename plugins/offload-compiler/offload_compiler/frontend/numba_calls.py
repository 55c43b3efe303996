"""Calls of Numba's `@njit` scalar functions: Numba compiles them, and we link its IR."""

import inspect
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend.convert import cast
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.values import NONE, AnyValue, Refusal, as_tuple, from_python, scalar
from offload_compiler.ir import types


def call_numba(
    frame: Frame, dispatcher: Any, args: Sequence[AnyValue], kwargs: Mapping[str, AnyValue]
) -> AnyValue:
    numba, name = sys.modules["numba"], dispatcher.__name__
    try:
        bound = inspect.signature(dispatcher.py_func).bind(*args, **kwargs).arguments
    except TypeError as error:
        raise Refusal(f"bad call of {name}(): {error}") from None
    values = [
        scalar(bound.get(key) or from_python(parameter.default), f"an argument of Numba's {name}()")
        for key, parameter in inspect.signature(dispatcher.py_func).parameters.items()
    ]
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
    result_types = [_our_type(part, name) for part in parts]
    pairs = zip(values, signature.args, strict=True)
    operands = [cast(frame, value, _our_type(wanted, name)) for value, wanted in pairs]
    symbol, text = compiled.fndesc.llvm_func_name, compiled.library.get_llvm_str()
    external = ir.External(symbol, text, frame.site("external", name))
    status, *results = frame.builder.emit(
        "external", operands, [types.I32, *result_types], external
    )

    # Numba's statuses are 0, and -2 for None. On any other, the host calls it again for its error.
    op, known = frame.builder.op, frame.unit.numba_functions
    failed = op("and", *(op("ne", status, ir.Const(types.I32, code)) for code in (0, -2)))
    known.append(dispatcher)
    frame.fail_if(failed, "numba", str(len(known) - 1), *operands)

    # Numba hands Python its own numbers, which are weak.
    weak = [
        frame.builder.cast(v, v.type if v.type is types.U64 else _weak(v.type)) for v in results
    ]
    return as_tuple(*weak) if is_tuple else weak[0] if weak else NONE


def _weak(type: ir.Type) -> ir.Type:
    return types.WEAK.get(type.kind, types.INT)


def _compiled(numba: Any, dispatcher: Any, argument_types: tuple[Any, ...]) -> Any:
    if dispatcher.stats.cache_hits:  # what Numba loads from its cache has no IR
        options = {k: v for k, v in dispatcher.targetoptions.items() if k != "nopython"}
        dispatcher = numba.njit([argument_types], locals=dispatcher.locals, **options)(
            dispatcher.py_func
        )
    return dispatcher.overloads[argument_types]


def _our_type(numba_type: Any, name: str) -> ir.Type:
    text = str(getattr(numba_type, "literal_type", numba_type))
    if text not in np.sctypeDict or (type := types.of_dtype(np.dtype(text))) is None:
        raise Refusal(
            f"Numba's {name}() works with {numba_type}, which a kernel cannot hold",
            "only functions of real numbers can be called; or call its .py_func",
        )
    return type
