"""A kernel's parameters, as a fat image stores them."""

import inspect
from typing import Any, NamedTuple

import numpy as np

from offload.backend.target import Parameter
from offload.launch.signature import Annotation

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


def _with_tuples(descr: Any) -> Any:
    """JSON has made lists of the fields of a record's description."""
    if isinstance(descr, str):
        return descr
    return [(name, _with_tuples(kind), *map(tuple, shape)) for name, kind, *shape in descr]
