"""From a Python function to a checked kernel in the IR, and the passes that it goes through."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any, NamedTuple

from offload import forks
from offload.backend.target import GridKind
from offload.errors import CompileError, located_error
from offload.launch.signature import Signature
from offload.launch.variant import Extent
from offload.races.survey import summarise
from offload.runtime import timing
from offload_compiler import ir
from offload_compiler.analysis.aliased_updates import gains_from_apart_arguments
from offload_compiler.analysis.divergence import across_group
from offload_compiler.analysis.footprint import footprint_of
from offload_compiler.analysis.interrupted_updates import (
    Interruptions,
    interruptions_in,
    refuse_plain_stores,
    refuse_shared_update,
)
from offload_compiler.analysis.rows import row_axes
from offload_compiler.analysis.traffic import traffic_of
from offload_compiler.analysis.uses import names_in
from offload_compiler.analysis.writes import written_parameters
from offload_compiler.api.captures import Captures
from offload_compiler.api.extents import Rows, Wanted
from offload_compiler.frontend import functions
from offload_compiler.frontend.entry import Entry
from offload_compiler.frontend.frame import Translation, Unit
from offload_compiler.garbage import collecting_seldom
from offload_compiler.interrupts import keeping_interrupts
from offload_compiler.lower.fusion import fuse_maps
from offload_compiler.lower.in_place import assign_in_place
from offload_compiler.lower.memories import separate_memories
from offload_compiler.lower.memory_order import check_memory_order
from offload_compiler.lower.plain_loops import make_loops_plain
from offload_compiler.lower.selections import fuse_filters
from offload_compiler.passes.atomic_updates import chosen_updates, make_updates_atomic
from offload_compiler.passes.canonicalise import canonicalise_loops
from offload_compiler.passes.catch import catch_faults
from offload_compiler.passes.checks import remove_checks
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.drop_out import drop_out
from offload_compiler.passes.flatten import flatten_branches
from offload_compiler.passes.fuse_sums import fuse_running_sums
from offload_compiler.passes.guard_float_range import guard_float_range
from offload_compiler.passes.hoist_old_values import hoist_old_values
from offload_compiler.passes.inline import inline_calls, refuse_many_copies
from offload_compiler.passes.jumps import thread_jumps
from offload_compiler.passes.manager import Pass, check_names, run_passes
from offload_compiler.passes.move_arrays import move_arrays
from offload_compiler.passes.narrow import narrow_integers
from offload_compiler.passes.placement import place_blocks
from offload_compiler.passes.pool_storage import pool_storage
from offload_compiler.passes.promote import promote_arrays
from offload_compiler.passes.prove_arithmetic import prove_arithmetic
from offload_compiler.passes.recursion import lower_recursion
from offload_compiler.passes.reductions import recognise_reductions
from offload_compiler.passes.regions import mark_regions
from offload_compiler.passes.simplify import simplify
from offload_compiler.passes.unroll import unroll_loops
from offload_compiler.passes.unsigned_ints import compute_unsigned
from offload_compiler.passes.waive_overflow import waive_overflow, waived_sites

_MEMORY_ORDER: Pass[()] = Pass("memory-order", check_memory_order, is_required=True)
_UNSIGNED_INTS: Pass[()] = Pass("unsigned-ints", compute_unsigned, is_required=True)
_FLOAT_RANGE: Pass[()] = Pass("float-range", guard_float_range, is_required=True)
_WAIVE_OVERFLOW: Pass[()] = Pass("waive-overflow", waive_overflow, is_required=True)
"""These four settle the front end's marks, while calls are still calls."""
_CONTROL: tuple[Pass[()], ...] = (
    Pass("catch", catch_faults, is_required=True),
    Pass("recursion", lower_recursion, is_required=True),
)
"""They inline the kernels that need them."""
_PLACEMENT: Pass[()] = Pass("placement", place_blocks)
_FOR_STORAGE: tuple[Pass[()], ...] = (
    Pass("move-arrays", move_arrays, is_required=True),
    Pass("pool-storage", pool_storage, is_required=True),
)
ON_ARRAYS: tuple[Pass[()], ...] = (
    Pass("separate-memories", separate_memories, is_required=True),
    Pass("fuse-maps", fuse_maps),
    Pass("fuse-filters", fuse_filters),
    Pass("in-place", assign_in_place),
    Pass("plain-loops", make_loops_plain, is_required=True),
)
_TO_LOOPS: tuple[Pass[()], ...] = (Pass("inline", inline_calls, is_required=True), *ON_ARRAYS)
_TO_MEMORY: tuple[Pass[()], ...] = (
    _PLACEMENT,
    *_FOR_STORAGE,
    Pass("hoist-old-values", hoist_old_values, is_required=True),
)
LOWERINGS = (*_TO_LOOPS, *_TO_MEMORY)
OPTIMISATIONS: tuple[Pass[()], ...] = (
    Pass("regions", mark_regions),
    Pass("thread-jumps", thread_jumps),
    Pass("prove-arithmetic", prove_arithmetic),  # while the branches still tell what holds
    Pass("flatten", flatten_branches),
    Pass("simplify", simplify),
    Pass("canonicalise", canonicalise_loops),
    Pass("fuse-sums", fuse_running_sums),  # while short loops are still loops
    Pass("unroll", unroll_loops),
    Pass("simplify", simplify),
    Pass("promote", promote_arrays),
    Pass("canonicalise", canonicalise_loops),  # a counter may have been in a private array
    Pass("flatten", flatten_branches),  # a branch may have lost its only effect
    Pass("prove-arithmetic", prove_arithmetic),
    Pass("fuse-sums", fuse_running_sums),  # a sum may have been in a private array
    Pass("remove-checks", remove_checks),
    Pass("dead-code", remove_dead_code),
    Pass("reductions", recognise_reductions),
)
"""For every target, after LOWERINGS."""
FOR_GPUS: tuple[Pass[()], ...] = (Pass("narrow", narrow_integers),)
_DROP_OUT: Pass[()] = Pass("drop-out", drop_out, is_required=True)
"""Only where the optimisations leave a barrier that some work-items would miss."""
_ATOMIC_UPDATES = Pass("atomic-updates", make_updates_atomic, is_required=True)
"""After OPTIMISATIONS, for the updates that a launch's work-items may share."""
PASSES = (
    _MEMORY_ORDER,
    _FLOAT_RANGE,
    _UNSIGNED_INTS,
    _WAIVE_OVERFLOW,
    *_CONTROL,
    *LOWERINGS,
    _DROP_OUT,
    *OPTIMISATIONS,
    _ATOMIC_UPDATES,
    *FOR_GPUS,
)

_EXTRA_RECURSION = 4000
_lock = forks.awaited_lock()
"""A child forked in mid-compilation would inherit LLVM's locks taken, and its state half made."""


class Request(NamedTuple):
    function: Any
    signature: Mapping[str, Signature]
    captures: Captures
    grid: GridKind
    backend: str
    checked: bool
    math: str
    library: Callable[[str, str, str], Any]
    """Finds a math function by its name, the mode and the backend."""
    interpreted: bool = False
    overflow: str = "default"
    wanted: Wanted | None = None
    """The extents that were asked for so far. None if the code is for any arguments."""
    extents: Mapping[Extent, int] = {}
    """Those that are constants."""
    shared_bytes: int = 0
    may_assume_apart: bool = False
    """Whether a launch whose arrays overlap can be given other code."""
    mark: Callable[[ir.Kernel], ir.Kernel] | None = None
    """An instrument's pass."""
    fails_before_assigning: bool = False
    may_go_to_numba: bool = False
    """If it is of one of Numba's functions: whether a refusal would lose it no threads."""


class Translated(NamedTuple):
    kernel: ir.Kernel
    unit: Unit
    translation: Translation


class Analysis(NamedTuple):
    kernel: ir.Kernel
    written: list[int]
    """The arrays that it may write, by position among the scalar and array arguments."""
    uses_atomics: bool
    translation: Translation
    numba_functions: list[Any]
    with_calls: ir.Kernel
    """The kernel before any call was inlined."""
    rules: tuple[str, bool, str, frozenset[int]]
    """For the interpreter: `overflow`, `checked`, `math`, and the sites that are waived."""
    rows: Rows
    waived: frozenset[str] = frozenset()
    """The premises that its code for a GPU must do without."""
    shared: frozenset[int] = frozenset()
    """The updates that have been made atomic."""
    interruptions: Interruptions = MappingProxyType({})

    def metadata(self) -> dict[str, Any]:
        """What a launch on any device must know."""
        return {
            "sites": list(self.kernel.sites),
            "written": self.written,
            "uses_atomics": self.uses_atomics,
            "traffic": traffic_of(self.kernel),
            "atomic_updates": sorted(self.shared),
        }

    def races(self, *, with_folders: bool = True) -> dict[str, Any]:
        """What `offload.races` judges its launches by."""
        (rank, group, _), footprint = self.kernel.grid, footprint_of(self.kernel, with_folders)
        return summarise(footprint, rank, group, {a.position: a.rank for a in self.kernel.arrays})

    def with_atomic(self, shared: frozenset[int]) -> "Analysis":
        if not shared:
            return self
        for update in chosen_updates(self.kernel, shared):
            refuse_shared_update(update, self.interruptions)
        kernel = _ATOMIC_UPDATES(self.kernel, shared)
        return self._replace(kernel=kernel, with_calls=kernel, uses_atomics=True, shared=shared)


@contextmanager
def compiling(name: str) -> Iterator[None]:
    """Allows deep recursion: a long sum is a deep tree, and each level takes several frames."""
    with timing.compiling(timing.Subject(name)), keeping_interrupts(), _lock, collecting_seldom():
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _EXTRA_RECURSION)
        try:
            yield
        except CompileError as error:
            raise error.with_traceback(None) from None  # the compiler's frames would bury it
        except RecursionError:
            raise CompileError(
                f"{name} is nested too deeply to compile; split its longest expression"
            ) from None
        finally:
            sys.setrecursionlimit(limit)


def analyse_for_any_launch(request: Request) -> Analysis:
    """With the fewest axes that the kernel names, and with groups only if it needs them."""
    wanted: list[GridKind] = []
    try:
        return analyse(request, wanted)
    except CompileError:
        if not wanted or request.grid.fixed_group:
            raise
    return analyse_for_any_launch(request._replace(grid=wanted[-1]))


def analyse(request: Request, wanted_grids: list[GridKind] | None = None) -> Analysis:
    translated = translate(request, wanted_grids)
    if request.may_go_to_numba and translated.unit.numba and not request.captures.generators:
        refuse_many_copies(translated[0].function)
    return lower(request, translated)


def translate(
    request: Request, wanted_grids: list[GridKind] | None = None, derivatives: int = 0
) -> Translated:
    """`derivatives`: how many will be taken of it."""

    def library(name: str) -> Any:
        return request.library(name, request.math, request.backend)

    check_names("", PASSES)
    unit = Unit(request.captures, request.grid, request.backend, library, functions.call)
    unit.wanted_grids = [] if wanted_grids is None else wanted_grids
    unit.checked, unit.interpreted = request.checked, request.interpreted
    unit.math, unit.shared_bytes = request.math, request.shared_bytes
    unit.overflow, unit.derivative_order = request.overflow, derivatives
    unit.is_region = request.fails_before_assigning
    entry = Entry(request.wanted, request.extents)
    function, translation = entry.translate(unit, request.function, request.signature)
    sites = list(unit.sites)
    with_calls = ir.Kernel(
        function, request.grid, request.math, sites, entry.known, unit.aligned, entry.arrays
    )._replace(fails_before_assigning=request.fails_before_assigning)
    return Translated(_MEMORY_ORDER(with_calls), unit, translation)


def settle_marks(kernel: ir.Kernel) -> ir.Kernel:
    return _WAIVE_OVERFLOW(_UNSIGNED_INTS(_FLOAT_RANGE(kernel)))


def simplest_form(kernel: ir.Kernel, unit: Unit) -> ir.Kernel:
    """What is differentiated: a kernel with no marks, after the passes that all targets share."""
    lowered = run_passes(LOWERINGS, lower_recursion(catch_faults(kernel), keeps_floats_apart=True))
    return _with_groups_together(lowered, may_drop_out=unit.has_bare_return)


def lower(request: Request, translated: Translated, *, is_derived: bool = False) -> Analysis:
    """`is_derived`: its statements are not the user's, though they have the user's lines."""
    with_calls, unit, translation = translated
    array_of_pointer = {at: n for n, at in enumerate(with_calls.argument_positions())}
    waived = waived_sites(_UNSIGNED_INTS(with_calls)) if unit.interpreted else frozenset()
    with_calls = run_passes(_CONTROL, settle_marks(with_calls))
    offer = with_calls._replace(apart="offered") if request.may_assume_apart else with_calls
    kernel = run_passes(_TO_LOOPS, offer)
    interruptions = {} if is_derived else interruptions_in(kernel.function)
    kernel = run_passes(_TO_MEMORY, request.mark(kernel) if request.mark else kernel)
    written = [array_of_pointer[at] for at in written_parameters(kernel.function)]
    uses_atomics = "atomic" in names_in(kernel.function)
    kernel = _with_groups_together(kernel, may_drop_out=unit.has_bare_return)
    if kernel.apart == "offered" and gains_from_apart_arguments(kernel.function):
        kernel = kernel._replace(apart="assumed")
    if kernel.apart == "assumed":
        with_calls = with_calls._replace(apart="assumed")
    refuse_plain_stores(kernel, interruptions)
    return Analysis(
        kernel,
        written,
        uses_atomics,
        translation,
        unit.numba_functions,
        with_calls,
        (request.overflow, request.checked, request.math, waived),
        [(array_of_pointer[array.position], axis) for array, axis in row_axes(kernel)],
        interruptions=interruptions,
    )


def place(kernel: ir.Kernel) -> ir.Kernel:
    return run_passes((*ON_ARRAYS, _PLACEMENT, *_FOR_STORAGE), kernel)


def optimise(kernel: ir.Kernel) -> ir.Kernel:
    kernel = run_passes(OPTIMISATIONS, kernel)
    if (placed := _PLACEMENT(kernel)) is kernel:  # more sizes may be known by now
        return kernel
    return run_passes((*_FOR_STORAGE, *OPTIMISATIONS), placed)


def _with_groups_together(lowered: ir.Kernel, *, may_drop_out: bool) -> ir.Kernel:
    """With no `return`, a barrier that some miss is far more often a slip than a wish."""
    kernel = optimise(lowered)
    if may_drop_out and _divided_collective(kernel.function) is not None:
        kernel = optimise(_DROP_OUT(lowered))
    if (op := _divided_collective(kernel.function)) is not None:
        raise located_error(
            op.site.filename,
            op.site.line,
            op.site.excerpt,
            f"only some work-items of a group may reach this {op.name}(): a condition or a loop's "
            "length differs among them",
            f"let every work-item reach the {op.name}() or return, and guard the work around it",
        )
    return kernel


def _divided_collective(function: ir.Function) -> ir.Op | None:
    collectives = (op for op in ir.operations([function.body]) if op.name in ir.COLLECTIVES)
    return next((op for op in collectives if across_group(function).waiting_at[op]), None)
