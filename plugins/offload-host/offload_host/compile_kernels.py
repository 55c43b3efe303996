"""Compiles kernels for the host: plans them, transforms them, and emits them."""

import pickle
from collections.abc import Iterator, Mapping, Sequence

from offload.backend.target import ENTRY
from offload_compiler import ir
from offload_compiler.ir.printer import format_kernel
from offload_host import cpu
from offload_host.emit.finish import loadable
from offload_host.emit.module import emit_module
from offload_host.options import Options
from offload_host.pipeline import variants_of
from offload_host.plan.variant import Variant
from offload_host.scheduling.faults import safety
from offload_host.scheduling.reach import reaches
from offload_host.tuning.recipe import Recipe, with_recipe

_PLAIN = ir.PURE - {"storage"} | {"load", "store", "check"}
_MOST_FUSED = 64


def compile_kernels(kernels: Mapping[str, ir.Kernel], options: Options) -> bytes:
    planned = {symbol: variants_of(kernel, options) for symbol, kernel in kernels.items()}
    return compile_planned(planned, options.cpu)


def compile_planned(planned: Mapping[str, Sequence[Variant]], level: cpu.Level) -> bytes:
    return loadable(emit_module(planned, level), level)


def compile_tunable(kernel: ir.Kernel, options: Options) -> bytes:
    """With a recipe, unless the user chose the schedule or another might change a result."""
    variants = variants_of(kernel, options)
    code = compile_planned({ENTRY: variants}, options.cpu)
    operations = list(ir.operations([kernel.function.body]))
    if options.lanes is not None or any(map(_is_tied_to_lanes, operations)):
        return code
    sizes = [a.position + 1 + n for a in kernel.arrays for n in range(2 * a.rank)]
    pickled = pickle.dumps((kernel._replace(sites=()), variants[0].schedule))
    rows = reaches(variants[0])
    family = f"{kernel.math} {options.cpu.name}" if _suits_fusion(kernel, operations) else ""
    recipe = Recipe(
        sizes, len(operations), rows, safety(variants[0]) if rows else None, family, pickled
    )
    return with_recipe(code, recipe)


def _suits_fusion(kernel: ir.Kernel, operations: Sequence[ir.Op]) -> bool:
    """Whether it mostly moves data, and rounds alike whatever is computed ahead of it."""
    is_plain = all(op.name in _PLAIN and op.info != ir.FUSED for op in operations)
    is_light = len(operations) <= _MOST_FUSED and not any(ir.loops(kernel.function.body.body))
    return is_plain and is_light and kernel.math != "fast"


def _is_tied_to_lanes(op: ir.Op) -> bool:
    """Or to this process, as an address of Numba's is."""
    adds_floats = op.name in ir.COLLECTIVES and any(arg.type.is_float for arg in op.args)
    return adds_floats or op.name in ir.SUBGROUP_OPS or op.name in ("external", "message", "notify")


def listings(kernel: ir.Kernel, options: Options) -> dict[str, str]:
    variants = variants_of(kernel, options)
    module = emit_module({ENTRY: variants}, options.cpu)
    return {"ir": describe(variants), "llvm": module.text(), "assembly": module.assembly()}


def describe(variants: Sequence[Variant]) -> str:
    return "\n".join(_versions(variants))


def _versions(variants: Sequence[Variant]) -> Iterator[str]:
    for variant in variants:
        for number, phase in enumerate(variant.phases):
            words = [str(variant.schedule)]
            words += [f"phase {number}"] * (len(variant.phases) > 1)
            words += [f"after {phase.collective.name}"] if phase.collective else []
            words += ["leader only"] * phase.is_for_leader
            versions = {
                f"{phase.rows} rows jammed": phase.jammed,
                "speculative": phase.speculative,
                "speculative, for one work-item": phase.scalar_speculative,
                "general, lane by lane" if phase.is_lane_by_lane else "general": phase.general,
                "resumed": phase.resumed,
            }
            for name, version in versions.items():
                if version is not None:
                    yield f"# {', '.join([*words, name])}\n{format_kernel(version)}"
