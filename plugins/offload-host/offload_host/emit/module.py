"""A kernel's LLVM module: its variants, and the function that describes them."""

from collections.abc import Mapping, Sequence

from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.codegen import Effort, Optimised
from offload_compiler.llvm.outlining import outline_stretches
from offload_compiler.llvm.scalar import index
from offload_host import abi, cpu
from offload_host.emit import finish
from offload_host.emit.frame import Frame
from offload_host.emit.traversal import emit_variant
from offload_host.plan.variant import Variant


def emit_module(kernels: Mapping[str, Sequence[Variant]], level: cpu.Level) -> Optimised:
    module = llvm.Module()
    for symbol, variants in kernels.items():
        _add_kernel(module, symbol, variants, level)
    has_scalar = any(
        main.schedule.lanes == 1 or main.phases[0].scalar_speculative
        for main, *_ in kernels.values()
    )
    return finish.optimise(module, level, Effort(level=2, vectorise_loops=has_scalar))


def _add_kernel(
    module: llvm.Module, symbol: str, variants: Sequence[Variant], level: cpu.Level
) -> None:
    describe = llvm.Builder(module, symbol, llvm.VOID, [llvm.POINTER], finish.attributes(level))
    for variant in variants:
        frame = Frame(module, f"{symbol}.{variant.name}", variant)
        emit_variant(frame, variant)
        outline_stretches(frame.b)
        start = abi.VARIANTS.index(variant.name) * abi.VARIANT.itemsize
        facts = {
            "entry": llvm.Operand(llvm.POINTER, f'@"{frame.b.name}"'),
            "lanes": index(variant.schedule.lanes),
            "grain": index(variant.grain),
            "scratch_size": index(frame.scratch.size),
        }
        for field, value in facts.items():
            place = start + abi.offset_of(abi.VARIANT, field)
            describe.store(value, describe.offset(describe.params[0], place))
    axes, grid = variants[0].schedule.axes, variants[0].kernel.grid
    whole = {
        "lanes_axis": len(axes) - 1 - axes[-1] if axes else 0,
        "has_groups": bool(grid.group),
        "outermost_axis": axes[0] if axes else 0,
    }
    for field, number in whole.items():
        place = abi.offset_of(abi.DESCRIPTION, field)
        describe.store(index(int(number)), describe.offset(describe.params[0], place))
    describe.finish()
