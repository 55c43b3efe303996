"""A kernel's parameters, as a fat image stores them."""

import inspect
from typing import Any, NamedTuple

import numpy as np

from offload.backend.target import Parameter
from offload.launch.signature import Aggregate, Annotation, Fields, Signature

_Kind = inspect.Parameter


class Declared(NamedTuple):
    name: str
    annotation: Annotation | Fields
    kind: Any
    default: Any

    @property
    def compiled_for(self) -> Signature:
        return carrier_of(self.annotation)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Declared":
        kind = getattr(_Kind, stored["kind"])
        return cls(stored["name"], _from_json(stored), kind, stored.get("default", _Kind.empty))


def carrier_of(annotation: Annotation | Fields) -> Signature:
    """A scalar comes as Python's own number, and the kernel converts it."""
    if isinstance(annotation, Fields):
        return Aggregate(annotation.kind, tuple(map(carrier_of, annotation.items)))
    dtype, rank, weak = annotation
    assert dtype is not None
    if rank is not None:
        return Parameter(dtype, rank, unit_stride=True)
    if dtype.kind == "c":
        part = Parameter(np.finfo(dtype).dtype, weak=weak)
        return Aggregate(complex if weak else dtype.type, (part, part))
    if dtype == np.uint64:
        return Parameter(dtype)
    carrier = np.dtype({"b": bool, "f": float}.get(dtype.kind, int))
    return Parameter(carrier, weak=True, becomes=(dtype, weak))


def _from_json(stored: dict[str, Any]) -> Annotation | Fields:
    if "items" in stored:
        names = stored["fields"] and tuple(stored["fields"])
        return Fields(tuple, names, tuple(map(_from_json, stored["items"])))
    return Annotation(_dtype_of(stored["dtype"]), stored["rank"], stored["weak"])


def _dtype_of(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return np.lib.format.descr_to_dtype(_with_tuples(stored))
    names, kinds, shapes, offsets = zip(*stored["fields"], strict=True)
    formats = [(_dtype_of(kind), tuple(shape)) for kind, shape in zip(kinds, shapes, strict=True)]
    fields: Any = {"names": names, "formats": formats, "offsets": offsets}
    return np.dtype(fields | {"itemsize": stored["size"]})


def _with_tuples(descr: Any) -> Any:
    """JSON has made lists of the fields of a record's description."""
    if isinstance(descr, str):
        return descr
    return [(name, _with_tuples(kind), *map(tuple, shape)) for name, kind, *shape in descr]
