"""The record of a launch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from offload.runtime.array import Array
from offload_compiler.gradients.buffers import Ref
from offload_compiler.gradients.kernels import launch_plainly
from offload_compiler.gradients.launch_plans import WRITTEN, Plan
from offload_compiler.gradients.levels import NO_KEYWORDS, PLAIN, Level, Refusal
from offload_compiler.gradients.primitives import Site
from offload_compiler.gradients.saving import Undo
from offload_compiler.gradients.steps import Step, Sweep
from offload_compiler.gradients.stores import zeros

_CELLS_ON_A_DEVICE = 256
"""A number's cotangent is added up in so many cells, so that few work-items meet in one."""
_DOUBLE = np.dtype(np.float64)


class Launch(Step):
    __slots__ = ("places", "plan", "site")

    def __init__(self, plan: Plan, places: tuple[Any, ...], site: Site) -> None:
        self.plan, self.places, self.site = plan, places, site

    def back(self, sweep: Sweep) -> None:
        plan, places, shadows = self.plan, self.places, sweep.shadows
        for n in plan.seeded:
            if shadows.has(places[n].buffer):
                break
        else:
            return
        leaves, given, numbers, saved = list(places), [], [], []
        for n in plan.shadowed:
            if type(place := places[n]) is Ref:
                leaves[n] = shadow = shadows.view(place)
            elif isinstance(place, np.ndarray | Array):  # it has no elements
                shadow = place
            else:
                cells = (_CELLS_ON_A_DEVICE if plan.remote else 1,)
                numbers.append((place, shadow := zeros(sweep.level, cells, _DOUBLE, plan.remote)))
            given.append(shadow)
        for n in plan.spoiled:  # the adjoint writes it, as the kernel did
            ref = plan.part(places, n, WRITTEN)
            saved.append(Undo(sweep.level, ref, sweep.values.to_write(ref)))
        for n in plan.viewed:
            leaves[n] = sweep.values.view(places[n])
        for n in plan.idle:
            leaves[n] = sweep.spare(places[n])
        plan.derivative.backward(leaves, given, launching(sweep.level, self.site))
        plan.end()
        for undo in saved:
            undo.back(sweep)
        for number, shadow in numbers:
            shadows.add(number, shadow)

    def run(self, sweep: Sweep) -> None:
        plan, places, values = self.plan, self.places, sweep.values
        if not plan.replays:
            return
        leaves = list(places)
        for n in plan.written:
            values.to_write(places[n])
        for n in plan.arrays:
            is_used = n in plan.read or n in plan.written
            leaves[n] = values.view(places[n]) if is_used else sweep.spare(places[n])
        plan.derivative.run(leaves, launching(sweep.level, self.site))
        plan.end()

    def queue(self) -> Any:
        return self.plan.queue

    def needed(self) -> list[Ref]:
        return self.plan.reads(self.places, self.plan.needed)

    def inputs(self) -> list[Ref]:
        return self.plan.reads(self.places, self.plan.read) if self.plan.replays else []

    def written(self) -> list[Ref]:
        return self.plan.writes(self.places) if self.plan.replays else []


def launching(level: Level, site: Site) -> Callable[[Any, Any], object]:
    """What a derivative's own launches go through."""
    if level is PLAIN:
        return launch_plainly
    return lambda launcher, args: level.launch(launcher, args, NO_KEYWORDS, site)


def refusals_of(obstacles: Mapping[int, Any], site: Site, eager: bool) -> dict[int, Refusal]:
    """For each written array that gets no derivative, why not."""
    found = {
        position: Refusal(site, f"{file}:{line}: {problem}" if file else problem, cure)
        for position, (file, line, problem, cure) in obstacles.items()
    }
    if eager and found:
        raise next(iter(found.values())).error()
    return found
