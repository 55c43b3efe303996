"""The function of one variant: its arguments, and its ways out."""

from offload_compiler import ir
from offload_compiler.analysis.writes import written_parameters
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.arithmetic import Arithmetic, memory_type
from offload_compiler.llvm.builder import Operand
from offload_compiler.llvm.scalar import index
from offload_host import abi
from offload_host.emit import finish
from offload_host.emit.overlap import are_disjoint
from offload_host.emit.queue import Queue
from offload_host.emit.scratch import Scratch
from offload_host.plan.variant import Variant


class Frame:
    def __init__(self, module: llvm.Module, name: str, variant: Variant) -> None:
        kernel, level = variant.kernel, variant.schedule.level
        params = [llvm.POINTER, llvm.I64, llvm.I64, llvm.POINTER, llvm.POINTER]
        b = self.b = llvm.Builder(
            module, name, llvm.I64, params, finish.attributes(level), (0, 3, 4)
        )
        self._arguments, self.begin, self.end, self.fault, memory = b.params
        self.schedule, self.grid = variant.schedule, kernel.grid
        self.scratch = Scratch(b, memory, variant)
        self.arithmetic = Arithmetic(
            b, kernel.math, halves_in_hardware=level.converts_halves, is_cpu=True
        )
        self.next_phase = b.variable(llvm.I64)
        self.status, self.exit = b.variable(llvm.I64), b.label()
        self.has_copy: dict[ir.Value, Operand] = {}
        """For some pointer parameters: whether the thread has an array of its own behind it."""
        self.originals: dict[ir.Value, Operand] = {}
        """And the pointers that they were given."""
        self.accumulators: dict[tuple[ir.Value, int], llvm.Variable] = {}
        """For some elements of those arrays."""
        self.arena: Operand | None = None
        """The address of the thread's, if the kernel allocates."""
        self.queue: Queue
        """Only if the variant defers work-items."""
        self.until_poll = b.variable(llvm.I64)
        self.needs_fence = False
        """Whether some stores are non-temporal, and so not ordered with the others."""
        self.shape = [self._word(llvm.I64, axis) for axis in range(3)]
        if axes := variant.schedule.axes:
            self.shape[-len(axes) :] = [self.shape[axis - len(axes)] for axis in axes]
        self.packed = b.variable(llvm.I64)
        """Where on the last axis the panel starts whose copy is at hand."""
        b.set(self.packed, -1)
        sizes = enumerate(kernel.grid.group or (), start=6 - kernel.grid.rank)
        self.group = [index(size) if size else self._word(llvm.I64, at) for at, size in sizes]
        self.params = [
            self.arithmetic.from_memory(self._word(memory_type(param.type), position), param.type)
            for position, param in enumerate(kernel.function.params, start=abi.HEADER_WORDS)
        ]
        self.are_disjoint = llvm.constant(llvm.I1, 0)
        versions = (version for phase in variant.phases for version in phase.versions)
        if variant.phases[0].overlaps or any(version.disjoint for version in versions):
            self.are_disjoint = are_disjoint(
                b, kernel, self.params, written_parameters(kernel.function)
            )

    def leave(self, status: int) -> None:
        self.b.set(self.status, status)
        self.b.branch(self.exit)

    def messenger(self) -> Operand:
        return self._word(llvm.POINTER, abi.MESSENGER_WORD)

    def _word(self, type: llvm.Type, position: int) -> Operand:
        return self.b.load(type, self.b.offset(self._arguments, position * abi.WORD))
