"""Kernels that another compiler made."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from offload.backend import Argument, Grid, Stream
from offload.errors import LaunchError, printable
from offload.programs.residence import Residence
from offload.runtime import grids, timing
from offload.runtime.allocator import Loan
from offload.runtime.array import Array, layout_of
from offload.runtime.device import Device
from offload.runtime.elements import is_read_only
from offload.runtime.host_arrays import in_native_order
from offload.runtime.launch import Launch, pointer_to, start_kernel, submit_launch
from offload.runtime.places import Place, Shape, resolve_place
from offload.runtime.platform import adopt
from offload.runtime.queue import Queue
from offload.runtime.state import DeviceState, placement_of, state_of
from offload.runtime.submit import announce_write
from offload.runtime.transfer import Region
from offload.trace import traced

_TAKES_POINTERS = ("pointer", "word", "bytes")
_REFUSED_DTYPES = {"word": "fc", "integer": "fc", "float": "biuc", "pointer": "bifcV"}


class ForeignKernel:
    """From `program[name]`. Launch it with `kernel.over(shape)(arguments)`."""

    def __init__(
        self,
        name: str,
        parameters: tuple[Argument, ...] | None,
        device: DeviceState,
        handle: Any,
        variables: Loan,
        elsewhere: Callable[[DeviceState], ForeignKernel],
        residence: Residence,
        program: Any,
    ) -> None:
        self.name = name
        self.parameters = parameters
        """None where the image does not list them."""
        self._device = device
        self._handle = handle
        self._variables = variables
        self._elsewhere = elsewhere
        self._residence = residence
        self._program = program
        residence.on_end(self._let_go)

    def _let_go(self) -> None:
        self._handle = None

    def over(
        self,
        shape: Shape,
        *,
        group: Shape | None = None,
        on: Place = None,
        shared_bytes: int = 0,
        cooperative: bool = False,
    ) -> ForeignLauncher:
        """A launcher for whole groups that cover `shape`: on a Queue, an asynchronous one.

        `cooperative`: all the groups run at once, so that the kernel may synchronise them.
        """
        self._residence.check()
        device = state_of(place := resolve_place(on, self._device.public))
        kernel = self if device is self._device else self._elsewhere(device)
        grid = grids.make_grid(shape, group)._replace(shared_bytes=_size(shared_bytes, device))
        if (required := device.context.required_group(kernel._handle)) is not None:
            grid = _in_its_own_group(grid, required, self.name)
        grids.check_group(grid, device)
        if not device.context.shares_host_memory:
            sizes = grids.group_sizes(device, kernel._handle, grid.shared_bytes)
            grid = grids.with_group(grid, device, sizes)
            limits = grids.most_groups(grid, device)
            if any(map(operator.gt, grid.group_counts, limits)):
                raise LaunchError(
                    f"{device.term} launches at most {limits} groups, not {grid.group_counts}; "
                    "use larger groups, or split the launch"
                )
        if cooperative:
            _check_resident(grid, device, kernel._handle)
        return ForeignLauncher(kernel, grid, place, bool(cooperative))

    def _bind(self, args: Sequence[Any]) -> list[Any]:
        wanted: Sequence[Argument | None] = [None] * len(args)
        if self.parameters is not None:
            wanted = [parameter for parameter in self.parameters if parameter.kind != "shared"]
        if len(args) != len(wanted):
            raise LaunchError(
                f"{printable(self.name)}({', '.join(map(str, wanted))}) takes {len(wanted)} "
                f"arguments, not {len(args)}"
            )
        pairs = enumerate(zip(args, wanted, strict=True), start=1)
        return [self._checked(number, *pair) for number, pair in pairs]

    def _checked(self, number: int, value: Any, wanted: Argument | None) -> Any:
        def refuse(problem: str) -> NoReturn:
            raise LaunchError(f"argument {number} of {printable(self.name)} {problem}")

        if isinstance(value, np.generic):
            dtype = value.dtype
            if dtype.kind not in "biufcV" or dtype.hasobject or dtype.char in "gG":
                refuse(f"is {dtype}, which a kernel cannot take")
            if wanted and (
                dtype.itemsize != wanted.size or dtype.kind in _REFUSED_DTYPES.get(wanted.kind, "")
            ):
                cure = "pass an array" if wanted.kind == "pointer" else "convert it"
                refuse(f"must be {wanted}, not {dtype}; {cure}")
            return value.astype(in_native_order(dtype))  # a copy, since a record is a view
        if isinstance(value, int | float | complex):
            example = "np.float32" if isinstance(value, float) else "np.int32"
            refuse(
                f"is a Python {type(value).__name__}, whose size is unknown; pass a NumPy scalar"
                + (f" that is {wanted}" if wanted else f", such as {example}({value!r})")
            )
        if (array := adopt(value)) is None and value is not None:
            refuse(f"is a {type(value).__name__}; pass a NumPy scalar, an array or None")
        if wanted and (wanted.size != 8 or wanted.kind not in _TAKES_POINTERS):
            refuse(f"must be {wanted}, not a pointer; pass a NumPy scalar")
        if isinstance(array, np.ndarray) and (array.dtype.hasobject or not array.flags.aligned):
            refuse(f"({array.dtype}) is not of aligned numbers; convert it with astype")
        if array is not None and not _is_contiguous(array):
            refuse("is not contiguous, and the kernel gets only a pointer; pass a C-ordered copy")
        return array

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise LaunchError("a kernel needs a shape: write program[name].over(shape)(arguments)")

    def __repr__(self) -> str:
        listed = "..." if self.parameters is None else ", ".join(map(str, self.parameters))
        return f"<Kernel {printable(self.name)}({listed}) on {self._device.term}>"


def program_of(kernel: ForeignKernel) -> Any:
    return kernel._program


class ForeignLauncher(NamedTuple):
    kernel: ForeignKernel
    grid: Grid
    place: Queue | Device
    cooperative: bool = False

    def occupancy(self, *args: Any) -> grids.Occupancy:
        """The groups that suit the kernel, whatever its arguments. Nothing runs."""
        self.kernel._residence.check()
        return grids.occupancy(self.grid, self.kernel._device, self.kernel._handle)

    @traced("launch")
    def __call__(self, *args: Any) -> None:
        kernel, grid, place, cooperative = self
        kernel._device.check(kernel)
        handle = kernel._handle  # first, since another thread may be unloading it
        kernel._residence.check()
        values = kernel._bind(args)
        if 0 in grid.shape:
            return
        # Nothing says which arrays it writes.
        written = {position for position, value in enumerate(values) if _is_writable(value)}
        for position in written:
            announce_write(args[position], placement_of(place))
        runnable = _Runnable(handle, cooperative, timing.Subject(printable(kernel.name)))
        submit_launch(placement_of(place), runnable, grid, values, written, kernel._variables)

    def __repr__(self) -> str:
        return f"{printable(self.kernel.name)}.over({self.grid.shape}, group={self.grid.group})"


class _Runnable:
    blocks = False

    def __init__(self, handle: Any, cooperative: bool, subject: timing.Subject) -> None:
        self._handle, self._cooperative, self._subject = handle, cooperative, subject

    def pack(self, arguments: Sequence[Any]) -> Sequence[Any]:
        return [
            a.pointer._replace(size=a.layout.nbytes) if isinstance(a, Region) else a
            for a in arguments
        ]

    def load_for(self, launch: Launch) -> None:
        pass

    def run(self, stream: Stream, launch: Launch) -> None:
        arguments = list(launch.arguments)
        for at, a in enumerate(arguments):
            if isinstance(a, np.ndarray):  # it might write a read-only one, so it gets a copy
                arguments[at] = pointer_to(a if a.flags.writeable else a.copy())._replace(
                    size=a.nbytes
                )
        if self._cooperative and launch.on.timeline and stream is not launch.on.timeline.stream:
            raise NotImplementedError  # not every driver captures one, so the core replays it
        start = stream.launch_cooperative if self._cooperative else stream.launch
        call = functools.partial(start, self._handle, launch.grid, arguments)
        timing.run(self._subject, 0, launch.on, lambda _: start_kernel(launch, call), stream)


def _in_its_own_group(grid: Grid, required: tuple[int, int, int], name: str) -> Grid:
    rank = len(grid.shape)
    if math.prod(required[:-rank]) == 1 and grid.group in (None, required[-rank:]):
        return grid._replace(group=required[-rank:])
    shown = required[next((axis for axis in range(2) if required[axis] > 1), 2) :]
    raise LaunchError(
        f"{printable(name)} was compiled for groups of {shown}; leave out group=, and give a shape "
        f"of {len(shown)} or more axes"
    )


def _check_resident(grid: Grid, device: DeviceState, kernel: Any) -> None:
    if not device.context.has_cooperative_launch:
        raise LaunchError(
            f"{device.term} has no cooperative launches; split the kernel where it synchronises "
            "the grid, or choose another device"
        )
    units: Any = device.description.details.get("compute_units", 1)
    most = units * (grids.occupancy(grid, device, kernel).groups_per_unit or 0)
    if (count := math.prod(grid.group_counts)) > most:
        raise LaunchError(
            f"a cooperative launch of this kernel on {device.term} has at most {most} groups of "
            f"{grid.group}, not {count}; launch fewer, and let each stride over the work"
        )


def _size(shared_bytes: Any, device: DeviceState) -> int:
    limit = device.description.max_shared_bytes
    if not isinstance(shared_bytes, int | np.integer) or not 0 <= shared_bytes <= limit:
        raise LaunchError(
            f"shared_bytes is from 0 to {limit:,} on {device.term}, not {shared_bytes!r}"
        )
    return int(shared_bytes)


def _is_contiguous(array: Array | np.ndarray[Any, Any]) -> bool:
    if isinstance(array, Array):
        return layout_of(array).is_dense or not array.size
    return array.flags.c_contiguous


def _is_writable(value: Any) -> bool:
    if isinstance(value, Array):
        return not is_read_only(value)
    return isinstance(value, np.ndarray) and value.flags.writeable
