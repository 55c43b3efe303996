"""Launches a region's kernel, and gathers its results."""

import ast
import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from offload.errors import KernelError
from offload_compiler.api.kernel import Kernel
from offload_compiler.jit import kernels
from offload_compiler.jit.inputs import Values
from offload_compiler.jit.kernels import Options
from offload_compiler.jit.nests import Nest, bounds_of, counter_of
from offload_compiler.jit.outlines import Outline
from offload_compiler.jit.places import Place
from offload_compiler.jit.results import KEPT, REDUCTIONS, Cells, Outbox
from offload_compiler.jit.shortcuts import Shortcut, reading
from offload_compiler.jit.syntax import find
from offload_compiler.stdlib.results import GROUPS

RAISED = -1
"""In place of an exit's number. The exception then follows the outputs."""
Lines = tuple[list[str], list[str]]
"""For a shortcut: those that launch, and those that gather the results."""


class InOrderLaunch:
    def __init__(self, outline: Outline, kernel: Kernel, has_results: bool) -> None:
        self._kernel, self._has_results = kernel, has_results
        self._count, self._is_eager = len(outline.outputs), bool(outline.eager & {*outline.outputs})
        self._spare: list[Outbox] = []
        """A launch takes one out, so that threads do not share it."""

    def __call__(self, place: Place, values: Values) -> list[Any]:
        if not self._has_results:
            place.run_in_order(self._kernel, (), values)
            return [0] + [KEPT] * self._count
        try:
            outbox = self._spare.pop()
        except IndexError:
            outbox = Outbox(self._count)
        outbox.given = values
        try:
            place.run_in_order(self._kernel, (outbox.words,), values)
        except (KernelError, KeyboardInterrupt) as error:
            if not self._is_eager:
                raise
            return [RAISED, *outbox.take_numbers()[1:], error]
        taken = outbox.take()
        self._spare.append(outbox)
        return taken

    def written_out(self, shortcut: Shortcut, place: Place, taken: Sequence[Any]) -> Lines | None:
        if self._is_eager:
            return None
        launcher = shortcut.calling(self._kernel.over(1, on=place.device))
        if not self._has_results:
            return [f"{launcher}({shortcut.inputs})"], [f"return [0{', KEPT' * self._count}]"]
        shortcut.names["spare"] = self._spare
        launch = ["try: box = spare.pop()", "except IndexError: return general(place, values)"]
        launch += ["box.given = values", f"{launcher}(box.words, {shortcut.inputs})"]
        return launch, reading(taken)


class ParallelLaunch:
    def __init__(
        self, outline: Outline, nest: Nest, given: Mapping[str, Any], options: Options
    ) -> None:
        self._outline, self._options = outline, options
        self.ranges = kernels.extents_of(outline, nest)
        self.failures: dict[Hashable, str] = {}
        """Why it cannot serve, by the inputs' types."""
        constants = outline.constants
        self._starts = {n: type(given.get(n, constants.get(n))) for n in nest.reductions}
        self.nest, self._has_results = nest, kernels.has_results(outline, nest.last)
        self._sums = "sum" in nest.reductions.values()
        slots = {name: 1 + number for number, name in enumerate(outline.outputs)}
        self._counters = [
            (slots[name], axis)
            for axis, name in enumerate(map(counter_of, nest.loops))
            if name in slots and name not in nest.last
        ]
        self._reduced = [
            (
                slots.get(name),
                outline.inputs.index(name) if name in given else None,
                constants.get(name),
            )
            for name in nest.reductions
        ]
        self._spare: list[tuple[Outbox | None, list[Cells], list[Any]]] = []

    @functools.cached_property
    def _kernel(self) -> Kernel:
        return kernels.in_parallel(self._outline, self.nest, self._starts, self._options)

    @functools.cached_property
    def _in_groups(self) -> Kernel:
        outline, nest = self._outline, self.nest
        return kernels.in_parallel(outline, nest, self._starts, self._options, has_groups=True)

    @property
    def description(self) -> str:
        nest = self.nest
        text = "a prange" if nest.is_promised else "its rounds are proved independent"
        if nest.loops[1:]:
            text += f"; one launch over {', '.join(map(counter_of, nest.loops))}"
        return text + "".join(f"; {name} is a {kind}" for name, kind in nest.reductions.items())

    def __call__(
        self, place: Place, values: Values, ranges: Sequence[range], shape: tuple[int, ...]
    ) -> list[Any]:
        taken = [0] + [KEPT] * len(self._outline.outputs)
        if 0 in shape:
            return taken
        if self._has_results or self._reduced:
            try:
                spare = self._spare.pop()
            except IndexError:
                spare = self._new_cells(place)
            outbox, cells, own = spare
            if self._sums and place.keeps_arrays:
                device: Any = place
                device.run_in_parallel(self._in_groups, shape, own, values, GROUPS[len(shape)])
            else:
                place.run_in_parallel(self._kernel, shape, own, values)
            taken = taken if outbox is None else outbox.take_numbers()
            for each, (slot, position, constant) in zip(cells, self._reduced, strict=True):
                result = each.take(constant if position is None else values[position])
                if slot is not None:
                    taken[slot] = result
            self._spare.append(spare)
        else:
            place.run_in_parallel(self._kernel, shape, (), values)
        for slot, axis in () if taken[0] else self._counters:
            taken[slot] = ranges[axis][-1]
        return taken

    def _new_cells(self, place: Place) -> tuple[Outbox | None, list[Cells], list[Any]]:
        outbox = Outbox(len(self._outline.outputs)) if self._has_results else None
        kinds, wraps = self.nest.reductions.values(), self._options.overflow == "wrap"
        cells = [Cells(REDUCTIONS[kind], place.widest_float, wraps=wraps) for kind in kinds]
        own = [outbox.front] if outbox else []
        return outbox, cells, own + [a for each in cells for a in (each.integers, each.floats)]

    def written_out(
        self, shortcut: Shortcut, place: Place, ranges: Sequence[range]
    ) -> Lines | None:
        if self._has_results or not all(ranges):
            return None
        launcher = shortcut.calling(self._kernel.over(tuple(map(len, ranges)), on=place.device))
        shortcut.tests += self._tests_of_ranges(shortcut, ranges)
        items = ["0"] + ["KEPT"] * len(self._outline.outputs)
        for slot, axis in self._counters:
            items[slot] = shortcut.refer(ranges[axis][-1])
        if not self._reduced:
            return [f"{launcher}({shortcut.inputs})"], [f"return [{', '.join(items)}]"]
        shortcut.names["spare"], gather = self._spare, []
        launch = ["try: cells = spare.pop()", "except IndexError: return general(place, values)"]
        for number, (output, position, constant) in enumerate(self._reduced):
            before = shortcut.refer(constant) if position is None else f"v{position}"
            gather.append(f"r{number} = cells[1][{number}].take({before})")
            if output is not None:
                items[output] = f"r{number}"
        gather += ["spare.append(cells)", f"return [{', '.join(items)}]"]
        return [*launch, f"{launcher}(*cells[2], {shortcut.inputs})"], gather

    def _tests_of_ranges(self, shortcut: Shortcut, ranges: Sequence[range]) -> list[str]:
        """That they are the same again: by the integers and the shapes, if those are all."""
        outline, tests = self._outline, []
        bounds = [bound for loop in self.nest.loops for bound in bounds_of(loop) if bound]
        given = dict(zip(outline.inputs, enumerate(shortcut.values), strict=True))
        calls = find(ast.Call, bounds)
        measured = [n.value for n in find(ast.Attribute, bounds) if n.attr in ("shape", "size")]
        measured += [a for call in calls if outline.around.callee(call) is len for a in call.args]
        for node in find(ast.Name, bounds):
            number, value = given.get(node.id, (0, None))
            if type(value) is int:
                tests.append(f"v{number} == {shortcut.refer(value)}")
            elif type(value) is np.ndarray and node in measured:
                tests.append(f"v{number}.shape == {shortcut.refer(value.shape)}")
            elif not (node.id in outline.constants or any(node is call.func for call in calls)):
                return [
                    f"{shortcut.refer(self.ranges)}({shortcut.inputs}) == {shortcut.refer(ranges)}"
                ]
        return tests
