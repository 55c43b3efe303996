"""Builds the plans that the native launch path checks each call against."""

import ctypes
import functools
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from offload.backend import DirectLaunch, Fault
from offload.backend.shortcuts import DESCRIPTOR, FRONT_WORDS, Checks, Expectation, Shortcut
from offload.backend.target import MISSING, SMALL
from offload_host import abi
from offload_host.kernel import failure
from offload_host.library import Library
from offload_host.pool import Pool
from offload_host.runtime import keep_for_good

_METH_FASTCALL = 0x80
_ALIGNED, _WRITEABLE = 0x100, 0x400
_NEW_FUNCTION = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@functools.cache
def _definition(launch: Library, symbol: str) -> _MethodDefinition:
    definition = _MethodDefinition(b"launch", launch.address(symbol), _METH_FASTCALL)
    keep_for_good(definition)
    return definition


def for_host(
    launch: Library, pool: Pool, checks: Checks, explain: Callable[[Fault], Exception]
) -> Shortcut | None:
    def on_failure(status: int, report: bytes) -> None:
        error = failure(status, report)
        raise explain(error) if isinstance(error, Fault) else error

    plan = _Plan()
    plan.kept_alive.append(pool)
    own = {"run": pool.library.address("offload_run"), "pool": pool.address}
    return plan.finish(launch, "offload_launch", checks, **own, on_failure=plan.refer(on_failure))


def for_gpu(launch: Library, checks: Checks, picks: Sequence[int]) -> Shortcut | None:
    plan = _Plan()
    own = {"picks": plan.table(_words(picks)), "pick_count": len(picks)}
    return plan.finish(launch, "offload_launch_on_gpu", checks, **own)


def gpu_setup(launch: DirectLaunch, front: Sequence[int], tag_per_ticket: int) -> bytes:
    """An abi.GPU_SETUP."""
    return _words([*launch[:4], tag_per_ticket, *launch.leading, *front])


def _words(values: Sequence[int]) -> bytes:
    return struct.pack(f"{len(values)}Q", *(value % (1 << 64) for value in values))


def _record(layout: np.dtype[Any], **fields: int) -> bytes:
    return _words([fields.get(name, 0) for name in layout.names or ()])


class _Plan:
    def __init__(self) -> None:
        self.kept_alive: list[object] = []
        self._word_count = max(abi.HEADER_WORDS, FRONT_WORDS)

    def refer(self, item: object) -> int:
        self.kept_alive.append(item)
        return id(item)

    def table(self, data: bytes) -> int:
        self.kept_alive.append(data)
        return ctypes.cast(data, ctypes.c_void_p).value or 0  # type: ignore[arg-type]

    def finish(self, launch: Library, symbol: str, checks: Checks, **own: int) -> Shortcut | None:
        refer = self.refer
        if "t" in sys.abiflags or any(
            g.is_item and type(g.holder) is not dict for g in checks.guards
        ):
            return None  # the native code relies on the GIL, and on plain dictionaries
        guards = [
            _words([refer(g.holder), refer(sys.intern(g.key)), refer(g.expected), g.is_item])
            for g in checks.guards
        ]
        plan = _record(
            abi.PLAN,
            **own,
            guards=self.table(b"".join(guards)),
            guard_count=len(guards),
            checks=self.table(b"".join(self._checks(checks.arguments))),
            missing=id(MISSING),
            none=id(None),
            descriptor_name=refer(sys.intern(DESCRIPTOR)),
            describe=refer(checks.describe),
            await_access=refer(checks.await_access),
        )
        if self._word_count > abi.MOST_SHORTCUT_WORDS:
            return None
        new_function = _NEW_FUNCTION(("PyCFunction_NewEx", ctypes.pythonapi))
        definition = ctypes.addressof(_definition(launch, symbol))
        shortcut: Shortcut = new_function(definition, (plan, self.kept_alive), None)
        return shortcut

    def _checks(self, expected: Expectation) -> Iterator[bytes]:
        field = self.refer(sys.intern(expected.field)) if expected.field else 0
        kind = self.refer(type(expected.example))
        yield _record(abi.CHECK, type=kind, field=field, **self._check(expected))
        for item in expected.items or ():
            yield from self._checks(item)

    def _check(self, expected: Expectation) -> dict[str, int]:
        example, parameter = expected.example, expected.parameter
        if expected.items is not None:
            if isinstance(example, tuple):
                return {"kind": abi.TUPLE, "low": len(example), "high": len(expected.items)}
            return {"kind": abi.DATACLASS, "high": len(expected.items)}
        if parameter is None:
            return {"kind": abi.IDENTICAL, "low": self.refer(example)}
        self._word_count += 1 + 2 * (parameter.rank or 0)
        if parameter.rank is not None:
            is_numpy = isinstance(example, np.ndarray)
            return {
                "kind": abi.NDARRAY if is_numpy else abi.ARRAY,
                "device": 0 if is_numpy else self.refer(example.device),
                "dtype": self.refer(example.dtype),
                "rank": parameter.rank,
                "flags": _WRITEABLE | _ALIGNED if expected.written else 0,
                "unit_stride": parameter.unit_stride,
                "low": example.dtype.itemsize,
                "high": SMALL if parameter.small else sys.maxsize,
            }
        if expected.is_default:
            with np.errstate(over="ignore"):
                value = np.asarray(example, np.float32 if expected.as_float32 else None)
            return {"kind": abi.DEFAULT, "low": int.from_bytes(value.tobytes(), "little")}
        if isinstance(example, int):
            return {"kind": abi.INTEGER, "low": expected.bounds[0], "high": expected.bounds[1]}
        mask = (1 << 8 * parameter.dtype.itemsize) - 1
        return {"kind": abi.AS_FLOAT32 if expected.as_float32 else abi.BYTES, "low": mask}
