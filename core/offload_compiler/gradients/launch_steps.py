"""The record of a launch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from offload.errors import CompileError, KernelError, LaunchError
from offload.races.independence import Dependent
from offload.remembering import remember
from offload.runtime.array import Array
from offload_compiler.gradients.buffers import Ref
from offload_compiler.gradients.kernels import launch_plainly
from offload_compiler.gradients.launch_plans import READ, WRITTEN, Plan
from offload_compiler.gradients.levels import NO_KEYWORDS, PLAIN, Level, Refusal
from offload_compiler.gradients.primitives import Site
from offload_compiler.gradients.saving import Undo
from offload_compiler.gradients.steps import Accesses, Step, Sweep
from offload_compiler.gradients.stores import zeros

_CELLS_ON_A_DEVICE = 256
"""A number's cotangent is added up in so many cells, so that few work-items meet in one."""
_DOUBLE = np.dtype(np.float64)
_MOST_BOUND = 64
_Bound = tuple[list[Any], list[Any], list[Any], list[tuple[Any, Any]]]
"""An adjoint's leaves but for its values; its shadows; their hulls; its numbers and their cells."""


class Launch(Step):
    __slots__ = ("parts", "places", "plan", "site")

    def __init__(self, plan: Plan, places: list[Any], site: Site) -> None:
        self.plan, self.places, self.site = plan, places, site
        needed, read = plan.parts(places, plan.needed, READ), plan.parts(places, plan.read, READ)
        written = plan.parts(places, plan.written, WRITTEN)
        self.parts = Accesses(needed, read, written, (), (), plan.replays)

    def again(self, places: list[Any], site: Site) -> Launch:
        """On the same arrays. With the same numbers too, it takes no more memory."""
        for n in self.plan.scalars:
            if places[n] is not self.places[n]:
                break
        else:
            if site is self.site:
                return self
        other = object.__new__(Launch)
        other.plan, other.places, other.site, other.parts = self.plan, places, site, self.parts
        return other

    def fields(self) -> Sequence[Any]:
        return self.plan, self.site, *self.places

    @classmethod
    def of_fields(cls, fields: list[Any]) -> Self:
        return cls(fields[0], fields[2:], fields[1])

    def back(self, sweep: Sweep) -> None:
        plan, places, values = self.plan, self.places, sweep.values
        if (bound := sweep.shadows.bound.get(self.parts) or self._bind(sweep)) is None:
            return
        fixed, shadows, hulls, numbers = bound
        leaves, saved = [*fixed], []
        if plan.spoiled:  # the adjoint writes those, as the kernel did
            for ref in plan.parts(places, plan.spoiled, WRITTEN):
                saved.append(Undo(sweep.level, ref, values.to_write(ref)))
        for n in plan.viewed:
            leaves[n] = values.view(places[n])
        for n in plan.scalars:
            leaves[n] = places[n]
        plan.derivative.backward(leaves, shadows, launching(sweep.level, self.site), hulls)
        if plan.is_awaited:
            plan.wait()
        for undo in saved:
            undo.back(sweep)
        for number, cells in numbers:
            sweep.shadows.add(number, cells if plan.remote else sweep.level.element(cells, 0))

    def _bind(self, sweep: Sweep) -> _Bound | None:
        """None if it has no cotangent to pass on."""
        plan, places, shadows = self.plan, self.places, sweep.shadows
        for n in plan.seeded:
            if shadows.has(places[n].buffer):
                break
        else:
            return None
        leaves, given, numbers = [*places], [], []
        for n in plan.shadowed:
            if type(place := places[n]) is Ref:
                leaves[n] = shadow = shadows.view(place)
            elif isinstance(place, np.ndarray | Array):  # it has no elements
                shadow = place
            else:
                cells = (_CELLS_ON_A_DEVICE if plan.remote else 1,)
                numbers.append((place, shadow := zeros(sweep.level, cells, _DOUBLE, plan.remote)))
            given.append(shadow)
        for n in plan.idle:
            leaves[n] = sweep.spare(places[n])
        bound = leaves, given, plan.derivative.hulls_of(given), numbers
        return bound if numbers else remember(shadows.bound, self.parts, bound, _MOST_BOUND)

    def run(self, sweep: Sweep) -> None:
        plan, places, values = self.plan, self.places, sweep.values
        leaves = [*places]
        for n in plan.written:  # first, since that may move a buffer
            leaves[n] = values.to_write(places[n])
        for n in plan.only_read:
            leaves[n] = values.view(places[n])
        for n in plan.unused:
            leaves[n] = sweep.spare(places[n])
        plan.derivative.run(leaves, launching(sweep.level, self.site))
        if plan.is_awaited:
            plan.wait()

    def queue(self) -> Any:
        return self.plan.queue

    def accesses(self) -> Accesses:
        return self.parts


def launching(level: Level, site: Site) -> Callable[[Any, Any], object]:
    """What a derivative's own launches go through."""
    if level is PLAIN:
        return launch_plainly
    return lambda launcher, args: level.launch(launcher, args, NO_KEYWORDS, site)


def has_run(error: Exception) -> bool:
    """Whether a launch that raised it may have written. If not, a region can run another way."""
    is_refusal = isinstance(error, CompileError | LaunchError | Dependent)
    return isinstance(error, KernelError) or not is_refusal


def refusals_of(obstacles: Mapping[int, Any], site: Site, eager: bool) -> dict[int, Refusal]:
    """For each written array that gets no derivative, why not."""
    found = {
        position: Refusal(site, f"{file}:{line}: {problem}" if file else problem, cure)
        for position, (file, line, problem, cure) in obstacles.items()
    }
    if eager and found:
        raise next(iter(found.values())).error()
    return found
