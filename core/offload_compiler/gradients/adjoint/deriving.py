"""The way from a kernel to one of its derivatives.

The kernel is first optimised with its math functions sealed, so what is differentiated is small.
The derivative then goes through the same passes, as any kernel does.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from offload.backend.target import GridKind
from offload_compiler import ir, pipeline
from offload_compiler.analysis.ranges import LARGEST_AXIS
from offload_compiler.analysis.writes import written_parameters
from offload_compiler.frontend.frame import Translation
from offload_compiler.gradients.adjoint.activity import Activity
from offload_compiler.gradients.adjoint.adjoint import Adjoint, Cells, adjoint_of
from offload_compiler.gradients.adjoint.collisions import refuse_collisions
from offload_compiler.gradients.adjoint.extremes import extremes_in, round_alike
from offload_compiler.gradients.adjoint.hulls import join_views
from offload_compiler.gradients.adjoint.indices import Windows
from offload_compiler.gradients.adjoint.jumps import with_jumps
from offload_compiler.gradients.adjoint.layouts import Axes, use_own_layouts
from offload_compiler.gradients.adjoint.memory import WRITING, Memory
from offload_compiler.gradients.adjoint.parts import cut_to_part
from offload_compiler.gradients.adjoint.pruning import prune
from offload_compiler.gradients.adjoint.replay import Replay
from offload_compiler.gradients.adjoint.reverse import Problem
from offload_compiler.gradients.adjoint.sealing import Library
from offload_compiler.gradients.adjoint.segments import Cutter, State
from offload_compiler.gradients.adjoint.serial import serialise
from offload_compiler.gradients.adjoint.shadows import Shadows
from offload_compiler.gradients.adjoint.storage import name_storage_once
from offload_compiler.gradients.adjoint.structure import structured
from offload_compiler.gradients.adjoint.tangent import with_tangents
from offload_compiler.gradients.adjoint.totals import update_totals
from offload_compiler.gradients.adjoint.tree import Repeat, operations, transfers, walk
from offload_compiler.gradients.adjoint.writes import mark_writes, spell_out_atomics, unmark_writes
from offload_compiler.gradients.derivations import Derivation, Part, Setting, Zeros
from offload_compiler.gradients.totals import copies_on
from offload_compiler.ir.types import F64, GLOBAL, I64
from offload_compiler.passes.checks import remove_checks
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.manager import observe
from offload_compiler.passes.rewrite import Rewriter
from offload_compiler.passes.simplify import simplify


class Program(NamedTuple):
    """A kernel whose math functions are sealed."""

    kernel: ir.Kernel
    library: Library
    request: pipeline.Request
    translation: Translation


def translated(request: pipeline.Request, order: int, *, is_apart: bool) -> Program:
    kernel, unit, translation = pipeline.translate(request, derivatives=order)
    library = Library(unit, kernel)
    kernel = library.seal(kernel)._replace(apart="offered" if is_apart else "")
    return simplified(Program(kernel, library, request, translation))


def simplified(program: Program) -> Program:
    kernel = pipeline.simplest_form(program.kernel, program.library.unit)
    return program._replace(kernel=name_storage_once(kernel)._replace(apart=""))


def lowered(program: Program, name: str) -> pipeline.Analysis:
    library = program.library
    kernel = library.unseal(remove_dead_code(simplify(program.kernel)))
    kernel = kernel.with_function(ir.Function(name, kernel.function.params, kernel.function.body))
    request = program.request._replace(may_assume_apart=False, mark=None)
    whole = pipeline.Translated(kernel, library.unit, program.translation)
    return pipeline.lower(request, whole, is_derived=True)


def derive(program: Program, derivation: Derivation, grid: GridKind) -> Program:
    mode, setting, shadowed, part, totalled, zeros = derivation
    if mode == "primal":
        kernel = serialise(program.kernel) if setting.is_serial else program.kernel
        kernel = _silenced(_Silencer().kernel(kernel))
    elif mode == "tangent":
        marked = _marked(program.kernel, setting, keeps_own_sums=True)
        shadows = ShadowParameters(marked, shadowed, has_cells=False)
        kernel = refuse_collisions(shadows.kernel, setting.watched, program.library)
        kernel = shadows.finished(
            with_tangents(kernel, shadows.given, program.library, is_nested=zeros == "nested")
        )
    else:
        reversible = Reversible(program, setting, shadowed, totalled, zeros)
        body, replay, _ = reversible.adjoint(part, finds_extremes=mode == "extremes")
        is_whole = not (part.halo or part.gathered)
        if mode == "adjoint" and is_whole and reversible.cut_long_loops(replay):
            body = reversible.adjoint(part).body
        kernel = reversible.kernel if mode == "extremes" else reversible.parameters.kernel
        kernel, pointers = join_views(body, kernel, reversible.shadows_of_inputs(), part.hulls)
        params = kernel.function.params
        body = cut_to_part(body, part, pointers, grid.rank, params, setting, program.library)
        kernel = kernel.with_function(with_jumps(kernel.function.name, params, body))
        cells = reversible.parameters.cells
        lengths = dict(cells[reversible.leaves[leaf]] for leaf in totalled)
        kernel = update_totals(kernel, lengths, copies_on(program.request.backend))
        if mode == "adjoint":
            given = reversible.parameters.given
            kernel = refuse_collisions(kernel, setting.watched, program.library, given)
        kernel = _silenced(reversible.parameters.finished(program.library.with_sites(kernel)))
    observe(mode, kernel := kernel._replace(grid=grid))
    return program._replace(kernel=kernel)


class _Silencer(Rewriter):
    def op(self, op: ir.Op) -> None:
        if op.name != "message":
            super().op(op)


def _silenced(kernel: ir.Kernel) -> ir.Kernel:
    """A site that sends messages would keep it off the fast path."""
    quiet = [
        s._replace(kind="Exception") if s.kind in ("print", "host_call") else s
        for s in kernel.sites
    ]
    return kernel._replace(sites=quiet)


def leaf_parameters(kernel: ir.Kernel) -> list[ir.Value]:
    return [kernel.function.params[position] for position in kernel.argument_positions()]


def _marked(kernel: ir.Kernel, setting: Setting, *, keeps_own_sums: bool = False) -> ir.Kernel:
    kernel = spell_out_atomics(
        serialise(kernel) if setting.is_serial else kernel, setting.contended
    )
    leaves = leaf_parameters(kernel)
    overlapping = {leaves[leaf] for group in setting.overlaps for leaf in group}
    marked = mark_writes(kernel, setting, overlapping, keeps_own_sums=keeps_own_sums)
    return remove_dead_code(round_alike(marked))


def aliases(kernel: ir.Kernel, setting: Setting) -> list[list[ir.Value]]:
    """The groups of arrays through which a write can be read. Others are independent inputs."""
    params, leaves = kernel.function.params, leaf_parameters(kernel)
    written = {params[position] for position in written_parameters(kernel.function)}
    groups = ([leaves[leaf] for leaf in group] for group in setting.overlaps)
    return [group for group in groups if not written.isdisjoint(group)]


class ShadowParameters:
    """A kernel with further parameters, for the shadows of some of its leaves."""

    def __init__(
        self,
        kernel: ir.Kernel,
        shadowed: Sequence[int],
        totalled: Sequence[int] = (),
        *,
        has_cells: bool,
    ) -> None:
        """`has_cells`: a scalar's shadow is an array to sum into, and not a scalar."""
        params, positions = list(kernel.function.params), kernel.argument_positions()
        arrays, known = {array.position: array for array in kernel.arrays}, dict(kernel.known)
        self.given: dict[ir.Value, ir.Value] = {}
        self.cells: dict[ir.Value, Cells] = {}
        self._layouts: dict[ir.Value, Axes] = {}
        for leaf in shadowed:
            at, own = len(params), params[position := positions[leaf]]
            if (array := arrays.get(position)) is not None and leaf not in totalled:
                axes = params[position + 1 : position + 1 + 2 * array.rank]
                params += [ir.Value(GLOBAL), *(ir.Value(I64) for _ in axes)]
                arrays[at] = array._replace(position=at)
                known |= {at + n: known[position + n] for n in range(1, 1 + array.rank)}
                self._layouts[params[at]] = dict(zip(axes, params[at + 1 :], strict=True))
            elif has_cells:
                params += ir.Value(GLOBAL), ir.Value(I64), ir.Value(I64)
                arrays[at], known[at + 1] = ir.ArrayParameter(at, 1, F64.size), (1, LARGEST_AXIS)
                self.cells[own] = params[at], params[at + 1]
            else:
                params.append(ir.Value(own.type))
            self.given[own] = params[at]
        function = ir.Function(kernel.function.name, params, kernel.function.body)
        self.kernel = kernel._replace(function=function, known=known, arrays=[*arrays.values()])

    def finished(self, derived: ir.Kernel) -> ir.Kernel:
        own = dict(zip(self.kernel.function.params, derived.function.params, strict=False))
        layouts = {
            own[shadow]: {own[theirs]: own[its] for theirs, its in axes.items()}
            for shadow, axes in self._layouts.items()
            if shadow in own
        }
        return use_own_layouts(unmark_writes(derived), layouts)


class Reversible:
    """A kernel as a tree, with all that has been found out about it."""

    def __init__(
        self,
        program: Program,
        setting: Setting,
        shadowed: Sequence[int],
        totalled: Sequence[int] = (),
        zeros: Zeros = "strict",
    ) -> None:
        self._zeros = zeros
        self.kernel = kernel = remove_checks(_marked(program.kernel, setting), is_in_bounds=True)
        self.parameters = ShadowParameters(kernel, shadowed, totalled, has_cells=True)
        self.leaves, params = leaf_parameters(kernel), kernel.function.params
        prune(body := structured(kernel.function), params)
        memory = Memory(body, params, groups := aliases(kernel, setting))
        self.activity = Activity(body, memory, self.parameters.given, program.library)
        self._shadows = Shadows(self.activity, self.parameters.given)
        self._shadows.add_to(body)
        self.body, self.memory = body, Memory(body, self.parameters.kernel.function.params, groups)
        self._library, self._has_long_windows = program.library, setting.has_long_windows
        self._accesses = [op for op in operations(body.steps) if op.name in ("load", *WRITING)]
        passed = {value for step in walk(body.steps) for value, _ in transfers(step)}
        ops = (op for op in operations(body.steps) if op.name not in ("load", "locate"))
        passed.update(arg for op in ops for arg in op.args[op.name in WRITING :])
        self.direct = {*params} - passed - {array for group in groups for array in group}
        """The arguments that are reached in no other way."""
        self._groups, self._is_alone = groups, setting.is_alone
        self._segments: dict[Repeat, State] = {}
        self.extremes = extremes_in(body, self.memory, self.activity)
        self.windows = Windows(kernel, self._accesses, self.direct)

    def _inputs(self) -> list[ir.Op]:
        """The loads of arguments' elements that are never written."""
        constants = self.windows.constants if self._has_long_windows else {}
        written = {(op.args[0], constants.get(op)) for op in self._accesses if op.name != "load"}
        loads = (op for op in self._accesses if op.name == "load" and op.args[0] in self.direct)
        return [op for op in loads if (op.args[0], constants.get(op)) not in written]

    def shadows_of_inputs(self) -> dict[int, ir.Value]:
        """By their leaves."""
        given, loaded = self.parameters.given, {op.args[0] for op in self._inputs()}
        return {
            n: given[own] for n, own in enumerate(self.leaves) if own in loaded and own in given
        }

    def problem(self, part: Part) -> Problem:
        muted = {self.leaves[leaf] for leaf in part.muted}
        inputs = {op: op.args[0] not in muted for op in self._inputs()}
        given = self.body, self.activity, self._shadows, self._library, self.kernel.grid.rank
        return Problem(*given, inputs, part.is_last, self.extremes, self._segments)

    def cut_long_loops(self, replay: Replay) -> bool:
        """Whether there are any, for that replay."""
        kernel, given = self.parameters.kernel, self.parameters.given
        cutter = Cutter(self.body, replay, kernel, self._shadows, is_alone=self._is_alone)
        if cutter.states:
            self.memory = Memory(self.body, kernel.function.params, self._groups)
            self.activity = Activity(self.body, self.memory, given, self._library)
            self._segments = cutter.states
        return bool(cutter.states)

    def adjoint(self, part: Part, *, finds_extremes: bool = False) -> Adjoint:
        cells = self.parameters.cells if part.is_last and not finds_extremes else {}
        problem = self.problem(part)._replace(finds_extremes=finds_extremes, zeros=self._zeros)
        params = (self.kernel if finds_extremes else self.parameters.kernel).function.params
        return adjoint_of(problem, self.memory, params, cells)
