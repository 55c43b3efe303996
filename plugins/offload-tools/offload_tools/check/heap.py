"""Fills new memory with poison: NumPy's, through its hook for allocators, and a device's."""

import ctypes
import os
import sys
import threading
from types import FrameType
from typing import Any

import numpy as np
from numpy._core._multiarray_umath import _ARRAY_API

import offload
import offload_compiler
from offload.backend.loader import Library, keep_for_good
from offload.runtime import elements
from offload.runtime.allocator import Allocation, Allocator
from offload.runtime.host_arrays import HostArray
from offload_tools.check.findings import Line
from offload_tools.check.layout import BLOCK, BLOCKS, HEAP, POISON

_SET_HANDLER, _GET_HANDLER = 304, 305
"""Their places in NumPy's C API, which its ABI fixes."""
_POISON_BYTES = POISON.to_bytes(4, "little")
_CAPSULE = b"mem_handler"
_PACKAGES = ("offload", "numpy", "runpy")
_FOLDERS = tuple(each.__path__[0] + os.sep for each in (np, offload, offload_compiler))


class _Handler(ctypes.Structure):
    """NumPy's PyDataMem_Handler."""

    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        *((name, ctypes.c_void_p) for name in ("context", "malloc", "calloc", "realloc", "free")),
    )


def _holding_gil(function: Any, result: Any, *arguments: Any) -> Any:
    target = (function, ctypes.pythonapi) if isinstance(function, str) else function
    return ctypes.PYFUNCTYPE(result, *arguments)(target)


_Address = ctypes.c_void_p
_open_capsule = _holding_gil("PyCapsule_GetPointer", _Address, ctypes.py_object, ctypes.c_char_p)
_new_capsule = _holding_gil("PyCapsule_New", ctypes.py_object, _Address, ctypes.c_char_p, _Address)


class Heap:
    def __init__(self, library: Library) -> None:
        self._blocks, self._state = np.zeros(BLOCKS, BLOCK), np.zeros((), HEAP)
        self._state["blocks"] = self._blocks.ctypes.data
        self._library = library
        self._poison = library.function("offload_poison", 2)
        self._note = _holding_gil(library.address("offload_note_block"), None, *[_Address] * 5)

    def start_poisoning(self) -> None:
        """For the rest of the process's life."""
        self._serve_numpy()
        allocate = Allocator.allocate

        def poisoned(allocator: Allocator, size: int, kind: str) -> Allocation:
            self._poison_block(allocation := allocate(allocator, size, kind), size)
            return allocation

        Allocator.allocate = poisoned  # type: ignore[method-assign,assignment]
        elements.needs_kernel = _may_hold_poison

    def made_at(self, address: int) -> Line | None:
        blocks = self._blocks.copy()  # each temporary below changes it
        around = blocks[(blocks["start"] <= address) & (address < blocks["start"] + blocks["size"])]
        if not len(around):
            return None
        latest = around[around["serial"].argmax()]
        filename = ctypes.cast(int(latest["code"]), ctypes.py_object).value.co_filename
        return (filename, int(latest["line"])) if is_users(filename) else None

    def _serve_numpy(self) -> None:
        api = ctypes.cast(_open_capsule(_ARRAY_API, None), ctypes.POINTER(_Address))
        theirs = _holding_gil(api[_GET_HANDLER], ctypes.py_object)()
        ours = _Handler.from_buffer_copy(_Handler.from_address(_open_capsule(theirs, _CAPSULE)))
        self._state["malloc"] = ours.malloc
        ours.name, ours.context = b"offload check", self._state.ctypes.data
        ours.malloc = self._library.address("offload_malloc")
        capsule = _new_capsule(ctypes.addressof(ours), _CAPSULE, None)
        keep_for_good((self, ours, capsule, _CAPSULE))
        install = _holding_gil(api[_SET_HANDLER], ctypes.py_object, ctypes.py_object)

        def in_new_thread(*_: object) -> None:
            """Each has a handler of its own."""
            sys.setprofile(None)
            install(capsule)

        install(capsule)
        threading.setprofile(in_new_thread)

    def _poison_block(self, allocation: Allocation, size: int) -> None:
        allocation.claim(None)  # or queued work may still be using it
        if (start := allocation.memory.host_address) is not None:
            room = allocation.bin[0] & -8
            self._poison(start, min(size + 8, room))
            frame = users_frame(sys._getframe())
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(code := frame.f_code))
            self._note(self._state.ctypes.data, start, size, id(code), frame.f_lineno)


def _may_hold_poison(view: HostArray) -> bool:
    """Then an Array's operation must be a kernel, whose loads are checked."""
    return _POISON_BYTES in view.tobytes()


def is_users(filename: str) -> bool:
    return not filename.startswith(_FOLDERS)


def users_frame(frame: FrameType) -> FrameType:
    """The innermost that is neither ours nor NumPy's, or else the outermost."""
    while frame.f_back is not None and _package_of(frame) in _PACKAGES:
        frame = frame.f_back
    return frame


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0].partition("_")[0]
