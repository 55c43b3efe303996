"""A Python kernel from a fat image. It needs neither its source nor a compiler."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from offload.backend import Grid, Member
from offload.backend.target import SMALL
from offload.errors import LaunchError
from offload.images import fat
from offload.launch.arguments import Arguments
from offload.launch.launcher import Launchable, Launcher, forget_code
from offload.launch.signature import Signature, leaves
from offload.launch.variant import Specialisation, Variant
from offload.programs.residence import Residence
from offload.programs.signatures import Declared
from offload.races.judge import FORMAT, Judge
from offload.races.placement import Footing
from offload.runtime.array import Array
from offload.runtime.device import Device
from offload.runtime.executable import Executable, check_needs, make_executable
from offload.runtime.grids import check_group, make_grid
from offload.runtime.places import Place, Shape, resolve_place
from offload.runtime.state import DeviceState, Placed, Placement, state_of
from offload.runtime.timing import Subject


class StoredKernel:
    """From `program[name]`. It takes the arguments that the original did."""

    def __init__(
        self,
        name: str,
        member: Member,
        module: Any,
        device: DeviceState,
        elsewhere: Callable[[str, DeviceState], StoredKernel],
        residence: Residence,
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
        self._residence = residence
        residence.on_end(self._let_go)

    def _let_go(self) -> None:
        for bound in self._bound.values():
            bound._module, bound._loaded = None, {}
            forget_code(bound)
        self._module = None

    def over(self, shape: Shape, *, group: Shape | None = None, on: Place = None) -> Launcher:
        """A launcher for `shape` work-items: on a Queue asynchronously, else synchronously."""
        self._residence.check()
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
        self._residence = kernel._residence
        self._numbers: dict[Any, int] = {}
        self._loaded: dict[tuple[int, bool], Specialisation] = {}

    def _signature(self) -> inspect.Signature:
        return self._parameters

    def _describe(self, named: Any) -> tuple[Arguments, tuple[tuple[str, Signature], ...]]:
        """By the first overload among those that convert the fewest scalars."""
        named, fits, refusals = list(named), [], []
        for number, declared in enumerate(self._overloads):
            arguments = Arguments(self.__name__, reads_axisless=True)
            pairs = zip(named, declared, strict=True)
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

    def _specialise(self, variant: Variant, arguments: Arguments, grid: Grid) -> Specialisation:
        self._residence.check()
        parts: list[Any] = list(leaves(each for _, each in variant.signature))
        copies = any(each.rank is not None and not each.unit_stride for each in parts)
        number = self._numbers[variant.signature]
        if (found := self._loaded.get((number, copies))) is None:
            facts, judge = self._versions[number], None
            if facts.get("races", {}).get("format") == FORMAT:  # earlier releases wrote none
                judge = Judge(self.__name__, facts["races"])
                judge.version = self._by_updates(facts, copies)
            first = judge.choose(grid, arguments) if judge else self._load(facts, copies)
            found = self._loaded[number, copies] = Specialisation(first, [], {}, {}, judge)
        return found.for_launch(grid, arguments)

    def _by_updates(
        self, facts: dict[str, Any], copies: bool
    ) -> Callable[[frozenset[int]], Executable]:
        built = sorted([facts, *facts.get("plainer", ())], key=lambda f: len(f["atomic_updates"]))
        loaded = functools.cache(lambda number: self._load(built[number], copies))

        def version(shared: frozenset[int]) -> Executable:
            for number, each in enumerate(built):
                if shared.issubset(each["atomic_updates"]):
                    return loaded(number)
            raise LaunchError(
                f"the work-items of {self.__name__} would update the same memory through arrays "
                "that overlap, which it was not built for; pass arrays that are apart"
            )

        return version

    def _load(self, facts: dict[str, Any], copies: bool) -> Executable:
        check_needs(self.__name__, facts, self._device)
        make = functools.partial(
            make_executable, Subject(self.__name__), self._device, self._module
        )
        found = make(facts["symbol"], facts)
        if general := facts.get("general"):
            found.without_premises = lambda _: make(general["symbol"], facts | general)
        return _Copying(found) if copies else found

    def _default_device(self) -> Device:
        return self._device.public  # type: ignore[no-any-return]


class _Copying(Executable):
    """Gives the kernel a dense copy of each array whose last axis is strided."""

    def __init__(self, inner: Executable) -> None:
        self.handle, self.written, self.uses_atomics = None, inner.written, inner.uses_atomics
        self.shared_bytes, self._inner = inner.shared_bytes, inner

    def launch(self, on: Placement, grid: Grid, arguments: Sequence[Any]) -> None:
        place: Any = Placed(on)
        arrays = {n: a for n, a in enumerate(arguments) if isinstance(a, np.ndarray | Array)}
        footings = {position: Footing.of(array) for position, array in arrays.items()}
        strided = [n for n, a in arrays.items() if a.shape and a.strides[-1] != a.dtype.itemsize]
        twins: dict[Footing, Array] = {}
        for position in strided:
            self._refuse_overlap(position, footings)
            if footings[position] not in twins:
                value = arrays[position]
                twins[footings[position]] = on.device.public.empty(value.shape, value.dtype)
                twins[footings[position]].copy_from(value, place)
        copies = {position: twins[footings[position]] for position in strided}
        try:
            self._inner.launch(on, grid, [copies.get(*pair) for pair in enumerate(arguments)])
        finally:
            for position in self.written & copies.keys():
                copies[position].copy_to(arguments[position], place)

    def _refuse_overlap(self, position: int, footings: Mapping[int, Footing]) -> None:
        own, is_written = footings[position], position in self.written
        others = (each for n, each in footings.items() if is_written or n in self.written)
        overlaps = any(other != own and own.overlaps(other) for other in others)
        if overlaps or (is_written and not own.has_elements_apart()):
            raise LaunchError(
                f"a built kernel works on a copy of an array with strides {own.strides}, which "
                "would no longer overlap as this one does; pass arrays that are apart"
            )
