"""Shared objects that another compiler made. A kernel is a C function, called once a launch."""

import ctypes
import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from offload.backend import Member, Memory, Pointer
from offload.backend.formats import elf
from offload.backend.loader.dynamic import open_library, unload_with
from offload.backend.target import LoadedFunction
from offload.errors import BackendError, ImageError, LaunchError, printable
from offload.forks import cached_property

_RELOCATED_CONSTANTS = ".data.rel.ro"
_THREADED = re.compile("omp|kmp|thr|tbb|blas|mkl|mpi", re.IGNORECASE)


class SharedObject:
    def __init__(self, member: Member) -> None:
        self._member = member
        if isinstance(member, LoadedFunction):
            return
        try:
            self._library = open_library(bytes(member.data))
        except BackendError as error:
            self._library = _open_in_place(member, error)
        if not _may_start_threads(member):  # they would go on running in unloaded code
            unload_with(self, self._library)

    def function(self, name: str) -> "CFunction":
        if isinstance(self._member, LoadedFunction):
            return CFunction(self._member.address, self)
        return CFunction(self._address(name), self)

    @cached_property
    def variables(self) -> dict[str, tuple[int, bool]]:
        """Each one's size, and whether it is constant."""
        found = {}
        if not isinstance(self._member, LoadedFunction):
            file = elf.ElfFile(self._member.data)
            for name, symbol in file.symbols(elf.SHT_DYNSYM):
                if symbol.type == elf.STT_OBJECT and 0 < symbol.section < len(file.sections):
                    section = file.sections[symbol.section]
                    is_constant = not section.flags & elf.SHF_WRITE
                    found[name] = (
                        symbol.size,
                        is_constant or file.name(section) == _RELOCATED_CONSTANTS,
                    )
        return found

    def variable(self, name: str) -> tuple[Memory, int]:
        size, is_constant = self.variables[name]
        return Memory(self, self._address(name), is_constant), size

    def _address(self, name: str) -> int:
        try:
            return ctypes.cast(self._library[name], ctypes.c_void_p).value or 0
        except AttributeError:
            raise LookupError(name) from None


def _may_start_threads(member: Member) -> bool:
    imports = elf.ElfFile(member.data).symbols(elf.SHT_DYNSYM)
    return any(s.section == elf.SHN_UNDEF and _THREADED.search(name) for name, s in imports)


def _open_in_place(member: Member, failure: BackendError) -> ctypes.CDLL:
    """A library that finds others beside itself loads only from its own folder."""
    path, data = member.origin.path, member.data
    if path is None or len(data) != len(memoryview(data.obj)):
        raise ImageError(printable(str(failure.__cause__)))
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        raise ImageError(printable(str(error))) from None


class CFunction:
    def __init__(self, address: int, owner: SharedObject) -> None:
        self._address = address
        self._owner = owner

    def __call__(self, arguments: Sequence[Any]) -> None:
        values = [_c_value(argument) for argument in arguments]
        ctypes.CFUNCTYPE(None, *map(type, values))(self._address)(*values)


def _c_value(argument: Any) -> Any:
    if argument is None:
        return ctypes.c_void_p()
    if isinstance(argument, Pointer):
        return ctypes.c_void_p((argument.memory.host_address or 0) + argument.offset)
    return _c_type(argument.dtype).from_buffer_copy(argument.tobytes())


@functools.cache
def _c_type(dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "c":
        dtype = np.dtype([("real", f"f{dtype.itemsize // 2}"), ("imag", f"f{dtype.itemsize // 2}")])
    try:
        return np.ctypeslib.as_ctypes_type(dtype)
    except NotImplementedError:
        raise LaunchError(f"a C function cannot take {dtype} by value; pass an array") from None
