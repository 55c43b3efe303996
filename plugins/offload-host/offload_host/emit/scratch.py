"""Where a variant keeps private and shared arrays, and the values that cross a barrier."""

import math
from typing import NamedTuple

from offload.backend.target import LARGEST_GROUP
from offload_compiler import ir
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.arithmetic import register_type
from offload_compiler.llvm.builder import Operand, Variable
from offload_host.plan.variant import Variant

_ALIGNMENT = 64
_LARGEST_ON_STACK = 4096
_MOST_ON_STACK = 1 << 15


class UniformSlot(NamedTuple):
    """Doubled, since later vectors of a phase still restore what the first has already saved."""

    current: Variable
    following: Variable


class Scratch:
    def __init__(self, b: llvm.Builder, memory: Operand, variant: Variant) -> None:
        grid, lanes = variant.kernel.grid, variant.schedule.lanes
        self._b, self._memory, self._lanes = b, memory, lanes
        self.size = 0
        """The bytes that the runtime must provide."""
        self.margin = max(lanes, 16)
        """How many elements a vector may reach past either end of a slot."""
        self.group_size = math.prod(grid.group or ()) or LARGEST_GROUP
        """At most, if the launch gives it."""
        self.private_sets = 1
        """One for each vector of a group if private arrays must last across barriers."""
        if grid.group and len(variant.phases) > 1:
            self.private_sets = math.prod(grid.group[:-1]) * -(-grid.group[-1] // lanes)
            if grid.fixed_group is None:  # each row starts a vector of its own
                self.private_sets = self.group_size // (1 if grid.group[1:] else lanes)
        self._uniforms: dict[ir.Slot, UniformSlot] = {}
        self._offsets: dict[ir.Storage | ir.Slot, int] = {}
        self._on_stack: dict[ir.Storage, Operand] = {}
        self._stack_size = 0
        self._names: dict[ir.Storage, str] = {}

    def storage(self, op: ir.Op, private_set: Operand) -> Operand:
        """A private array has a vector's lanes side by side, element by element."""
        if op.result.type is ir.types.SHARED:
            return self._place(op.storage, op.storage.size)
        size = op.storage.size * self._lanes
        if self.private_sets == 1 and size <= _LARGEST_ON_STACK:  # LLVM can make registers of these
            if op.storage not in self._on_stack and self._stack_size + size <= _MOST_ON_STACK:
                self._on_stack[op.storage] = self._b.reserve(size)
                self._stack_size += size
            if op.storage in self._on_stack:
                return self._on_stack[op.storage]
        return self._b.offset(self._place(op.storage, size * self.private_sets), private_set, size)

    def name_of(self, storage: ir.Storage) -> str:
        return self._names.setdefault(storage, f"storage {len(self._names)}")

    def per_work_item(self, slot: ir.Slot) -> Operand:
        """A value for each work-item of a group rounded up to a power of two, between margins."""
        count = (1 << (self.group_size - 1).bit_length()) + 2 * self.margin
        start = self._place(slot, count * slot.type.size)
        return self._b.offset(start, self.margin * slot.type.size)

    def uniform(self, slot: ir.Slot) -> UniformSlot:
        if slot not in self._uniforms:
            type = register_type(slot.type)
            self._uniforms[slot] = UniformSlot(self._b.variable(type), self._b.variable(type))
        return self._uniforms[slot]

    def _place(self, owner: ir.Storage | ir.Slot, size: int) -> Operand:
        if owner not in self._offsets:
            self._offsets[owner] = self.size
            self.size += size + -size % _ALIGNMENT
        return self._b.offset(self._memory, self._offsets[owner])
