"""A region under a gradient. It is still one launch, whose results the tape can follow."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from offload.errors import CompileError, GradientError, KernelError
from offload.launch.launcher import written_by
from offload.runtime.array import Array
from offload.runtime.selection import device as find_device
from offload_compiler.api.kernel import Kernel
from offload_compiler.gradients.differentiating import Differentiating
from offload_compiler.gradients.levels import current
from offload_compiler.gradients.tracing import outputs
from offload_compiler.gradients.tracing.chunks import Chunks
from offload_compiler.gradients.tracing.following import untraced
from offload_compiler.gradients.tracing.launches import captured
from offload_compiler.gradients.tracing.places import Recording
from offload_compiler.gradients.tracing.reach import NUMBERS, Reach
from offload_compiler.gradients.tracing.scopes import here
from offload_compiler.jit import kernels
from offload_compiler.jit.flow import Names
from offload_compiler.jit.inputs import Values, types_of
from offload_compiler.jit.kernels import Options
from offload_compiler.jit.launches import InOrderLaunch, ParallelLaunch
from offload_compiler.jit.nests import Nest
from offload_compiler.jit.places import Place
from offload_compiler.jit.regions import Region
from offload_compiler.jit.shadows import PLAIN_CLASSES, arrays_in
from offload_compiler.jit.syntax import walk
from offload_compiler.stdlib.recorded_results import NOT_A_NUMBER, put_real, put_reals
from offload_compiler.stdlib.results import HEADER, SLOT


class RecordedRegion(Region):
    takes_arrays = True

    def in_order(self, outputs: Names, options: Options) -> Any:
        return _InOrder(self, outputs, options)

    def in_parallel(self, nest: Nest, given: Mapping[str, Any], options: Options) -> Any:
        return _Parallel(self, nest, given, options)

    def run_any(self, place: Place, values: Values) -> list[Any] | None:
        if current() is None:  # in a generator that has outlived its gradient
            return None
        if (marks := here.scope.marks) and any(id(value) in marks for value in values):
            return None  # a copy of it would be clean
        return super().run_any(place, values)


class _Launcher:
    """Stands for a place, so that a launch's own way of taking its results still serves."""

    widest_float = np.float64

    def __init__(self, launch: Callable[[Kernel, Any, Sequence[Any], Sequence[Any]], None]) -> None:
        self.run_in_parallel = launch

    def run_in_order(self, kernel: Kernel, own: Sequence[Any], values: Sequence[Any]) -> None:
        self.run_in_parallel(kernel, 1, own, values)


def _device_for(place: Place, values: Values, *, is_in_order: bool) -> Any:
    if not PLAIN_CLASSES.issuperset(map(type, values)):
        for array in arrays_in(values):
            return array.device
    return find_device("host") if is_in_order else place.device


def _record(place: Recording, launcher: Any, args: Sequence[Any]) -> None:
    """A refusal comes before any effect, so that Python can run the region instead."""
    current().launch(launcher, tuple(args), {}, place.site, eager=True)


def _check_captures(level: Differentiating, kernel: Kernel, values: Sequence[Any]) -> None:
    if captured(level, kernel, values):
        raise GradientError("a helper takes from around it a value that the gradient depends on")


class _Parallel:
    def __init__(
        self, region: Region, nest: Nest, given: Mapping[str, Any], options: Options
    ) -> None:
        self._outline = outline = region.outline
        self._has_reals = bool(nest.last)
        own = outputs.with_reals(outline, put_real) if self._has_reals else outline
        self._launch = launch = ParallelLaunch(own, nest, given, options)
        self.nest, self.failures, self.description = nest, launch.failures, launch.description
        self.ranges = kernels.extents_of(untraced(outline), nest)
        self._slots = {name: slot for slot, name in enumerate(outline.outputs, start=1)}

    def __call__(self, place: Recording, values: Values, ranges: Any, shape: Any) -> list[Any]:
        copies: list[Any] = []
        device = _device_for(place, values, is_in_order=False)

        def launch(kernel: Kernel, shape: Any, own: Sequence[Any], given: Sequence[Any]) -> None:
            _check_captures(current(), kernel, given)
            copies.extend(each.copy() for each in own)  # the tape keeps them
            _record(place, kernel.over(shape, on=device), (*copies, *given))
            for each, copy in zip(own, copies, strict=True):
                each[...] = copy

        launcher: Any = _Launcher(launch)
        if self.nest.reductions and "float64" in device.info["lacks"]:
            launcher.widest_float = np.float32
        reals = [np.zeros(HEADER + SLOT * len(self._slots))] if self._has_reals else []
        taken = self._launch(launcher, (*values, *reals), ranges, shape)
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


class _InOrder:
    def __init__(self, region: Region, names: Names, options: Options) -> None:
        self._outline, self._names, self._options = region.outline, names, options
        self._plain = Region.in_order(region, names, options)
        self._has_results = kernels.has_results(self._outline, names)
        self._gives_more: set[Hashable] = set()
        """The types of inputs for which some outputs are no numbers."""
        self._chunks = Chunks(
            self._outline, lambda other: RecordedRegion(other, region.options, None).run_any
        )

    def __call__(self, place: Recording, values: Values) -> list[Any]:
        level: Differentiating = current()
        reach = Reach(here.scope, [values])
        if not reach.sources(level):
            return self._run_passive(level, place, values)
        if (preamble := self._outline.preamble) and preamble.why_in_order:
            raise GradientError("a replay would draw other numbers")
        if (taken := self._chunks(place, values)) is not None:
            return taken
        if self._gives_more and types_of(values) in self._gives_more:
            return self._run_twice(place, values, reach.arrays)
        try:
            return self._run_for_numbers(place, values)
        except CompileError as error:
            if NOT_A_NUMBER not in str(error):
                raise
        self._gives_more.add(types_of(values))
        return self._run_twice(place, values, reach.arrays)

    def _run_passive(self, level: Differentiating, place: Recording, values: Values) -> list[Any]:
        def launch(kernel: Kernel, shape: Any, own: Sequence[Any], given: Sequence[Any]) -> None:
            _check_captures(level, kernel, given)
            launcher: Any = kernel.over(shape, on=_device_for(place, (), is_in_order=True))
            with level.unseen(written_by(launcher, (*own, *given))[0][len(own) :]):
                launcher(*own, *given)

        if next(arrays_in(values), None) is not None:
            return self._run_for_numbers(place, values)
        return self._plain(_Launcher(launch), values)  # type: ignore[arg-type]

    def _launch_with(self, put: Callable[..., None]) -> InOrderLaunch:
        if not self._has_results:
            return self._plain
        outline = outputs.with_reals(self._outline, put)
        return InOrderLaunch(outline, kernels.in_order(outline, self._names, self._options), True)

    @functools.cached_property
    def _for_numbers(self) -> InOrderLaunch:
        return self._launch_with(put_real)

    @functools.cached_property
    def _for_floats(self) -> InOrderLaunch:
        return self._launch_with(put_reals)

    def _run(
        self, chosen: InOrderLaunch, place: Recording, values: Values, reals: Any
    ) -> list[Any]:
        first = HEADER + SLOT * len(self._outline.outputs)

        def launch(kernel: Kernel, shape: Any, own: Sequence[Any], given: Sequence[Any]) -> None:
            _check_captures(current(), kernel, given)
            words = [np.zeros(first, np.int64) for _ in own]
            try:
                launcher = kernel.over(shape, on=_device_for(place, values, is_in_order=True))
                _record(place, launcher, (*words, *given))
            finally:
                for each, copy in zip(own, words, strict=True):
                    each[0], each[HEADER:first] = copy[0], copy[HEADER:]

        given = (*values, reals) if self._has_results else values
        return chosen(_Launcher(launch), given)  # type: ignore[arg-type]

    def _run_for_numbers(self, place: Recording, values: Values) -> list[Any]:
        count = len(self._outline.outputs)
        reals = np.zeros(HEADER + SLOT * count)
        taken = self._run(self._for_numbers, place, values, reals)
        outputs.tie_numbers(place.site, reals, taken, range(1, 1 + count))
        return taken

    def _run_twice(self, place: Recording, values: Values, arrays: Sequence[Any]) -> list[Any]:
        """The first run, which is undone, gives arrays and containers. The second fills them."""
        outline = self._outline
        prints = any(
            outline.around.builtin(node) == "builtins.print" for node in walk(outline.body)
        )
        if prints or outline.eager & self._names or Array in map(type, arrays):
            raise GradientError(NOT_A_NUMBER)

        def launch(kernel: Kernel, shape: Any, own: Sequence[Any], given: Sequence[Any]) -> None:
            launcher: Any = kernel.over(shape, on=_device_for(place, (), is_in_order=True))
            written = written_by(launcher, (*own, *given))[0][len(own) :]
            before = [each.copy() for each in written if each.flags.writeable]
            try:
                launcher(*own, *given)
            finally:
                for each, copy in zip(written, before, strict=False):
                    each[...] = copy

        taken: list[Any] = [0]
        with contextlib.suppress(KernelError):  # the second run raises it
            taken = self._plain(_Launcher(launch), values)  # type: ignore[arg-type]
        reals = np.zeros(outputs.count_floats(taken))
        self._run(self._for_floats, place, values, reals)
        return outputs.Stream(place.site, reals, arrays).tied(taken)  # type: ignore[no-any-return]
