"""From prepared kernels to a module for a printer, and the facts that their launches need."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from offload.backend import lowered
from offload_compiler import ir
from offload_compiler.analysis.uses import used_values
from offload_compiler.gpu.lowering.base import names_reached
from offload_compiler.gpu.lowering.locks import LOCKS
from offload_compiler.gpu.needs import float_needs, storages
from offload_compiler.gpu.pipeline import FOR_PRINTERS, Prepared, each_version, lower
from offload_compiler.gpu.printing.export import Exporter, Source
from offload_compiler.gpu.printing.traits import PrinterTraits
from offload_compiler.ir.types import F32, F64, GLOBAL, SHARED
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.manager import run_passes
from offload_compiler.pipeline import Analysis

_FORMATS = {GLOBAL: "P", F32: "f", F64: "d"}


class Unprinted(NamedTuple):
    """A kernel, with nothing decided that depends on what a device lacks."""

    prepared: ir.Kernel
    sources: Sequence[Source]
    lowered: ir.Kernel
    """For the device that its facts were made for."""


Facts = dict[str, dict[str, Any]]


def describe(
    kernels: Mapping[str, Analysis], traits: PrinterTraits, *, is_whole: bool
) -> tuple[dict[str, Unprinted], Facts]:
    found: dict[str, Unprinted] = {}

    def add(symbol: str, prepared: Prepared) -> dict[str, Any]:
        kernel = lower(prepared.kernel, traits)
        function, used = kernel.function, used_values(kernel.function)
        given: dict[Source, ir.Type] = {
            n: p.type for n, p in enumerate(function.params) if p in used
        }
        for op in ir.operations([function.body]):
            if op.name == "parameter" and op.info != LOCKS:
                given[op.operator] = op.result.type
        found[symbol] = Unprinted(prepared.kernel, list(given), kernel)
        added: Mapping[Any, Source] = prepared.prologue.added
        uses_subgroups = not ir.SUBGROUP_OPS.isdisjoint(names_reached(function))
        return prepared.prologue.facts() | {
            "parameters": [(added.get(s, s), _FORMATS.get(t, "q")) for s, t in given.items()],
            "signals": True,
            "needs": sorted(float_needs(prepared.kernel) | set(["subgroups"] * uses_subgroups)),
            "shared_bytes": sum(s.size + -s.size % 8 for s in storages(kernel, SHARED)),
            "dynamic_shared_bytes": 0,
        }

    return found, each_version(kernels, traits, add, is_whole=is_whole)


def as_module(
    kernels: Mapping[str, Unprinted], traits: PrinterTraits, *, are_lowered: bool = False
) -> lowered.Module:
    """`are_lowered`: `describe` was given these very traits."""
    exporter = Exporter(traits)
    for name, (prepared, sources, kernel) in kernels.items():
        kernel = kernel if are_lowered else lower(prepared, traits)
        kernel = remove_dead_code(run_passes(FOR_PRINTERS, kernel, traits))
        exporter.add(name, kernel.function, sources)
    return exporter.module()
