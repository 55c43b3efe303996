"""A subclass of each of mpi4py's communicators, whose calls put buffers in place of arrays."""

import ctypes
import functools
import inspect
import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from offload.backend import dlpack
from offload.errors import LaunchError
from offload.mpi.buffers import Staged, Use, as_buffer
from offload.runtime.array import Array
from offload.runtime.host_arrays import HostArray

Comm = TypeVar("Comm")

_MODULE = "mpi4py.MPI"
_BUFFERS = ("buf", "sendbuf", "recvbuf")
_FILLING = ("allreduce", "allgather", "alltoall", "scan", "scatter", "reduce_scatter_block")
"""These set all of every rank's `recvbuf`."""
_DIVIDING = ("gather", "scatter", "alltoall")
"""Those with one of these in their name divide a buffer among the ranks."""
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
        if not (name[0].isupper() and callable(method)) or name.endswith("_buffer"):
            continue
        signature = inspect.signature(method)
        if not signature.parameters.keys().isdisjoint(_BUFFERS):
            call = _Call(name, method, list(signature.parameters)[1:], reaches)
            methods[name] = functools.wraps(method)(call.as_method())
        elif str(signature.return_annotation).endswith(("Comm", "comm")):
            methods[name] = functools.wraps(method)(_deriving(method, reaches))
    return type(base.__name__, (base,), methods)


@functools.cache
def _holding_request() -> type:
    """One that takes attributes."""
    return type("Request", (_mpi().Request,), {"__module__": __name__})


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
        self._is_collective = "dest" not in parameters and "source" not in parameters
        # Not every MPI that sends from a GPU's memory can do each collective there.
        self._reaches = frozenset() if self._is_collective else reaches

    def as_method(self) -> Callable[..., Any]:
        def method(comm: Any, /, *args: Any, **kwargs: Any) -> Any:
            given = dict(zip(self._parameters, args, strict=False)) | kwargs
            if len(given) < len(args) + len(kwargs):  # mpi4py says what is wrong
                return self._method(comm, *args, **kwargs)
            return self._run(comm, given)

        return method

    def _run(self, comm: Any, given: dict[str, Any]) -> Any:
        copies = self._put_buffers(comm, given)
        if self._is_collective and not self._waits:
            return self._start_collective(comm, given, [staged for staged, _ in copies])
        arriving = [(staged, buffer) for staged, buffer in copies if staged.use is not Use.READ]
        if arriving and "status" in self._parameters and given.get("status") is None:
            given["status"] = _mpi().Status()
        result = self._method(comm, **given)
        for staged, buffer in arriving:
            if not self._waits:
                # A request lets go of its buffer as it completes, whichever call completes it.
                weakref.finalize(buffer, staged.deliver_or_spoil).atexit = False
                continue
            if staged.use is Use.WRITE and "status" in given:
                staged.keep_from(given["status"].Get_count())
            staged.deliver()
        return result

    def _put_buffers(self, comm: Any, given: dict[str, Any]) -> list[tuple[Staged, HostArray]]:
        """In place of the arrays. Returns those that are copies, each with what MPI is given."""
        copies = []
        for name in given.keys() & _BUFFERS:
            spec = given[name]
            array, *rest = spec if isinstance(spec, list | tuple) and spec else [spec]
            if isinstance(array, Array) and self._name.endswith("_init"):
                raise LaunchError(
                    f"{self._name} cannot take an Array, since starting its request would not wait "
                    "for the array's queue; use a call that starts at once, such as Isend"
                )
            is_plain = all(isinstance(r, _mpi().Datatype) and r.is_predefined for r in rest)
            if isinstance(array, np.ndarray) and array.flags.fnc:
                self._check_order(is_plain=is_plain)
            if isinstance(array, Array | np.ndarray) and not self._name.endswith("_init"):
                use = self._use_of(name, comm, given, is_plain=is_plain)
                if use is Use.UPDATE and not (is_plain or self._waits):
                    use = Use.PATCH
                if isinstance(buffer := self._buffer_for(array, name, use, given), Staged):
                    self._check_within(buffer.memory, rest)
                    copies.append((buffer, buffer.memory.view()))
                    buffer = copies[-1][1]
                given[name] = [buffer, *rest] if rest else buffer
        return copies

    def _check_order(self, *, is_plain: bool) -> None:
        """Of a NumPy array in Fortran's order, which mpi4py by itself takes as it lies."""
        if not is_plain or any(word in self._operation for word in (*_DIVIDING, "_init")):
            raise LaunchError(
                f"{self._name} cannot tell in which order you mean the elements of an array that "
                "has Fortran's; pass its .T for that of its memory, or a copy in C's order"
            )

    def _check_within(self, copy: HostArray, rest: list[Any]) -> None:
        """A datatype may lead from a view to its neighbours in memory, which a copy lacks."""
        *numbers, datatype = rest or [None]
        if len(numbers) == 1 and isinstance(numbers[0], list | tuple):
            numbers = list(numbers[0])
        is_by_rank = self._operation.endswith(("gatherv", "scatterv", "alltoallv", "alltoallw"))
        if is_by_rank or not (numbers and numbers[0] and isinstance(datatype, _mpi().Datatype)):
            return
        count, skipped = numbers[0], (numbers[1:] and numbers[1]) or 0
        first = skipped * datatype.extent + datatype.true_lb
        end = first + (count - 1) * datatype.extent + datatype.true_extent
        if first < 0 or end > copy.nbytes:
            raise LaunchError(
                f"{self._name} would reach bytes {first:,} to {end:,} of an array that has "
                f"{copy.nbytes:,}, and goes through a copy; pass a view of just the elements that "
                "you mean, with no count or datatype"
            )

    def _start_collective(self, comm: Any, given: dict[str, Any], copies: list[Staged]) -> Any:
        """Its request may hold no buffer. For copies a thread waits, and completes one of ours."""
        if not copies:
            request = _holding_request()(self._method(comm, **given))
            request.buffers = given
            return request
        if _mpi().Query_thread() < _mpi().THREAD_MULTIPLE:
            raise LaunchError(
                f"{self._name} of an array that must be copied needs MPI.THREAD_MULTIPLE; leave "
                "mpi4py.rc.thread_level as it is, or use the call that waits"
            )
        theirs, ours = self._method(comm, **given), _mpi().Grequest.Start()

        def finish() -> None:
            try:
                theirs.Wait()
                for staged in copies:
                    staged.deliver_or_spoil()
            finally:
                given.clear()
                completed.Complete()

        completed = _mpi().Grequest(ours)  # the caller may free its own
        threading.Thread(target=finish, name="offload-mpi", daemon=True).start()
        return ours

    def _buffer_for(self, array: Any, name: str, use: Use, given: dict[str, Any]) -> Any:
        partners = [given.get(role) for role in self._partners_of(name)]
        if partners and all(partner == _mpi().PROC_NULL for partner in partners):
            return np.empty(array.shape, array.dtype)  # MPI will not touch it
        return as_buffer(array, use, self._reaches, waits=self._waits)

    def _partners_of(self, name: str) -> list[str]:
        roles = {"sendbuf": ("dest",), "recvbuf": ("source",), "buf": ("dest", "source")}[name]
        return [role for role in roles if role in self._parameters]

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
