"""The derivatives of one launch: what the tape must know of it, and the launches that give them.

A *leaf* is one of the scalars and arrays among the arguments, or its position among them. A shadow
has its array's shape and strides, and shadows overlap as their arrays do.
"""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from offload.launch.launcher import Described, Launchable, Launcher, Route, described
from offload.races.judge import own_their_memory
from offload.races.placement import Footing
from offload.runtime.array import Array
from offload.runtime.executable import Executable
from offload.runtime.grids import make_grid
from offload.runtime.places import Shape
from offload.runtime.queue import Lease
from offload.runtime.state import placement_of
from offload_compiler.api.captures import guards_hold
from offload_compiler.api.extents import constants_in
from offload_compiler.api.kernel import Kernel, definition_of
from offload_compiler.gradients.derivations import ZEROS, Derivation, Part, Setting, Watched, Zeros
from offload_compiler.gradients.derived import DerivedKernel, Origin
from offload_compiler.gradients.effects import Effects, Obstacle
from offload_compiler.gradients.hulls import Outline
from offload_compiler.gradients.shared_writes import SharedWrites
from offload_compiler.gradients.tags import new_tags
from offload_compiler.gradients.totals import add_totals, needs_totals, new_totals

Leaves = Sequence[Any]
Launch = Callable[[Launcher, Leaves], object]

_origins: weakref.WeakKeyDictionary[Executable, dict[object, Origin]] = weakref.WeakKeyDictionary()


def launch_plainly(launcher: Launcher, args: Leaves) -> None:
    launcher(*args)


def _is_array(leaf: object) -> bool:
    return isinstance(leaf, np.ndarray | Array)


class LaunchDerivative:
    """Make it when the launch runs: it keeps the values that the kernel has captured by then."""

    def __init__(
        self,
        launcher: Launcher,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        active: Collection[int],
    ) -> None:
        launch = described(launcher, args, kwargs)
        leaves, found = launch.values, launch.found
        self._launch = launch._replace(values=[])
        # Plain tuples unpack several times as fast.
        self._guards: list[Any] = [
            (*each,) for each in found.guards if not _is_our_own(each.holder)
        ]
        self._written = found.executable.written
        self._arrays = [number for number, leaf in enumerate(leaves) if _is_array(leaf)]
        self._constants = [*constants_in(found.bounds).items()]
        self._is_flat = not kwargs and [*map(id, args)] == [*map(id, leaves)]
        self._overlaps = _overlaps(leaves, self._arrays)
        self._doubted: list[SharedWrites] = []
        self._shapes: list[tuple[int, tuple[int, ...]]] = []
        self._parts: list[Part] = []
        self._hulls: list[tuple[Outline, list[int]]] = []
        """Those that `_joint_parts` take, each with the places of its views' shadows."""
        self._has_extremes, self._work_items = False, math.prod(launch.grid.shape)
        self._launchers: dict[tuple[tuple[int, ...], bool, Zeros], list[Launcher]] = {}
        self._summed: list[int] = []
        """The places among the shadows of those that may need totals."""
        self.spoiled: list[int] = []
        self.is_serial = False
        """Whether its derivatives give the work-items an order, and so `run_in_order` must too."""
        self._origin = _origin_of(launch)
        if self._origin is None:
            self.effects = _without_source(launch, self._arrays, bool(active))
        else:
            self._study(self._origin, leaves, sorted(active))

    def _study(self, origin: Origin, leaves: Leaves, active: list[int]) -> None:
        shape, group, _ = self._launch.grid
        is_apart = all(self._written.isdisjoint(each) for each in self._overlaps)
        setting = Setting(self._overlaps, is_apart, is_alone=math.prod(shape + (group or ())) <= 1)

        def ask(name: str, *given: Any) -> Any:
            def work() -> Any:
                from offload_compiler.gradients.adjoint import study

                return getattr(study, name)(origin.program(origin.order + 1, is_apart), *given)

            return origin.remembered((name, is_apart, *given), work)

        if not setting.is_alone:
            name, grid = origin.definition.function.__name__, self._launch.grid
            found = [
                SharedWrites(name, f, grid, leaves, is_apart) for f in ask("contention", is_apart)
            ]
            self._doubted = [each for each in found if not each.is_settled]
            setting = setting._replace(contended=found[0].writes, exposed=found[-1].writes)
        self._plain_setting = setting
        self._outlines = self._outlines_of(leaves)
        hulls = [outline.hull for outline in self._outlines]
        answer = ask("study", setting, active, hulls)
        windows = Effects.from_data(answer["effects"]).windows.items()
        if any(leaves[n].shape[w.axis] < len(_reach(w.read, w.written)) for n, w in windows):
            answer = ask(
                "study", setting := setting._replace(has_long_windows=False), active, hulls
            )
        periods = [(shape[axis], at) for axis, at in answer["periods"]]
        if any(
            size != (at if isinstance(at, int) else _extent(leaves, *at)) for size, at in periods
        ):
            answer = ask("study", setting := setting._replace(has_rings=False), active, hulls)
        else:
            self._constants += [((*at,), size) for size, at in periods if not isinstance(at, int)]
        if answer["is_serial"]:
            setting = setting._replace(contended=(), exposed=(), is_alone=True, is_serial=True)
            self.is_serial, self._plain_setting = True, setting
        setting = setting._replace(watched=(*(Watched(*each) for each in answer["watched"]),))
        effects, self._setting = Effects.from_data(answer["effects"]), setting
        self._shapes = [(n, leaves[n].shape) for n in {*effects.covered, *effects.windows}]
        covered = frozenset(n for n in effects.covered if leaves[n].shape == shape)
        self.effects = effects._replace(covered=covered)
        self._parts, *joint = ([*map(Part.from_data, parts)] for parts in answer["parts"])
        self._joint_parts = joint[0] if joint else []
        used = self._joint_parts[0].hulls if joint else ()
        self._hulls = [
            (outline, [effects.shadowed.index(leaf) for leaf, _ in outline.hull])
            for outline in self._outlines
            if outline.hull in used
        ]
        kinds = "ef" if origin.variant.device.plugin.name == "host" else "efd"
        inputs = (n for n in answer["inputs"] if leaves[n].dtype.char in kinds)
        inputs = (n for n in inputs if needs_totals(leaves[n], self._work_items))
        self._summed = [*map(effects.shadowed.index, inputs)] * (not setting.is_serial)
        self.spoiled, self._has_extremes = answer["spoiled"], answer["has_extremes"]

    def _outlines_of(self, leaves: Leaves) -> list[Outline]:
        """Only a view that is about as large as the grid is a stencil's."""
        groups = (group for group in self._overlaps if self._written.isdisjoint(group))
        found = (Outline.of(leaves, group, self._work_items // 2 + 1) for group in groups)
        return [outline for outline in found if outline is not None]

    def holds(self, leaves: Leaves, *, overlap_alike: bool = False) -> bool:
        """Whether it serves another launch of the same launcher, with the same signature.

        `overlap_alike`: its arrays are known to overlap as those of one that it has served.
        """
        if self._guards and not guards_hold(self._guards):
            return False
        for at, constant in self._constants:
            if _extent(leaves, *at) != constant:
                return False
        for leaf, shape in self._shapes:
            if leaves[leaf].shape != shape:
                return False
        if not overlap_alike and self._overlaps != _overlaps(leaves, self._arrays):
            return False
        if self._hulls and not overlap_alike and self._outlines != self._outlines_of(leaves):
            return False
        for each in self._doubted:
            if not ((overlap_alike and each.is_general) or each.are_those_of(leaves)):
                return False
        return True

    def may_race(self, leaves: Leaves) -> bool:
        """Whether the launch itself may be refused, which the launch of its tangent would not."""
        judge = self._launch.found.judge
        return judge is not None and judge.decide(self._launch.grid, leaves).race is not None

    def captures_hold(self) -> bool:
        """All that `holds` asks of the very same leaves."""
        return guards_hold(self._guards)

    def run(self, leaves: Leaves, launch: Launch = launch_plainly) -> None:
        """The launch itself, once more. It prints nothing."""
        is_silent = not self._launch.found.executable.sends_messages
        if self.is_serial:
            launch(self._primal, (*leaves, *self._extents))
        elif self._origin is None or (self._is_flat and is_silent and guards_hold(self._guards)):
            launch(self._original, leaves)
        else:
            launch(self._primal, leaves)

    def run_in_order(self, leaves: Leaves, launch: Launch = launch_plainly) -> None:
        """In place of the launch itself."""
        launch(self._loud_primal, (*leaves, *self._extents))

    def backward(
        self,
        leaves: Leaves,
        shadows: Leaves,
        launch: Launch = launch_plainly,
        hulls: Leaves | None = None,
    ) -> None:
        """Turn the cotangents of the arrays after the launch into those of the leaves before it.

        `leaves` are as they were before it, and stay so but for those in `spoiled`. One that is not
        needed may be any array of its shape. A scalar's shadow is a vector of float64, to whose sum
        its cotangent is added. A shadow has its array's strides.
        """
        if not self._parts:
            return
        if self._has_extremes:
            launch(self._extremes, leaves)
        hulls = self.hulls_of(shadows) if hulls is None else hulls
        if not (self._summed or self._setting.watched):
            args = (*leaves, *self._extents, *shadows, *hulls)
            for launcher in self._adjoints((), has_hulls=bool(hulls)):
                launch(launcher, args)
            return
        totalled = tuple(n for n in self._summed if needs_totals(shadows[n], self._work_items))
        backend, given = self._launch.variant.device.plugin.name, list(shadows)
        for number in totalled:
            given[number] = new_totals(shadows[number], backend)
        args = (*leaves, *self._extents, *given, *hulls, *self._tags(shadows))
        for launcher in self._adjoints(totalled, has_hulls=bool(hulls)):
            launch(launcher, args)
        for number in totalled:
            flat = shadows[number].reshape(-1)
            launch(self._launcher(add_totals, len(flat), None), (flat, given[number]))

    def forward(self, leaves: Leaves, tangents: Leaves, launch: Launch = launch_plainly) -> None:
        """Run the launch, and with it carry the tangents forward. That of a scalar is a number."""
        if not self.effects.activated:
            launch(self._original if self._is_flat else self._loud_primal, leaves)
            return
        if self._has_extremes:
            launch(self._extremes, leaves)
        pairs = zip(self.effects.shadowed, tangents, strict=True)
        typed = [_typed_as(leaves[leaf], tangent) for leaf, tangent in pairs]
        tangent = self._tangent if launch is launch_plainly else self._nested_tangent
        launch(tangent, (*leaves, *self._extents, *typed, *self._tags(typed)))

    def hulls_of(self, shadows: Leaves) -> list[Any]:
        """All of them, or none. A caller that has the same shadows again may keep them."""
        if not self._hulls:
            return []
        found = [each.around([shadows[n] for n in places]) for each, places in self._hulls]
        return [] if any(hull is None for hull in found) else found

    def _tags(self, shadows: Leaves) -> list[Any]:
        if not self._setting.watched:
            return []
        by_leaf = dict(zip(self.effects.shadowed, shadows, strict=True))
        device = self._launch.variant.device
        remote = None if device.plugin.name == "host" else device.public
        return [
            new_tags(each, by_leaf, self._launch.grid, remote) for each in self._setting.watched
        ]

    @functools.cached_property
    def _extents(self) -> tuple[int, ...]:
        return self._launch.grid.shape if self.is_serial else ()

    def _launcher(self, kernel: Launchable, shape: Shape, group: Shape | None) -> Launcher:
        """On the host a launch ends before the call does, since its arrays are NumPy's views."""
        device, on = self._launch.variant.device, self._launch.on
        if isinstance(on, Lease) and device.plugin.name != "host":
            return Launcher(Route(kernel, make_grid(shape, group), placement_of(on)), on)
        return kernel.over(shape, group=group, on=device.public)

    @functools.cached_property
    def _original(self) -> Launcher:
        return self._launcher(self._launch.kernel, *self._launch.grid[:2])

    @functools.cached_property
    def _primal(self) -> Launcher:
        return self._over(Derivation("primal", self._plain_setting))

    @functools.cached_property
    def _loud_primal(self) -> Launcher:
        return self._over(Derivation("tangent", self._plain_setting))

    @functools.cached_property
    def _extremes(self) -> Launcher:
        return self._over(Derivation("extremes", self._setting, self.effects.shadowed))

    @functools.cached_property
    def _tangent(self) -> Launcher:
        return self._over(Derivation("tangent", self._setting, self.effects.shadowed))

    @functools.cached_property
    def _nested_tangent(self) -> Launcher:
        return self._over(
            Derivation("tangent", self._setting, self.effects.shadowed, zeros="nested")
        )

    def _adjoints(self, totalled: tuple[int, ...], *, has_hulls: bool) -> list[Launcher]:
        """`totalled`: by their places among the shadows."""
        if (key := (totalled, has_hulls, zeros := ZEROS.get())) not in self._launchers:
            setting, shadowed = self._setting, self.effects.shadowed
            leaves = tuple(shadowed[number] for number in totalled)
            self._launchers[key] = [
                self._over(Derivation("adjoint", setting, shadowed, part, leaves, zeros))
                for part in (self._joint_parts if has_hulls else self._parts)
            ]
        return self._launchers[key]

    def _over(self, derivation: Derivation) -> Launcher:
        assert self._origin is not None
        (shape, group, _), halo = self._launch.grid, derivation.part.halo
        if derivation.setting.is_serial:
            shape, group = (1,), None
        elif halo and 0 not in shape:
            shape, group = tuple(map(sum, zip(shape, halo, strict=True))), None
        return self._launcher(self._origin.derived(derivation), shape, group)


def _typed_as(leaf: Any, tangent: Any) -> Any:
    """The same object where it can be, since an outer level knows a number by that."""
    return tangent if _is_array(leaf) or type(tangent) is type(leaf) else type(leaf)(tangent)


def _is_our_own(holder: object) -> bool:
    """One `**` brings a hundred guards of the compiler's library, which no program changes."""
    names = holder if type(holder) is dict else getattr(holder, "__globals__", {})
    return str(names.get("__name__")).startswith("offload_compiler.stdlib.")


def _extent(leaves: Leaves, leaf: int, axis: int) -> Any:
    value = leaves[leaf]
    return value if axis < 0 else (*value.shape, *value.strides)[axis]


def _reach(first: range, second: range) -> range:
    ends = [end for each in (first, second) if each for end in (each.start, each.stop)]
    return range(min(ends), max(ends))


def _origin_of(launch: Described) -> Origin | None:
    """None for a kernel with no source."""
    kernel, variant, found = launch.kernel, launch.variant, launch.found
    if not isinstance(kernel, Kernel | DerivedKernel):
        return None
    known = _origins.setdefault(found.executable, {})
    if variant not in known:
        known[variant] = (
            Origin.of(definition_of(kernel), variant, found.bounds)
            if isinstance(kernel, Kernel)
            else kernel.as_origin(variant)
        )
    return known[variant]


def _without_source(launch: Described, arrays: Sequence[int], is_active: bool) -> Effects:
    problem = f"{launch.kernel.__name__} was loaded from an image, which has no derivative"
    reason = Obstacle("", 0, problem, "launch it from its source, or wrap it in ol.custom_vjp")
    written, none = launch.found.executable.written, frozenset[int]()
    tainted = dict.fromkeys(written if is_active else (), reason)
    return Effects(frozenset(arrays), written, none, none, none, (), tainted, tainted, False, {})


def _overlaps(leaves: Leaves, arrays: Sequence[int]) -> tuple[tuple[int, ...], ...]:
    if own_their_memory([leaves[number] for number in arrays]):
        return ()
    placed = {number: Footing.of(leaves[number]) for number in arrays}
    groups: list[set[int]] = []
    for number, array in placed.items():
        met = {other for other in placed if other < number and array.overlaps(placed[other])}
        if met or not array.has_elements_apart():
            joined = {number, *met}.union(*(group for group in groups if group & met))
            groups = [*(group for group in groups if not group & met), joined]
    return tuple(sorted(tuple(sorted(group)) for group in groups))
