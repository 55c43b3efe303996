"""A region that runs in order under a gradient."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from offload.errors import CompileError, GradientError, KernelError
from offload.launch.launcher import written_by
from offload.runtime.array import Array
from offload.runtime.host_arrays import is_writeable
from offload_compiler.api.kernel import Kernel
from offload_compiler.gradients.differentiating import Differentiating
from offload_compiler.gradients.levels import current
from offload_compiler.gradients.tracing import draws, outputs
from offload_compiler.gradients.tracing.chunks import Chunks, TooLate
from offload_compiler.gradients.tracing.places import (
    Launching,
    Recording,
    check_captures,
    device_for,
    record,
)
from offload_compiler.gradients.tracing.reach import Reach
from offload_compiler.gradients.tracing.scopes import here
from offload_compiler.jit import kernels
from offload_compiler.jit.flow import Names
from offload_compiler.jit.inputs import Values, types_of
from offload_compiler.jit.kernels import Options
from offload_compiler.jit.launches import InOrderLaunch
from offload_compiler.jit.outlines import Outline
from offload_compiler.jit.regions import Region
from offload_compiler.jit.shadows import arrays_in
from offload_compiler.jit.syntax import walk
from offload_compiler.stdlib.recorded_results import NOT_A_NUMBER, put_real, put_reals
from offload_compiler.stdlib.results import HEADER, SLOT


def _written(launcher: Any, own: Sequence[Any], given: Sequence[Any]) -> list[Any]:
    """The user's arrays that a launch may write."""
    found = written_by(launcher, (*own, *given))[0]
    return [a for a in found if is_writeable(a) and not any(a is words for words in own)]


class InOrder:
    def __init__(self, region: Region, names: Names, options: Options) -> None:
        self._outline, self._names, self._options = region.outline, names, options
        self._plain = Region.in_order(region, names, options)
        self._has_results = kernels.has_results(self._outline, names)
        self._gives_more: set[Hashable] = set()
        """The types of inputs for which some outputs are no numbers."""
        self._chunks = Chunks(self._outline, region.adapted_to)
        self._draws = draws.are_drawn(self._outline)

    def __call__(self, place: Recording, values: Values) -> list[Any]:
        level: Differentiating = current()
        reach = Reach(here.scope, [values])
        if not reach.sources(level):
            return self._run_passive(level, place, values)
        if (taken := self._chunks(place, values)) is not None:
            return taken
        if self._draws or (self._gives_more and types_of(values) in self._gives_more):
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
            check_captures(level, kernel, given)
            launcher: Any = kernel.over(shape, on=device_for(place, (), is_in_order=True))
            with level.unseen(_written(launcher, own, given)):
                launcher(*own, *given)

        if next(arrays_in(values), None) is None:
            return self._plain(Launching(launch), values)  # type: ignore[arg-type]
        if self._draws:
            raise GradientError("it draws in order, beside Arrays")
        return self._run_for_numbers(place, values)

    def _launch_of(self, outline: Outline, names: Names) -> InOrderLaunch:
        kernel = kernels.in_order(outline, names, self._options)
        return InOrderLaunch(outline, kernel, kernels.has_results(outline, names))

    def _launch_with(self, put: Callable[..., None]) -> InOrderLaunch:
        outline = draws.reading(self._outline) if self._draws else self._outline
        outline = outputs.with_reals(outline, put) if self._has_results else outline
        return self._launch_of(outline, self._names)

    @functools.cached_property
    def _trial(self) -> InOrderLaunch:
        if not self._draws:
            return self._plain
        return self._launch_of(draws.writing(self._outline), self._names | {draws.LOG})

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
            check_captures(current(), kernel, given)
            words = [np.zeros(first, np.int64) for _ in own]
            try:
                launcher = kernel.over(shape, on=device_for(place, values, is_in_order=True))
                record(place, launcher, (*words, *given))
            finally:
                for each, copy in zip(own, words, strict=True):
                    each[0], each[HEADER:first] = copy[0], copy[HEADER:]

        given = (*values, reals) if self._has_results else values
        return chosen(Launching(launch), given)  # type: ignore[arg-type]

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
        is_handled = outline.eager & self._names or (self._draws and outline.is_in_try)
        if prints or is_handled or Array in map(type, arrays):
            raise GradientError(NOT_A_NUMBER)

        def launch(kernel: Kernel, shape: Any, own: Sequence[Any], given: Sequence[Any]) -> None:
            check_captures(current(), kernel, given)
            launcher: Any = kernel.over(shape, on=device_for(place, (), is_in_order=True))
            written = _written(launcher, own, given)
            before = [each.copy() for each in written]
            try:
                launcher(*own, *given)
            finally:
                for each, copy in zip(written, before, strict=True):
                    each[...] = copy

        try:
            taken = self._trial(Launching(launch), values)  # type: ignore[arg-type]
        except KernelError:
            if self._draws:
                raise
            taken = [0]  # the second run raises it, and keeps what was written by then
        try:
            log = [taken.pop()] if self._draws else []
            reals = np.zeros(outputs.count_floats(taken))
            self._run(self._for_floats, place, (*values, *log), reals)
        except CompileError as error:
            if self._draws:
                raise TooLate(
                    f"this loop draws random numbers, and has no adjoint: {error}"
                ) from None
            raise
        return outputs.Stream(place.site, reals, arrays).tied(taken)  # type: ignore[no-any-return]
