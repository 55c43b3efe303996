"""LLVM IR for a device that we do not know. It calls what the plugin's prelude defines."""

from collections.abc import Iterable, Sequence

import llvmlite.binding as binding

from offload.backend import LlvmDialect, LlvmModule
from offload.errors import CompileError
from offload_compiler import ir
from offload_compiler.gpu.dialect import Dialect
from offload_compiler.llvm.builder import I32, I64, VOID, Builder, Module, Operand, constant

_MARK = '"offload-kernel"'


class PortableDialect(Dialect):
    keeps_calls = False

    def __init__(self, given: LlvmDialect) -> None:
        self.convention = given.kernel_convention
        self.stack_space, self.constant_space = given.stack_space, given.constant_space
        self.device_scope, self.group_scope = given.device_scope, given.group_scope
        self.has_halves = given.converts_float16
        self.adds_floats_atomically = given.adds_floats_atomically

    def attributes(self, module: Module, group: Sequence[int] | None, is_chosen: bool) -> list[str]:
        sizes = [f'"offload-group-size"="{",".join(map(str, group))}"'] if group else []
        return [_MARK, *sizes]

    def local_id(self, b: Builder, dimension: int) -> Operand:
        return b.call("offload.local_id", I32, [constant(I32, dimension)])

    def group_id(self, b: Builder, dimension: int) -> Operand:
        return b.call("offload.group_id", I32, [constant(I32, dimension)])

    def barrier(self, b: Builder) -> None:
        b.call("offload.barrier", VOID, [], attributes="convergent")

    def lane_id(self, b: Builder) -> Operand:
        return b.call("offload.lane_id", I32, [])

    def subgroup_size(self, b: Builder) -> Operand:
        return b.call("offload.subgroup_size", I32, [])

    def shuffle(self, b: Builder, value: Operand, lane: Operand, lanes: Operand) -> Operand:
        return b.call("offload.shuffle", I32, [value, lane], attributes="convergent")

    def ballot(self, b: Builder, condition: Operand, lanes: Operand) -> Operand:
        return b.call("offload.ballot", I64, [condition], attributes="convergent")


def with_prelude(text: str, externals: Iterable[ir.External], dialect: LlvmDialect) -> LlvmModule:
    """It needs no target machine, so our LLVM need not know the triple."""
    context = binding.create_context()

    def parse(source: str) -> binding.ModuleRef:
        parsed = binding.parse_assembly(source, context)
        parsed.triple, parsed.data_layout = dialect.triple, dialect.data_layout
        return parsed

    with parse(text) as module:
        kernels = tuple(
            f.name for f in module.functions if _MARK.encode() in b" ".join(f.attributes)
        )
        try:
            for library in (dialect.prelude, *(external.llvm or "" for external in externals)):
                module.link_in(parse(library))
            module.verify()
        except RuntimeError as error:
            raise CompileError(f"the plugin's prelude or dialect is not valid: {error}") from None
        for function in module.functions:
            if not function.is_declaration and function.name not in kernels:
                function.linkage = "internal"
        return LlvmModule(str(module), kernels)
