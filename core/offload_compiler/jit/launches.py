"""Launches a region's kernel, and gathers its results."""

import ast
import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from offload.errors import KernelError
from offload_compiler.api.kernel import Kernel
from offload_compiler.jit import flow, kernels
from offload_compiler.jit.inputs import Values
from offload_compiler.jit.kernels import Options
from offload_compiler.jit.nests import Nest, counter_of
from offload_compiler.jit.outlines import Outline
from offload_compiler.jit.places import Place
from offload_compiler.jit.results import KEPT, REDUCTIONS, Cells, Outbox
from offload_compiler.jit.syntax import find, root_of

RAISED = -1
"""In place of an exit's number. The exception then follows the outputs."""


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


class ParallelLaunch:
    def __init__(
        self, outline: Outline, nest: Nest, given: Mapping[str, Any], options: Options
    ) -> None:
        self._outline, self._options, self.loops = outline, options, nest.loops
        self.ranges = kernels.extents_of(outline, nest)
        self.failures: dict[Hashable, str] = {}
        """Why it cannot serve, by the inputs' types."""
        constants = outline.constants
        self._starts = {n: type(given.get(n, constants.get(n))) for n in nest.reductions}
        self._nest, self._has_results = nest, kernels.has_results(outline, nest.last)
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
        return kernels.in_parallel(self._outline, self._nest, self._starts, self._options)

    @property
    def description(self) -> str:
        nest = self._nest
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
        cells = [Cells(REDUCTIONS[k], place.widest_float) for k in self._nest.reductions.values()]
        own = [outbox.front] if outbox else []
        return outbox, cells, own + [a for each in cells for a in (each.integers, each.floats)]

    def is_repeatable(self, values: Values) -> bool:
        """Whether a plain loop only fills arrays from others, so that it can start again."""
        body, around = self._nest.body, self._outline.around
        if any(map(around.is_prange, self.loops)):
            return False
        items: list[ast.Subscript] = find(ast.Subscript, body)
        filled = [item.value for item in items if isinstance(item.ctx, ast.Store)]
        updates = [node.target for node in find(ast.AugAssign, body)]
        written = set(map(root_of, filled))
        read = {n.id for n in find(ast.Name, body) if n not in filled} | {*map(root_of, updates)}
        given = dict(zip(self._outline.inputs, values, strict=True))
        is_opaque = any(
            not around.builtin(call).startswith(("math.", "builtins.", "numpy.")) or call.keywords
            for call in find(ast.Call, body)
        )
        if is_opaque or written & read or not written <= given.keys() - flow.assigns(*body):
            return False
        if any(
            isinstance(node, ast.Subscript) or root_of(node) not in self._nest.reductions
            for node in updates
        ):
            return False
        others = [v for name, v in given.items() if name in read and not np.isscalar(v)]
        return all(type(v) is np.ndarray for v in others) and not any(
            np.may_share_memory(given[name], other) for name in written if name for other in others
        )
