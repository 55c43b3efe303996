"""A Python kernel from a fat image. It needs neither its source nor a compiler."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from offload.backend import Grid, Member
from offload.backend.target import SMALL
from offload.errors import LaunchError
from offload.images import fat
from offload.launch.arguments import Arguments
from offload.launch.launcher import Launchable, Launcher
from offload.launch.signature import Signature, leaves
from offload.launch.variant import Specialisation, Variant
from offload.programs.signatures import Declared
from offload.runtime.array import Array
from offload.runtime.device import Device
from offload.runtime.executable import Executable, check_needs, make_executable
from offload.runtime.grids import check_group, make_grid
from offload.runtime.places import Place, Shape, resolve_place
from offload.runtime.state import DeviceState, Placed, Placement, state_of


class StoredKernel:
    """From `program[name]`. It takes the arguments that the original did."""

    def __init__(
        self,
        name: str,
        member: Member,
        module: Any,
        device: DeviceState,
        elsewhere: Callable[[str, DeviceState], StoredKernel],
    ) -> None:
        stored = fat.signatures_of(member)[name]
        self.__name__ = name
        self._device, self._module, self._elsewhere = device, module, elsewhere
        listed = [stored["parameters"], *stored.get("overloads", ())]
        self._overloads = [list(map(Declared.from_json, parameters)) for parameters in listed]
        self._versions: list[dict[str, Any]] = stored["versions"]
        self._details = member.details
        self._bound: dict[str, _Bound] = {}
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(d.name, d.kind, default=d.default) for d in self._overloads[0]]
        )

    def over(self, shape: Shape, *, group: Shape | None = None, on: Place = None) -> Launcher:
        """A launcher for `shape` work-items: on a Queue asynchronously, else synchronously."""
        place = resolve_place(on, self._device.public)
        if (device := state_of(place)) is not self._device:
            return self._elsewhere(self.__name__, device).over(shape, group=group, on=place)
        grid = make_grid(shape, group)
        check_group(grid, device)
        version = self._version_for(grid)
        if version["group"] is None and grid.group is not None:  # it cannot tell, so round it up
            rounded = (
                count * size for count, size in zip(grid.group_counts, grid.group, strict=True)
            )
            grid = Grid(tuple(rounded), None)
        if (symbol := version["symbol"]) not in self._bound:
            alike = [each for each in self._versions if each["group"] == version["group"]]
            self._bound[symbol] = _Bound(self, alike)
        return self._bound[symbol].over(grid.shape, group=grid.group, on=place)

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
        return f"<Kernel {self.__name__}{self.__signature__} on {self._device.term}>"


class _Bound(Launchable):
    """A stored kernel for one kind of launch, as a Launcher sees a kernel."""

    def __init__(self, kernel: StoredKernel, versions: list[dict[str, Any]]) -> None:
        self.__name__ = kernel.__name__
        super().__init__(kernel._details)
        self._overloads, self._parameters = kernel._overloads, kernel.__signature__
        self._device, self._module, self._versions = kernel._device, kernel._module, versions
        self._numbers: dict[Any, int] = {}
        self._loaded: dict[int, Executable] = {}

    def _signature(self) -> inspect.Signature:
        return self._parameters

    def _describe(self, named: Any) -> tuple[Arguments, tuple[tuple[str, Signature], ...]]:
        """By the first overload among those that convert the fewest scalars."""
        named, fits, refusals = list(named), [], []
        for number, declared in enumerate(self._overloads):
            arguments, pairs = Arguments(self.__name__), zip(named, declared, strict=True)
            try:
                parts = tuple([(n, arguments.add(n, v, d.annotation)) for (n, v), d in pairs])
                fits.append((arguments.conversions, number, arguments, parts))
            except LaunchError as error:
                refusals.append(str(error))
        if not fits:
            raise LaunchError("\nor ".join(dict.fromkeys(refusals)))
        _, number, arguments, parts = min(fits)
        self._numbers[parts] = number
        carriers: Any = leaves(declared.compiled_for for declared in self._overloads[number])
        for position, carrier in enumerate(carriers):
            if carrier.rank is None:
                scalar = carrier.dtype.type(arguments.values[position])
                arguments.values[position] = scalar.item() if carrier.weak else scalar
        return arguments, parts

    def _specialise(self, variant: Variant, values: list[Any]) -> Specialisation:
        if (found := self._loaded.get(number := self._numbers[variant.signature])) is None:
            check_needs(self.__name__, version := self._versions[number], self._device)
            make = functools.partial(make_executable, self._device, self._module)
            self._loaded[number] = found = make(version["symbol"], version)
            if general := version.get("general"):
                found.without_premises = lambda _: make(general["symbol"], version | general)
        parts: list[Any] = list(leaves(part for _, part in variant.signature))
        is_dense = all(part.rank is None or part.unit_stride for part in parts)
        return Specialisation(found if is_dense else _Copying(found), [], {})

    def _default_device(self) -> Device:
        return self._device.public  # type: ignore[no-any-return]


class _Copying(Executable):
    """Gives the kernel a dense copy of each array whose last axis is strided."""

    def __init__(self, inner: Executable) -> None:
        self.handle, self.written, self.uses_atomics = None, inner.written, inner.uses_atomics
        self.shared_bytes, self._inner = inner.shared_bytes, inner

    def launch(self, on: Placement, grid: Grid, arguments: Sequence[Any]) -> None:
        place: Any = Placed(on)
        copies: dict[int, Array] = {}
        for position, value in enumerate(arguments):
            if isinstance(value, np.ndarray | Array) and value.strides[-1] != value.dtype.itemsize:
                copies[position] = on.device.public.empty(value.shape, value.dtype)
                copies[position].copy_from(value, place)
        try:
            self._inner.launch(on, grid, [copies.get(*pair) for pair in enumerate(arguments)])
        finally:
            for position in self.written & copies.keys():
                copies[position].copy_to(arguments[position], place)
