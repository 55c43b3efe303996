"""Lowers a phase for one work-item: the host's positions, storage, slots and reports."""

from collections.abc import Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.arithmetic import memory_type
from offload_compiler.llvm.builder import Operand
from offload_compiler.llvm.scalar import ScalarLowering, index
from offload_host import abi
from offload_host.codegen import polling
from offload_host.codegen.counted import as_counted
from offload_host.codegen.workspace import Workspace


class Position(NamedTuple):
    """Of the first work-item in a vector, on the launch's own axes."""

    global_id: Sequence[Operand]
    global_size: Sequence[Operand]
    local_id: Sequence[Operand] = ()
    group_id: Sequence[Operand] = ()
    in_group: Operand = index(0)
    """Its number within the group."""
    private_set: Operand = index(0)
    """Which of the group's sets of private arrays it uses."""


class WorkItemLowering(ScalarLowering):
    def __init__(self, workspace: Workspace, kernel: ir.Kernel, position: Position) -> None:
        super().__init__(workspace.arithmetic, kernel)
        self.workspace = workspace
        self.position = position

    def special(self, op: ir.Op, args: Sequence[Operand]) -> Operand | None:
        b, workspace = self.b, self.workspace
        match op.name:
            case "global_id" | "global_size" | "local_id" | "group_id":
                axes: Sequence[Operand] = getattr(self.position, op.name)
                return axes[int(op.info)]
            case "group_size":
                return workspace.group[int(op.info)]
            case "lane_id":
                return index(0)
            case "subgroup_size":
                return index(workspace.lanes)
            case "shuffle":
                return args[0]
            case "ballot":
                return b.resize(args[0], llvm.I64)
            case "storage":
                return workspace.storage(op, self.position.private_set)
            case "restore" if op.info.is_uniform:
                return b.get(workspace.uniform(op.info).current)
            case "restore":
                stored = b.load(memory_type(op.info.type), self.slot_pointer(op))
                return self.arithmetic.from_memory(stored, op.info.type)
            case "save" if op.info.is_uniform:
                b.set(workspace.uniform(op.info).following, args[0])
            case "save":
                b.store(self.arithmetic.to_memory(args[0], op.info.type), self.slot_pointer(op))
            case "go_on":
                b.set(workspace.next_phase, op.info)
            case "message":
                words = b.reserve(abi.WORD * max(len(args), 1), abi.WORD)
                self._store_words(self.words(op.args), words)
                b.call(workspace.messenger(), llvm.VOID, [index(op.info), words, index(len(args))])
            case _:
                raise AssertionError(f"the host cannot lower {op.name}")
        return None

    def loop(self, loop: ir.Loop) -> None:
        self.spend_ahead(loop)
        super().loop(loop)

    def spend_ahead(self, loop: ir.Loop) -> None:
        if (most := polling.most_rounds(loop, self.ranges)) is None or polling.is_brief(most):
            return
        b, counted = self.b, as_counted(loop)
        ends = [self.operand(counted.start), self.operand(counted.stop)] if counted else []
        if ends and all(end.type == llvm.I64 for end in ends):
            polling.spend(
                self.workspace, b.intrinsic("smax", b.binary("sub", ends[1], ends[0]), index(1))
            )
        else:
            polling.spend(self.workspace, polling.ROUNDS_UNKNOWN)

    def enter_loop(self, loop: ir.Loop) -> None:
        if polling.most_rounds(loop, self.ranges) is None:
            polling.spend(self.workspace, 1)

    def slot_pointer(self, op: ir.Op) -> Operand:
        """A last argument, if there is one, is the distance to the work-item that is meant."""
        start = self.workspace.per_work_item(op.info)
        for distance in op.args[op.name == "save" :]:
            start = self.b.offset(start, self.operand(distance), op.info.type.size)
        return self.b.offset(start, self.position.in_group, op.info.type.size)

    def fault(self, site: int, words: Sequence[Operand]) -> None:
        self._store_words([index(site), *words], self.workspace.fault)
        self.workspace.leave(abi.FAULTED)

    def atomic(self, op: ir.Op, pointer: Operand, values: Sequence[Operand]) -> Operand:
        b = self.b
        if op.args[0].type is ir.types.SHARED:  # a group is one thread
            return self.unlocked(op, pointer, values)
        if (has_copy := self.workspace.has_copy.get(op.args[0])) is None:
            return self.locked(op, pointer, values)
        with b.when(has_copy):
            self.unlocked(op, pointer, values)
        with b.when(b.invert(has_copy)):
            self.locked(op, pointer, values)
        return values[0]  # it is never used

    def locked(self, op: ir.Op, pointer: Operand, values: Sequence[Operand]) -> Operand:
        return super().atomic(op, pointer, values)

    def unlocked(self, op: ir.Op, pointer: Operand, values: Sequence[Operand]) -> Operand:
        old = self.b.load(values[0].type, pointer)
        self.b.store(self.updated(op, old, values), pointer)
        return old

    def _store_words(self, words: Sequence[Operand], pointer: Operand) -> None:
        for number, word in enumerate(words):
            self.b.store(word, self.b.offset(pointer, number * abi.WORD))
