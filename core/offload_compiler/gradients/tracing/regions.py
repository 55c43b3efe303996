"""A region under a gradient. It is still one launch, whose results the tape can follow."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from offload.errors import CompileError, LaunchError
from offload.races.independence import Dependent
from offload_compiler.api.kernel import Kernel
from offload_compiler.gradients.buffers import is_host
from offload_compiler.gradients.differentiating import Differentiating
from offload_compiler.gradients.levels import NO_KEYWORDS, current
from offload_compiler.gradients.tracing import outputs
from offload_compiler.gradients.tracing.chunks import TooLate, is_chunk
from offload_compiler.gradients.tracing.following import TOOLS, untraced
from offload_compiler.gradients.tracing.in_order import InOrder
from offload_compiler.gradients.tracing.launches import captured
from offload_compiler.gradients.tracing.places import (
    Launching,
    Recording,
    check_captures,
    device_for,
    record,
)
from offload_compiler.gradients.tracing.reach import NUMBERS
from offload_compiler.gradients.tracing.rewriting import TOOL, tests_equality
from offload_compiler.gradients.tracing.scopes import here
from offload_compiler.jit import kernels
from offload_compiler.jit.flow import Names
from offload_compiler.jit.inputs import Values
from offload_compiler.jit.kernels import Options
from offload_compiler.jit.launches import ParallelLaunch
from offload_compiler.jit.nests import Nest
from offload_compiler.jit.places import Place
from offload_compiler.jit.regions import Region
from offload_compiler.jit.syntax import walk
from offload_compiler.stdlib.recorded_results import put_real
from offload_compiler.stdlib.results import HEADER, SLOT

_DATA = frozenset([np.ndarray, bool, int, float, np.int64, np.float32, np.float64])


class _Latest(NamedTuple):
    """A launch of a prange that left nothing to take, as most in a time loop do."""

    place: Recording
    classes: tuple[type, ...]
    ranges_of: Callable[..., Any]
    ranges: Any
    kernel: Kernel
    launcher: Any
    taken: list[Any]

    def repeat(self, level: Differentiating, place: Place, values: Values) -> list[Any] | None:
        """None if the general way must run it, or say why not."""
        own, classes, ranges_of, ranges, kernel, launcher, taken = self
        if place is not own or tuple(map(type, values)) != classes or ranges_of(*values) != ranges:
            return None
        if captured(level, kernel, ()):
            return None
        try:
            level.launch(launcher, values, NO_KEYWORDS, own.site, True)
        except (CompileError, LaunchError, Dependent):
            return None
        return taken.copy()


class RecordedRegion(Region):
    takes_arrays = True
    latest: "_Latest | None" = None

    @functools.cached_property
    def _may_find_a_memo(self) -> bool:
        return any(map(tests_equality, walk(self.outline.body)))

    def in_order(self, outputs: Names, options: Options) -> Any:
        return InOrder(self, outputs, options)

    def in_parallel(self, nest: Nest, given: Mapping[str, Any], options: Options) -> Any:
        return _Parallel(self, nest, given, options)

    def run_any(self, place: Place, values: Values) -> list[Any] | None:
        if (level := current()) is None:  # in a generator that has outlived its gradient
            return None
        if self.latest and (taken := self.latest.repeat(level, place, values)) is not None:
            return taken
        if (marks := here.scope.marks) and any(id(value) in marks for value in values):
            return None  # a copy of it would be clean
        if self._may_find_a_memo:
            TOOLS[f"{TOOL}tested_unseen"](place.site, values)  # type: ignore[attr-defined]
        try:
            return super().run_any(place, values)
        except TooLate as refusal:
            if is_chunk(self.outline):
                raise
            raise place.site.error(str(refusal), "simplify the loop") from None  # type: ignore[attr-defined]


class _Parallel:
    def __init__(
        self, region: RecordedRegion, nest: Nest, given: Mapping[str, Any], options: Options
    ) -> None:
        self._outline = outline = region.outline
        self._region, self._has_reals = region, bool(nest.last)
        self._is_prange = outline.around.is_prange(outline.first)
        own = outputs.with_reals(outline, put_real) if self._has_reals else outline
        self._launch = launch = ParallelLaunch(own, nest, given, options)
        self.nest, self.failures, self.description = nest, launch.failures, launch.description
        self.ranges = kernels.extents_of(untraced(outline), nest)
        self._slots = {name: slot for slot, name in enumerate(outline.outputs, start=1)}

    def __call__(self, place: Recording, values: Values, ranges: Any, shape: Any) -> list[Any]:
        copies, launched = list[Any](), list[tuple[Kernel, Any]]()
        device = device_for(place, values, is_in_order=False)

        def launch(kernel: Kernel, shape: Any, own: Any, given: Any, group: Any = None) -> None:
            check_captures(current(), kernel, given)
            copies.extend(each.copy() for each in own)  # the tape keeps them
            launched.append((kernel, made := kernel.over(shape, group=group, on=device)))
            record(place, made, (*copies, *given))
            for each, copy in zip(own, copies, strict=True):
                each[...] = copy

        launcher: Any = Launching(launch)
        if self.nest.reductions and not is_host(device):
            launcher.keeps_arrays = True
            launcher.widest_float = np.float32 if "float64" in device.info["lacks"] else np.float64
        reals = [np.zeros(HEADER + SLOT * len(self._slots))] if self._has_reals else []
        taken = self._launch(launcher, (*values, *reals), ranges, shape)
        classes = tuple(map(type, values))
        if self._is_prange and launched and not copies and _DATA.issuperset(classes):
            latest = _Latest(place, classes, self.ranges, ranges, *launched[0], taken.copy())
            self._region.latest = latest
        if self._has_reals and not taken[0]:
            slots = [self._slots[name] for name in self.nest.last]
            outputs.tie_numbers(place.site, reals[0], taken, slots)
        cells = copies[len(copies) - 2 * len(self.nest.reductions) :]
        for number, (name, kind) in enumerate(self.nest.reductions.items() if copies else ()):
            if isinstance(taken[slot := self._slots.get(name, 0)], NUMBERS):
                integers, floats = cells[2 * number : 2 * number + 2]
                before = self._before(name, values)
                taken[slot] = outputs.reduced(place.site, kind, integers, floats, before)
        return taken

    def _before(self, name: str, values: Values) -> Any:
        inputs = self._outline.inputs
        return values[inputs.index(name)] if name in inputs else self._outline.constants.get(name)
