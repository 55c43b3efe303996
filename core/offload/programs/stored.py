"""A Python kernel from a fat image. It needs neither its source nor a compiler."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from offload.backend import Grid, Member
from offload.backend.target import SMALL
from offload.errors import LaunchError
from offload.images import fat
from offload.launch.arguments import Arguments
from offload.launch.launcher import Launcher
from offload.launch.repeats import Repeats
from offload.launch.signature import Signature, leaves
from offload.launch.variant import Specialisation, Variant
from offload.programs.signatures import Declared
from offload.runtime.array import Array
from offload.runtime.device import Device
from offload.runtime.device_executable import check_needs, make_executable
from offload.runtime.executable import Executable
from offload.runtime.grids import check_group, make_grid
from offload.runtime.launch import device_of
from offload.runtime.places import Place, Shape, check_place
from offload.runtime.queue import Queue
from offload.runtime.selection import device as find_device


class StoredKernel:
    """From `program[name]`. It takes the arguments that the original did."""

    def __init__(
        self,
        name: str,
        member: Member,
        module: Any,
        device: Device,
        elsewhere: Callable[[str, Device], StoredKernel],
    ) -> None:
        stored = fat.signatures_of(member)[name]
        self.__name__ = name
        self._device, self._module, self._elsewhere = device, module, elsewhere
        self._declared = [Declared.from_json(parameter) for parameter in stored["parameters"]]
        self._versions: list[dict[str, Any]] = stored["versions"]
        self._bound: dict[str, _Bound] = {}
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(d.name, d.kind, default=d.default) for d in self._declared]
        )

    def over(self, shape: Shape, *, group: Shape | None = None, on: Place = None) -> Launcher:
        """A launcher for `shape` work-items: on a Queue asynchronously, else synchronously."""
        check_place(on)
        place = self._device if on is None else on
        if not isinstance(place, Queue | Device):
            place = find_device(place)
        if (device := device_of(place)) is not self._device:
            return self._elsewhere(self.__name__, device).over(shape, group=group, on=place)
        grid = make_grid(shape, group)
        check_group(grid, device)
        version = self._version_for(grid)
        if (
            version["group"] is None and grid.group is not None
        ):  # it cannot tell, so run whole groups
            rounded = (
                count * size for count, size in zip(grid.group_counts, grid.group, strict=True)
            )
            grid = Grid(tuple(rounded), None)
        if (symbol := version["symbol"]) not in self._bound:
            check_needs(self.__name__, version, device)
            executable = make_executable(device, self._module, symbol, version)
            self._bound[symbol] = _Bound(self, Specialisation(executable, [], {}))
        return Launcher(self._bound[symbol], grid, place)

    def _version_for(self, grid: Grid) -> dict[str, Any]:
        name, first, last = self.__name__, self._versions[0], self._versions[-1]
        if len(grid.shape) != first["rank"]:
            raise LaunchError(
                f"{name} was built for a shape of {first['rank']} axes, not {grid.shape}"
            )
        if max(grid.shape) > SMALL:
            raise LaunchError(
                f"a built kernel takes 2**30 work-items along an axis, not {grid.shape}"
            )
        if grid.group is None and first["group"] is not None:
            raise LaunchError(f"{name} needs groups; launch it with over(shape, group=...)")
        if first["group"] and first["group"][0] and tuple(first["group"]) != grid.group:
            raise LaunchError(
                f"{name} was built for groups of {tuple(first['group'])}, not {grid.group}"
            )
        return first if grid.group is None else last

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise LaunchError("a kernel needs a shape: write program[name].over(shape)(arguments)")

    def __repr__(self) -> str:
        return f"<Kernel {self.__name__}{self.__signature__} on {self._device._term}>"


class _Bound:
    """One version of a stored kernel, as a Launcher sees a kernel."""

    def __init__(self, kernel: StoredKernel, found: Specialisation) -> None:
        self.__name__ = kernel.__name__
        self._repeats = Repeats()
        self._declared, self._signature = kernel._declared, kernel.__signature__
        self._device = kernel._device
        self._carriers: list[Any] = list(leaves(d.compiled_for for d in self._declared))
        self._found = found
        self._copying = found._replace(executable=_Copying(found.executable))

    def _bind(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Arguments, tuple[tuple[str, Signature], ...]]:
        declared, signature = self._declared, self._signature
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            takes = ", ".join(signature.parameters)
            raise LaunchError(f"bad call of {self.__name__}({takes}): {error}") from None
        bound.apply_defaults()
        arguments = Arguments(self.__name__)
        parts = [(n, arguments.add(n, bound.arguments[n], wanted)) for n, wanted, *_ in declared]
        for position, carrier in enumerate(self._carriers):
            if carrier.rank is None:
                number = carrier.dtype.type(arguments.values[position])
                arguments.values[position] = number.item() if carrier.weak else number
        return arguments, tuple(parts)

    def _specialise(self, variant: Variant) -> Specialisation:
        parts: list[Any] = list(leaves(part for _, part in variant.signature))
        return self._found if all(p.rank is None or p.unit_stride for p in parts) else self._copying

    def _check_backend(self, device: Device) -> None:
        pass

    def _default_device(self) -> Device:
        return self._device


class _Copying(Executable):
    """Gives the kernel a dense copy of each array whose last axis is strided."""

    def __init__(self, inner: Executable) -> None:
        self.handle, self.written, self.uses_atomics = None, inner.written, inner.uses_atomics
        self._inner = inner

    def launch(self, on: Queue | Device, grid: Grid, arguments: Sequence[Any]) -> None:
        copies: dict[int, Array] = {}
        for position, value in enumerate(arguments):
            if isinstance(value, np.ndarray | Array) and value.strides[-1] != value.dtype.itemsize:
                copies[position] = device_of(on).empty(value.shape, value.dtype)
                copies[position].copy_from(value, on)
        try:
            self._inner.launch(on, grid, [copies.get(*pair) for pair in enumerate(arguments)])
        finally:
            for position in self.written & copies.keys():
                copies[position].copy_to(arguments[position], on)
