"""Scalar and pointer types. There is one object for each, so `is` compares them."""

from typing import Any

import numpy as np


class Type:
    def __init__(self, name: str, dtype: Any, *, weak: bool = False, kind: str = "") -> None:
        self.name = name
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.kind = kind or self.dtype.kind
        self.size = self.dtype.itemsize
        self.bits = 1 if self.kind == "b" else 8 * self.size
        self.weak = weak
        """Python's own numbers adopt the type that they meet. Only the front end cares."""
        self.is_bool = self.kind == "b"
        self.is_integer = self.kind in "iu"
        self.is_signed = self.kind == "i"
        self.is_float = self.kind == "f"
        self.is_pointer = self.kind == "p"
        self.min = -(1 << self.bits - 1) if self.is_signed else 0
        self.max = self.min + (1 << self.bits) - 1

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)


def _named(name: str) -> Type:
    return BY_NAME[name]


_BY_DTYPE = {
    np.dtype(code): Type(np.dtype(code).name, code)
    for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
}
BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64 = _BY_DTYPE.values()

WEAK_BOOL = Type("Python bool", "?", weak=True)
INT = Type("int", "i8", weak=True)
FLOAT = Type("float", "f8", weak=True)
WEAK = {"b": WEAK_BOOL, "i": INT, "f": FLOAT}

GLOBAL = Type("global pointer", "u8", kind="p")
SHARED = Type("shared pointer", "u8", kind="p")
PRIVATE = Type("private pointer", "u8", kind="p")
CONSTANT = Type("constant pointer", "u8", kind="p")


def of_dtype(dtype: np.dtype[Any]) -> Type | None:
    return _BY_DTYPE.get(dtype)


def unsigned(bits: int) -> Type:
    return _BY_DTYPE[np.dtype(f"u{bits // 8}")]


def plain(type: Type) -> Type:
    """The NumPy type that holds a weak one."""
    return _BY_DTYPE[type.dtype] if type.weak else type


BY_NAME = {
    type.name: type
    for type in (*_BY_DTYPE.values(), *WEAK.values(), GLOBAL, SHARED, PRIVATE, CONSTANT)
}
