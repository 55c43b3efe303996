"""Numbers that are Python's on some paths and NumPy's on others. `mixed` has their form."""

import functools
import operator
from collections.abc import Callable, Sequence

from offload_compiler import ir
from offload_compiler.frontend import dispatch, members, mixed
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.distribute import Operation, distribute
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds import number
from offload_compiler.frontend.kinds.protocol import Kind
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.values import AnyValue, Mixed, Struct, View


def _are_mixed(*operands: AnyValue) -> bool:
    return any(isinstance(each, Mixed) for each in operands) and not any(
        isinstance(each, Struct) for each in operands
    )


def _distributed(
    frame: Frame, translate: Callable[..., AnyValue], name: str, *operands: AnyValue
) -> AnyValue:
    apply = functools.partial(translate, frame, name)
    if mixed.are_numeric(operands):
        return distribute(
            frame, Operation(name, apply, getattr(operator, f"__{name}__")), *operands
        )
    dtypes = [nd.dtype(each) for each in operands if isinstance(each, View)]
    return apply(*(mixed.beside(frame, v, dtypes) if isinstance(v, Mixed) else v for v in operands))


class MixedNumbers(Kind[Mixed], of=[Mixed]):
    priority = 8

    def python_class(self, value: Mixed) -> type:
        return mixed.class_of(value.narrow)

    def hash(self, frame: Frame, value: Mixed) -> ir.Value:
        return members.hash_of(frame, mixed.exact(frame, value))

    def truth(self, frame: Frame, value: Mixed) -> ir.Value:
        return mixed.truth(frame, value, truth)

    def get_attribute(self, frame: Frame, value: Mixed, name: str) -> AnyValue:
        if name in ("real", "imag"):
            return mixed.part(frame, value, name == "imag")
        return members.get_attribute(frame, value.narrow, name)

    def unary(self, frame: Frame, name: str, value: Mixed) -> AnyValue:
        return _distributed(frame, dispatch.unary, name, value)

    def binary(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        is_ours = _are_mixed(left, right)
        return _distributed(frame, dispatch.binary, name, left, right) if is_ours else None

    def compare(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        is_ours = _are_mixed(left, right)
        return _distributed(frame, dispatch.compare, name, left, right) if is_ours else None

    def lifted(self, frame: Frame, values: Sequence[AnyValue]) -> Sequence[AnyValue] | None:
        return number.in_one_form(frame, values)
