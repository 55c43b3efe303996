"""Lowers a phase for one work-item: the host's positions, storage, slots and reports."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.arithmetic import memory_type
from offload_compiler.llvm.builder import Operand
from offload_compiler.llvm.scalar import ScalarLowering, index
from offload_host import abi
from offload_host.emit import polling
from offload_host.emit.cache_hints import prefetch_line
from offload_host.emit.contraction import contracted
from offload_host.emit.conversions import is_truncation, truncate
from offload_host.emit.frame import Frame
from offload_host.emit.overlap import all_of
from offload_host.plan.restarts import before_effects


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
    def __init__(
        self, frame: Frame, kernel: ir.Kernel, position: Position, restart: str = ""
    ) -> None:
        """`restart` is the label of what scalar speculative code falls back on."""
        super().__init__(frame.arithmetic, kernel)
        self.frame = frame
        self.position = position
        self.lane: Operand | None = None
        """Which of a vector's work-items this is, while they run one by one."""
        self._restart = restart
        self._may_restart = before_effects(kernel) if restart else frozenset()
        self._usual: dict[tuple[Operand, Operand, bool], Operand] | None = None
        """The indices that have been wrapped and checked on every path to here."""

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        outer, self._usual = self._usual, dict(self._usual or {})
        super().statements(statements)
        self._usual = outer

    def op(self, op: ir.Op) -> None:
        if is_truncation(op):
            self.values[op.result] = truncate(self.frame, op, self.operand(op.args[0]))
        elif (fused := contracted(self.arithmetic, self.kernel, op, self.operand)) is not None:
            self.values[op.result] = fused
        elif op.name == "select" and op.result.type.is_integer:
            self.values[op.result] = self.b.select_unpredictably(*map(self.operand, op.args))
        elif op.name == "unpredictable":
            self.values[op.result] = self.operand(op.args[0])
        elif op.name in ir.ACCESSES:
            with self.b.accessing(self.region(op)):
                super().op(op)
        else:
            super().op(op)

    def jump(self, jump: ir.Jump) -> None:
        if jump.when and jump.when.source and jump.when.source.name == "unpredictable":
            self.assign(jump.target.results, jump.args)
            self.b.branch_unpredictably(self.operand(jump.when), self.ends[jump.target])
        else:
            super().jump(jump)

    def region(self, op: ir.Op) -> str | None:
        """A name for the memory that it accesses, if no other name's overlaps it."""
        base, params = op.args[0], self.function.params
        if base.source and base.source.name == "cast" and base.source.args[0].type.is_pointer:
            base = base.source.args[0]  # a private array, as a vector of rounds sees it
        if base.source is not None and base.source.name == "storage":
            return self.frame.scratch.name_of(base.source.storage)
        if self.kernel.disjoint and base in params:
            return f"region 0/array {params.index(base)}"
        has_regions = self.frame.arena is not None and base.type is ir.types.GLOBAL
        return f"region {op.access.region}" if has_regions else None

    def checked_index(
        self, op: ir.Op, axis: int, report: Callable[[ir.Op], None] | None = None
    ) -> Operand:
        if self._usual is None or self.is_in_bounds(op, axis):
            return super().checked_index(op, axis, report)
        at, is_checked = ir.Address.of(op), op.access.site is not None
        given, extent = self.operand(at.indices[axis]), self.operand(at.extents[axis])
        if (key := (given, extent, is_checked)) not in self._usual:
            if op in self._may_restart and self.ranges[at.indices[axis]][1] > 0:
                self._require(self.b.compare("ult", given, extent))
                self._usual[key] = given
            else:
                self._usual[key] = super().checked_index(op, axis, report)
        return self._usual[key]

    def _require(self, holds: Operand) -> None:
        self.b.branch_if(self.b.invert(holds), self._restart, likely=False)

    def access(self, op: ir.Op, values: Sequence[Operand] | None = None) -> Operand | None:
        if op.name == "load_if":
            return self._load_if(op)
        if op.name != "atomic_row":
            return super().access(op, values)
        first = self.element(op)
        for number, value in enumerate(ir.Address.of(op).operands):
            self.atomic(op, self.b.offset(first, number * op.element.size), [self.operand(value)])
        return None

    def _load_if(self, op: ir.Op) -> Operand:
        """Every index is tested, since what proved it may have been the condition."""
        b, at, stored = self.b, ir.Address.of(op), memory_type(op.element)
        offset, are_usual = self.operand(at.offset), []
        for axis in zip(at.indices, at.extents, at.strides, strict=True):
            given, extent, stride = map(self.operand, axis)
            offset = b.binary("add", offset, b.binary("mul", given, stride))
            are_usual.append(b.compare("ult", given, extent))
        loaded, done, usual = b.variable(stored), b.label(), dict(self._usual or {})
        with b.when(b.invert(all_of(b, are_usual)), rarely=True):
            b.set(loaded, llvm.constant(stored, 0))
            with b.when(self.operand(at.operands[0])):
                b.set(loaded, b.load(stored, self.element(op)))
            b.branch(done)
        self._usual = usual
        b.set(loaded, b.load(stored, self.pointer(op, offset)))
        b.start(done)
        return self.arithmetic.from_memory(b.get(loaded), op.element)

    def special(self, op: ir.Op, args: Sequence[Operand]) -> Operand | None:
        b, frame = self.b, self.frame
        match op.name:
            case "global_id" | "global_size" | "local_id" | "group_id":
                axes: Sequence[Operand] = getattr(self.position, op.name)
                return axes[op.number]
            case "group_size":
                return frame.group[op.number]
            case "lane_id":
                return index(0)
            case "subgroup_size":
                return index(frame.schedule.lanes)
            case "shuffle":
                return args[0]
            case "ballot":
                return b.resize(args[0], llvm.I64)
            case "storage":
                return frame.scratch.storage(op, self.position.private_set)
            case "arena":
                return frame.arena
            case "restore" if op.slot.is_uniform:
                return b.get(frame.scratch.uniform(op.slot).current)
            case "restore":
                stored = b.load(memory_type(op.slot.type), self.slot_pointer(op))
                return self.arithmetic.from_memory(stored, op.slot.type)
            case "save" if op.slot.is_uniform:
                b.set(frame.scratch.uniform(op.slot).following, args[0])
            case "save":
                b.store(self.arithmetic.to_memory(args[0], op.slot.type), self.slot_pointer(op))
            case "go_on":
                b.set(frame.next_phase, op.number)
            case "fence":
                b.fence("seq_cst", "")
            case "speculate":
                pass
            case "require":
                self._require(args[0])
            case "require_below":
                self._require(b.compare("ult", *args))
            case "are_disjoint":
                return frame.are_disjoint
            case "has_copies":
                return all_of(b, list(frame.has_copy.values()))
            case "is_packed":
                return b.compare("eq", b.get(frame.packed), self.position.global_id[-1])
            case "note_packed":
                b.set(frame.packed, self.position.global_id[-1])
            case "defer":
                frame.queue.add([*map(self.arithmetic.to_memory, args, (a.type for a in op.args))])
            case "prefetch":
                prefetch_line(b, b.offset(args[0], args[1]))
            case "poll":
                polling.spend(frame, args[0])
            case "notify":
                with b.when(args[0], rarely=True):
                    words = b.reserve(abi.WORD * len(args), abi.WORD)
                    self._store_words(args[1:], words)
                    b.call(
                        b.convert("inttoptr", index(op.number), llvm.POINTER), llvm.VOID, [words]
                    )
            case "message":
                words = b.reserve(abi.WORD * max(len(args), 1), abi.WORD)
                self._store_words(self.words(op.args), words)
                b.call(frame.messenger(), llvm.VOID, [index(op.number), words, index(len(args))])
            case _:
                raise AssertionError(f"the host cannot lower {op.name}")
        return None

    def pointer(self, op: ir.Op, offset: Operand) -> Operand:
        if op.args[0].type is ir.types.PRIVATE and self.lane is not None:
            b, within = self.b, self.b.binary("mul", self.lane, op.element.size)
            offset = b.binary("add", b.binary("mul", offset, self.frame.schedule.lanes), within)
        return super().pointer(op, offset)

    def slot_pointer(self, op: ir.Op) -> Operand:
        """A last argument, if there is one, is the distance to the work-item that is meant."""
        start = self.frame.scratch.per_work_item(op.slot)
        for distance in op.args[op.name == "save" :]:
            start = self.b.offset(start, self.operand(distance), op.slot.type.size)
        return self.b.offset(start, self.position.in_group, op.slot.type.size)

    def fault(self, site: int, words: Sequence[Operand]) -> None:
        self.record_fault(site, words)
        self.frame.leave(abi.FAULTED)

    def record_fault(self, site: int, words: Sequence[Operand]) -> None:
        self._store_words([index(site), *words], self.frame.fault)

    def atomic(self, op: ir.Op, pointer: Operand, values: Sequence[Operand]) -> Operand:
        b = self.b
        if op.args[0].type is ir.types.SHARED or op.access.hint == "copied":  # no other thread's
            return self.unlocked(op, pointer, values)
        if (has_copy := self.frame.has_copy.get(op.args[0])) is None:
            return self.locked(op, pointer, values)
        done = b.label()
        with b.when(b.invert(has_copy), rarely=True):  # a lock costs far more than the jump
            self.locked(op, pointer, values)
            b.branch(done)
        self.unlocked(op, pointer, values)
        b.start(done)
        return values[0]  # it is never used

    def locked(self, op: ir.Op, pointer: Operand, values: Sequence[Operand]) -> Operand:
        old = super().atomic(op, pointer, values)
        if op.access.overflow is not None:
            with self.b.when(self._overflows(op, old, values[0]), rarely=True):
                self._report_overflow(op, old, values[0])
        return old

    def unlocked(self, op: ir.Op, pointer: Operand, values: Sequence[Operand]) -> Operand:
        b = self.b
        old = b.load(values[0].type, pointer)
        if op.access.overflow is None:
            b.store(self.updated(op, old, values), pointer)
            return old
        done = b.label()
        with b.when(self._overflows(op, old, values[0]), rarely=True):
            if (original := self.frame.originals.get(op.args[0])) is None:
                self._report_overflow(op, old, values[0])
            else:  # the copy is full, but the array may have room
                copy = self.operand(op.args[0])
                here, start = (b.convert("ptrtoint", p, llvm.I64) for p in (pointer, copy))
                self.locked(op, b.offset(original, b.binary("sub", here, start)), values)
                b.branch(done)
        b.store(self.updated(op, old, values), pointer)
        b.start(done)
        return old

    def _overflows(self, op: ir.Op, old: Operand, term: Operand) -> Operand:
        name = f"llvm.{'s' if op.element.is_signed else 'u'}add.with.overflow.{old.type.suffix}"
        both = self.b.call(name, llvm.structure([old.type, llvm.I1]), [self.b.freeze(old), term])
        return self.b.field(both, 1, llvm.I1)

    def _report_overflow(self, op: ir.Op, *terms: Operand) -> None:
        assert op.access.overflow is not None
        self.fault(op.access.overflow, [self.arithmetic.to_word(v, op.element) for v in terms])

    def _store_words(self, words: Sequence[Operand], pointer: Operand) -> None:
        for number, word in enumerate(words):
            self.b.store(word, self.b.offset(pointer, number * abi.WORD))
