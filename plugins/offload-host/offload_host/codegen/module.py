"""A kernel's LLVM module: its variants, and the function that describes them."""

from collections.abc import Mapping

from offload_compiler import ir
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.codegen import Effort, Optimised
from offload_compiler.llvm.scalar import index
from offload_host import abi
from offload_host.codegen import finish, strategy
from offload_host.codegen.profile import profile
from offload_host.codegen.traversal import lower_variant
from offload_host.codegen.workspace import Choice, Workspace
from offload_host.target import Options


def build(kernels: Mapping[str, ir.Kernel], options: Options) -> Optimised:
    module = llvm.Module()
    lanes = [_add_kernel(module, name, kernel, options) for name, kernel in kernels.items()]
    return finish.optimise(module, options.cpu, Effort(level=2, vectorise_loops=1 in lanes))


def _add_kernel(module: llvm.Module, symbol: str, kernel: ir.Kernel, options: Options) -> int:
    work, level = profile(kernel), options.cpu
    lanes = strategy.lanes_for(kernel, work, options)
    widths = {"vector": lanes} if lanes > 1 else {}
    # With no group, the launch's shape may turn out too narrow, or too small, for vectors.
    may_not_fill = kernel.grid.group is None and (work.has_loops or kernel.grid.rank > 1)
    if lanes == 1 or (may_not_fill and options.lanes is None):
        widths["scalar"] = 1

    describe = llvm.Builder(module, symbol, llvm.VOID, [llvm.POINTER], finish.attributes(level))
    for name, width in widths.items():
        choice = Choice(width, strategy.mask_bits(work, level), is_main=width == lanes)
        workspace = Workspace(module, f"{symbol}.{name}", kernel, level, choice)
        lower_variant(workspace, kernel, work)
        facts = {
            "entry": llvm.Operand(llvm.POINTER, f'@"{symbol}.{name}"'),
            "lanes": index(width),
            "grain": index(strategy.grain(kernel, work, width)),
            "scratch_size": index(workspace.scratch_size),
        }
        for field, value in facts.items():
            place = abi.VARIANTS.index(name) * abi.VARIANT.itemsize + abi.offset_of(
                abi.VARIANT, field
            )
            describe.store(value, describe.offset(describe.params[0], place))
    describe.finish()
    return lanes
