"""What all the phases of one variant share: its function, its arguments and its scratch memory."""

import math
from typing import NamedTuple

from offload.backend.target import LARGEST_GROUP
from offload_compiler import ir
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.arithmetic import Arithmetic, memory_type, register_type
from offload_compiler.llvm.builder import Operand, Variable
from offload_compiler.llvm.scalar import index
from offload_host import abi, cpu
from offload_host.codegen import finish
from offload_host.codegen.phases import Slot

_ALIGNMENT = 64
_LARGEST_ON_STACK = 4096
_MOST_ON_STACK = 1 << 15


class Choice(NamedTuple):
    lanes: int
    mask_bits: int
    is_main: bool
    """The other variant is for odd shapes, and is not worth much time to compile."""


class UniformSlot(NamedTuple):
    """Doubled, since later vectors of a phase still restore what the first has already saved."""

    current: Variable
    following: Variable


class Workspace:
    def __init__(
        self, module: llvm.Module, name: str, kernel: ir.Kernel, level: cpu.Level, choice: Choice
    ) -> None:
        params = [llvm.POINTER, llvm.I64, llvm.I64, llvm.POINTER, llvm.POINTER]
        b = self.b = llvm.Builder(
            module, name, llvm.I64, params, finish.attributes(level), (0, 3, 4)
        )
        self._arguments, self.begin, self.end, self.fault, self._scratch = b.params
        self.arithmetic = Arithmetic(b, kernel.math, halves_in_hardware=level.converts_halves)
        self.level = level
        self.lanes, self.mask_bits, self.is_main = choice
        self.margin = max(self.lanes, 16)
        """How many elements a vector may reach past either end of a slot."""
        self.group_size = math.prod(kernel.grid.group or ()) or LARGEST_GROUP
        """At most, if the launch gives it."""
        self.has_fixed_group = kernel.grid.fixed_group is not None
        self.private_sets = 1
        """One for each vector of a group if private arrays must last across barriers."""
        self.scratch_size = 0
        self.next_phase = b.variable(llvm.I64)
        self.status, self.exit = b.variable(llvm.I64), b.label()
        self.has_copy: dict[ir.Value, Operand] = {}
        """For some pointer parameters: whether the chunk has an array of its own behind it."""
        self.rounds_left = b.variable(llvm.I64)
        self.streamed: set[ir.Value] = set()
        self.needs_fence = False
        """Whether some stores pass the caches, and so are not ordered with the others."""
        self.uniforms: dict[Slot, UniformSlot] = {}
        self._offsets: dict[ir.Storage | Slot, int] = {}
        self._on_stack: dict[ir.Storage, Operand] = {}
        self._stack_size = 0
        self.shape = [self._word(llvm.I64, axis) for axis in range(3)]
        sizes = enumerate(kernel.grid.group or (), start=6 - kernel.grid.rank)
        self.group = [index(size) if size else self._word(llvm.I64, at) for at, size in sizes]
        self.params = [
            self.arithmetic.from_memory(self._word(memory_type(param.type), position), param.type)
            for position, param in enumerate(kernel.function.params, start=abi.HEADER_WORDS)
        ]

    def leave(self, status: int) -> None:
        self.b.set(self.status, status)
        self.b.branch(self.exit)

    def messenger(self) -> Operand:
        return self._word(llvm.POINTER, abi.MESSENGER_WORD)

    def storage(self, op: ir.Op, private_set: Operand) -> Operand:
        """A private array has a vector's lanes side by side, element by element."""
        if op.result.type is ir.types.SHARED:
            return self._place(op.info, op.info.size)
        size = op.info.size * self.lanes
        if self.private_sets == 1 and size <= _LARGEST_ON_STACK:  # LLVM can make registers of these
            if op.info not in self._on_stack and self._stack_size + size <= _MOST_ON_STACK:
                self._on_stack[op.info] = self.b.reserve(size)
                self._stack_size += size
            if op.info in self._on_stack:
                return self._on_stack[op.info]
        return self.b.offset(self._place(op.info, size * self.private_sets), private_set, size)

    def per_work_item(self, slot: Slot) -> Operand:
        """A value for each work-item of a group rounded up to a power of two, between margins."""
        count = (1 << (self.group_size - 1).bit_length()) + 2 * self.margin
        start = self._place(slot, count * slot.type.size)
        return self.b.offset(start, self.margin * slot.type.size)

    def uniform(self, slot: Slot) -> UniformSlot:
        if slot not in self.uniforms:
            type = register_type(slot.type)
            self.uniforms[slot] = UniformSlot(self.b.variable(type), self.b.variable(type))
        return self.uniforms[slot]

    def _place(self, owner: ir.Storage | Slot, size: int) -> Operand:
        if owner not in self._offsets:
            self._offsets[owner] = self.scratch_size
            self.scratch_size += size + -size % _ALIGNMENT
        return self.b.offset(self._scratch, self._offsets[owner])

    def _word(self, type: llvm.Type, position: int) -> Operand:
        return self.b.load(type, self.b.offset(self._arguments, position * abi.WORD))
