"""A subclass of each of mpi4py's communicators, whose calls put buffers in place of arrays."""

import ctypes
import functools
import inspect
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from offload.backend import dlpack
from offload.errors import LaunchError
from offload.mpi.buffers import Staged, Use, as_buffer
from offload.runtime.array import Array

Comm = TypeVar("Comm")

_MODULE = "mpi4py.MPI"
_BUFFERS = ("buf", "sendbuf", "recvbuf")
_FILLING = ("allreduce", "allgather", "alltoall", "scan", "scatter", "reduce_scatter_block")
"""These set all of every rank's `recvbuf`."""
_QUERIES = {
    "MPIX_Query_cuda_support": dlpack.CUDA,
    "MPIX_Query_hip_support": dlpack.ROCM,
    "MPIX_Query_rocm_support": dlpack.ROCM,
}
_ANY_GPU = frozenset(_QUERIES.values())


def wrap(comm: Comm, *, gpu_aware: bool | None = None) -> Comm:
    """The same communicator, whose buffer calls take any Array or view too.

    `gpu_aware` says whether MPI can send from a GPU's memory. By default MPI is asked.
    """
    if _MODULE not in sys.modules or not isinstance(comm, _mpi().Comm):
        raise LaunchError(
            f"wrap() takes a communicator of mpi4py, such as MPI.COMM_WORLD; not {comm!r}"
        )
    reaches = _gpus_reached() if gpu_aware is None else _ANY_GPU if gpu_aware else frozenset()
    return _wrapped(comm, reaches)  # type: ignore[no-any-return]


def _mpi() -> Any:
    """Whoever has a communicator has imported it, and so chosen how MPI starts."""
    return sys.modules[_MODULE]


@functools.cache
def _gpus_reached() -> frozenset[int]:
    if os.environ.get("MPICH_GPU_SUPPORT_ENABLED") == "1":  # Cray's
        return _ANY_GPU
    library = ctypes.CDLL(_mpi().__file__)
    asked = ((getattr(library, name, None), kind) for name, kind in _QUERIES.items())
    return frozenset(kind for query, kind in asked if query is not None and query() == 1)


def _wrapped(comm: Any, reaches: frozenset[int]) -> Any:
    base = next(kind for kind in type(comm).__mro__ if kind.__module__ == _MODULE)
    return _subclass(base, reaches)(comm)


@functools.cache
def _subclass(base: type, reaches: frozenset[int]) -> type:
    methods: dict[str, Any] = {"__module__": __name__, "__doc__": base.__doc__}
    for name in dir(base):
        method = inspect.getattr_static(base, name)
        if not (name[0].isupper() and callable(method)):
            continue
        signature = inspect.signature(method)
        if not signature.parameters.keys().isdisjoint(_BUFFERS):
            call = _Call(name, method, list(signature.parameters)[1:], reaches)
            methods[name] = functools.wraps(method)(call.as_method())
        elif str(signature.return_annotation).endswith(("Comm", "comm")):
            methods[name] = functools.wraps(method)(_deriving(method, reaches))
    return type(base.__name__, (base,), methods)


def _deriving(method: Callable[..., Any], reaches: frozenset[int]) -> Callable[..., Any]:
    return lambda *args, **kwargs: _wrapped(method(*args, **kwargs), reaches)


class _Call:
    """One of the methods that take buffers. MPI's names say what it does with them."""

    def __init__(
        self, name: str, method: Callable[..., Any], parameters: list[str], reaches: frozenset[int]
    ) -> None:
        self._name, self._method, self._parameters = name, method, parameters
        self._waits = not name.startswith("I")
        self._operation = name.removeprefix("I").lower()
        # Not every MPI that sends from a GPU's memory can do each collective there.
        self._reaches = reaches if "dest" in parameters or "source" in parameters else frozenset()

    def as_method(self) -> Callable[..., Any]:
        def method(comm: Any, /, *args: Any, **kwargs: Any) -> Any:
            given = dict(zip(self._parameters, args, strict=False)) | kwargs
            if len(given) < len(args) + len(kwargs):  # mpi4py says what is wrong
                return self._method(comm, *args, **kwargs)
            return self._run(comm, given)

        return method

    def _run(self, comm: Any, given: dict[str, Any]) -> Any:
        arriving: list[tuple[Staged, Any, Use]] = []
        for name in given.keys() & _BUFFERS:
            spec = given[name]
            array, *rest = spec if isinstance(spec, list | tuple) and spec else [spec]
            if not isinstance(array, Array | np.ndarray):
                continue
            if self._name.endswith("_init"):
                self._check_persistent(array)
                continue
            use = self._use_of(name, comm, given, is_plain=not rest)
            buffer = self._buffer_for(array, name, use, given)
            if isinstance(staged := buffer, Staged):
                buffer = staged.memory.view()
                if use is not Use.READ and self._receives(given):
                    arriving.append((staged, buffer, use))
            given[name] = [buffer, *rest] if rest else buffer
        if arriving and "status" in self._parameters and given.get("status") is None:
            given["status"] = _mpi().Status()
        result = self._method(comm, **given)
        for staged, buffer, use in arriving:
            if not self._waits:
                # A request lets go of its buffer as it completes, whichever call completes it.
                weakref.finalize(buffer, staged.deliver_or_spoil).atexit = False
                continue
            if use is Use.WRITE and "status" in given:
                staged.keep_from(given["status"].Get_count())
            staged.deliver()
        return result

    def _buffer_for(self, array: Any, name: str, use: Use, given: dict[str, Any]) -> Any:
        partners = [given.get(role) for role in self._partners_of(name)]
        if partners and all(partner == _mpi().PROC_NULL for partner in partners):
            return np.empty(array.shape, array.dtype)  # MPI will not touch it
        return as_buffer(array, use, self._reaches, waits=self._waits)

    def _partners_of(self, name: str) -> list[str]:
        roles = {"sendbuf": ("dest",), "recvbuf": ("source",), "buf": ("dest", "source")}[name]
        return [role for role in roles if role in self._parameters]

    def _receives(self, given: dict[str, Any]) -> bool:
        return bool(given.get("source") != _mpi().PROC_NULL)

    def _use_of(self, name: str, comm: Any, given: dict[str, Any], *, is_plain: bool) -> Use:
        """`is_plain`: no count or datatype picks a part of the array."""
        others = [given.get(other) for other in _BUFFERS]
        is_in_place = any(other is _mpi().IN_PLACE for other in others)
        if name == "sendbuf" or self._partners_of(name) == ["dest"]:
            return Use.READ
        if self._operation == "bcast":
            root, is_inter = given.get("root", 0), comm.Is_inter()
            is_root = root in (_mpi().ROOT, _mpi().PROC_NULL) if is_inter else root == comm.rank
            return Use.READ if is_root else Use.WRITE if is_plain else Use.UPDATE
        if not is_plain or is_in_place or comm.Is_inter():
            return Use.UPDATE
        # A status tells how much of a message came.
        is_measured = self._waits and self._partners_of(name) == ["source"]
        return Use.WRITE if is_measured or self._operation in _FILLING else Use.UPDATE

    def _check_persistent(self, array: Any) -> None:
        if isinstance(array, Array):
            raise LaunchError(
                f"{self._name} cannot take an Array, since starting its request would not wait for "
                "the array's queue; use the call that returns a request at once, such as Isend"
            )
