"""Writes a fat image's members and signatures. The core has what reads them."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from offload.images import fat
from offload.images.offload_binary import write_binary
from offload.launch.signature import Annotation, Fields
from offload.programs.signatures import Declared

_PIECE = 60_000
_IMAGE_KINDS = {"bitcode": 2, "cubin": 3, "ptx": 5, "spirv": 6}
_OBJECT = 1


def write_member(kind: str, code: bytes, strings: Mapping[str, str]) -> bytes:
    stored = {key: value for key, value in strings.items() if key != fat.CHECKSUM}
    stored.setdefault(fat.FORMAT, str(fat.VERSION))  # a member that is linked keeps its own
    if len(text := stored.get(fat.SIGNATURES, "")) > _PIECE:
        for number, start in enumerate(range(0, len(text), _PIECE)):
            stored[f"{fat.SIGNATURES}.{number}" if number else fat.SIGNATURES] = text[
                start : start + _PIECE
            ]
    stored[fat.CHECKSUM] = fat.checksum(stored, code)
    return write_binary(code, dict(sorted(stored.items())), _IMAGE_KINDS.get(kind, _OBJECT))


def to_json(declared: Declared) -> dict[str, Any]:
    stored = {"name": declared.name, "kind": declared.kind.name, **_to_json(declared.annotation)}
    if declared.default is not inspect.Parameter.empty:
        stored["default"] = np.asarray(declared.default).item()
    return stored


def _to_json(annotation: Annotation | Fields) -> dict[str, Any]:
    if isinstance(annotation, Fields):
        return {"fields": annotation.names, "items": list(map(_to_json, annotation.items))}
    return {"rank": annotation.rank, "weak": annotation.weak, "dtype": _describe(annotation.dtype)}


def _describe(dtype: Any) -> Any:
    try:
        return dtype.descr if dtype.names else dtype.str
    except ValueError:  # its fields overlap, or are out of order
        fields = [(name, *dtype.fields[name][:2]) for name in dtype.names]
        listed = [(name, _describe(kind.base), kind.shape, at) for name, kind, at in fields]
        return {"fields": listed, "size": dtype.itemsize}
