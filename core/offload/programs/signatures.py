"""A kernel's parameters, as a fat image stores them."""

import inspect
from typing import Any, NamedTuple

import numpy as np

from offload.backend.target import Parameter
from offload.errors import CompileError
from offload.language.annotations import Annotation
from offload.language.arguments import MOST_AXES
from offload.language.kernel import Kernel

_Kind = inspect.Parameter


class Declared(NamedTuple):
    name: str
    annotation: Annotation
    kind: Any
    default: Any

    @property
    def compiled_for(self) -> Parameter:
        """A scalar comes as Python's own number, and the kernel converts it."""
        dtype, rank, weak = self.annotation
        assert dtype is not None
        if rank is not None:
            return Parameter(dtype, rank, unit_stride=True)
        if dtype == np.uint64:
            return Parameter(dtype)
        carrier = np.dtype({"b": bool, "f": float}.get(dtype.kind, int))
        return Parameter(carrier, weak=True, becomes=(dtype, weak))

    def to_json(self) -> dict[str, Any]:
        dtype, rank, weak = self.annotation
        assert dtype is not None
        stored = {"name": self.name, "kind": self.kind.name, "rank": rank, "weak": weak}
        default = (
            {} if self.default is _Kind.empty else {"default": np.asarray(self.default).item()}
        )
        return {**stored, "dtype": np.lib.format.dtype_to_descr(dtype), **default}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Declared":
        dtype = np.lib.format.descr_to_dtype(_with_tuples(stored["dtype"]))
        annotation = Annotation(dtype, stored["rank"], stored["weak"])
        kind = getattr(_Kind, stored["kind"])
        return cls(stored["name"], annotation, kind, stored.get("default", _Kind.empty))


def declared_by(kernel: Kernel) -> list[Declared]:
    function, found = kernel._definition.function, []
    for name, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
        annotation, default = kernel._annotations.get(name), parameter.default
        is_plain = parameter.kind not in (_Kind.VAR_POSITIONAL, _Kind.VAR_KEYWORD)
        if not (is_plain and annotation and annotation.dtype is not None):
            problem = f"needs an annotation such as ol.f32 or ol.Array1D[ol.f32] (to {MOST_AXES}D)"
        elif not (
            default is _Kind.empty or isinstance(default, int | float | np.number | np.bool_)
        ):
            problem = "may have only a number as its default"
        else:
            found.append(Declared(name, annotation, parameter.kind, default))
            continue
        code = function.__code__
        raise CompileError(
            f"{code.co_filename}:{code.co_firstlineno}: to be built ahead of time, the parameter "
            f"{name!r} of {function.__name__} {problem}"
        )
    return found


def _with_tuples(descr: Any) -> Any:
    """JSON has made lists of the fields of a record's description."""
    if isinstance(descr, str):
        return descr
    return [(name, _with_tuples(kind), *map(tuple, shape)) for name, kind, *shape in descr]
