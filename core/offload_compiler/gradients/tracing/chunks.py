"""Runs a long loop as about the square root of its rounds, that many at a time.

The adjoint of one launch logs what all its rounds overwrite. The tape keeps the states between.
"""

import ast
import math
from collections.abc import Callable
from typing import Any

from offload.errors import CompileError
from offload_compiler.gradients.tracing.following import untraced
from offload_compiler.jit import flow, kernels
from offload_compiler.jit.inputs import Run, Values
from offload_compiler.jit.nests import Nest
from offload_compiler.jit.outlines import Outline, makes_container
from offload_compiler.jit.places import Place
from offload_compiler.jit.results import KEPT
from offload_compiler.jit.syntax import PREFIX, expression, jumps_in, replaced
from offload_compiler.jit.widths import magnitude, widths_of

_BOUNDS = tuple(f"{PREFIX}chunk_{name}" for name in ("start", "stop", "step"))
_LONGEST_LOG, _FEWEST_ROUNDS = 1 << 19, 64
_NARROWEST_STEP = 8
"""The log of a loop with smaller steps is about as large as the data that it goes through."""
_WORTH_A_LAUNCH = 256


class TooLate(Exception):
    """A refusal after a region has had effects, so that Python cannot start it again."""


def is_chunk(outline: Outline) -> bool:
    return _BOUNDS[0] in outline.inputs


class Chunks:
    def __init__(self, outline: Outline, region_of: Callable[[Outline], Run]) -> None:
        self._outline, self._steps = outline, dict[Any, int]()
        loop: Any = outline.first
        self._run: Run | None = None
        self._is_chunk = is_chunk(outline)
        assigned, known = flow.assigns(*outline.body), {*outline.inputs, *outline.constants}
        self._carried = flow.exposed(outline.body) & assigned
        if (
            self._is_chunk
            or outline.body[1:]
            or not outline.around.is_counted(loop)
            or loop.orelse
            or any(isinstance(jump, ast.Break) for jump in jumps_in(loop.body))
            or any(map(makes_container, outline.prologue))
            or not self._carried <= known
        ):
            return
        self._rounds = kernels.extents_of(
            untraced(outline), Nest([loop], [], {}, flow.NO_NAMES, False, False)
        )
        self._constants = {k: v for k, v in outline.constants.items() if k in self._carried}
        self._names = (*outline.inputs, *self._constants)
        self._outputs = (*outline.outputs, *sorted(self._carried - {*outline.outputs}))
        rounds = expression(f"{PREFIX}range({', '.join(_BOUNDS)})", loop)
        self._run = region_of(
            outline._replace(
                constants={k: v for k, v in outline.constants.items() if k not in self._carried},
                prologue=[n for n in outline.prologue if not flow.assigns(n) & {*self._constants}],
                body=[replaced(loop, iter=rounds)],
                inputs=(*self._names, *_BOUNDS),
                outputs=self._outputs,
                needed=(outline.needed[0] | self._carried, *outline.needed[1:]),
            )
        )

    def __call__(self, place: Place, values: Values) -> list[Any] | None:
        """None if one launch should run it all."""
        if self._is_chunk or (step := self._step(values)) < _NARROWEST_STEP:
            return None
        if self._run is None:
            if step >= _WORTH_A_LAUNCH:
                raise CompileError("its rounds are not counted, so the tape must see each")
            return None
        rounds = (self._rounds(*values) or [range(0)])[0]
        if len(rounds) < _FEWEST_ROUNDS or len(rounds) * step < _LONGEST_LOG:
            return None
        length = max(math.isqrt(len(rounds)), _LONGEST_LOG // 4 // step)
        variables = dict(zip(self._names, (*values, *self._constants.values()), strict=True))
        taken = [0] + [KEPT] * len(self._outputs)
        for first in range(0, len(rounds), length):
            part = rounds[first : first + length]
            found = self._run(place, (*variables.values(), part.start, part.stop, part.step))
            if found is None:
                raise (TooLate if first else CompileError)(
                    "a later part of this loop has no adjoint"
                )
            for slot, name in enumerate(self._outputs, start=1):
                if found[slot] is not KEPT:
                    taken[slot] = found[slot]
                    variables.update({name: found[slot]} if name in variables else {})
            if found[0]:
                break
        return [found[0], *taken[1 : 1 + len(self._outline.outputs)], *found[len(taken) :]]  # type: ignore[index]

    def _step(self, values: Values) -> int:
        """About how many elements the largest step of a round has."""
        if (key := tuple(map(magnitude, values))) not in self._steps:
            outline = self._outline
            given = dict(zip(outline.inputs, values, strict=True))
            body, own = [*outline.prologue, *outline.body], [outline.first]
            widths = widths_of(outline.around, body, given, own)
            self._steps[key] = max(widths.prange, widths.loop, widths.arrays)
        return self._steps[key]
