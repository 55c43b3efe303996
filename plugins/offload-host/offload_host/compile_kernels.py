"""Compiles kernels for the host: plans them, transforms them, and emits them."""

from collections.abc import Iterator, Mapping, Sequence

from offload.backend.target import ENTRY
from offload_compiler import ir
from offload_compiler.ir.printer import format_kernel
from offload_host.emit.finish import loadable
from offload_host.emit.module import emit_module
from offload_host.options import Options
from offload_host.pipeline import variants_of
from offload_host.plan.variant import Variant


def compile_kernels(kernels: Mapping[str, ir.Kernel], options: Options) -> bytes:
    planned = {symbol: variants_of(kernel, options) for symbol, kernel in kernels.items()}
    return loadable(emit_module(planned, options.cpu), options.cpu)


def listings(kernel: ir.Kernel, options: Options) -> dict[str, str]:
    variants = variants_of(kernel, options)
    module = emit_module({ENTRY: variants}, options.cpu)
    return {"ir": describe(variants), "llvm": module.text(), "assembly": module.assembly()}


def describe(variants: Sequence[Variant]) -> str:
    return "\n".join(_versions(variants))


def _versions(variants: Sequence[Variant]) -> Iterator[str]:
    for variant in variants:
        for number, phase in enumerate(variant.phases):
            words = [f"{variant.form.lanes} lanes" if variant.form.lanes > 1 else "scalar"]
            words += [f"phase {number}"] * (len(variant.phases) > 1)
            words += [f"after {phase.collective.name}"] if phase.collective else []
            words += ["leader only"] * phase.is_for_leader
            versions = {
                f"{phase.rows} rows jammed": phase.jammed,
                "speculative": phase.speculative,
                "speculative, for one work-item": phase.scalar_speculative,
                "general, lane by lane" if phase.is_lane_by_lane else "general": phase.general,
            }
            for name, version in versions.items():
                if version is not None:
                    yield f"# {', '.join([*words, name])}\n{format_kernel(version)}"
