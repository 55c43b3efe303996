"""Make atomics of 64 bits from those of 32, for a device that has only those.

    %1: int64 = atomic<add> %x[%i], %v          loop:
                                                  if the lock for %x[%i] can be taken:
                                                    %1 = load; store (add %1, %v); release it

All that a work-item does with a lock lies within one round, so the lanes of a subgroup that go in
step cannot wait for each other. Sums whose results no one reads need no lock: they carry.
"""

from offload.backend.lowered import LOCK_BYTES
from offload_compiler import ir
from offload_compiler.analysis.uses import used_values
from offload_compiler.gpu.lowering.atomics import check_aligned, updated
from offload_compiler.gpu.lowering.base import RELAXED, Lowering, Place
from offload_compiler.gpu.traits import Traits
from offload_compiler.ir.expression import Expression
from offload_compiler.ir.types import GLOBAL, I64, PRIVATE, U32, U64

LOCKS = "locks"
"""The parameter that points to them."""


def _is_wide(op: ir.Op) -> bool:
    is_atomic = op.name == "atomic" or (op.name == "load" and op.access.hint == RELAXED)
    return is_atomic and op.element.bits == 64 and op.args[0].type is not PRIVATE


def _wide_atomics(function: ir.Function) -> list[tuple[ir.Op, bool]]:
    """Its helpers' too, each with whether its result is read."""
    operations, used = list(ir.operations([function.body])), used_values(function)
    inner = [each for op in operations if op.name == "call" for each in _wide_atomics(op.callee)]
    return inner + [(op, op.result in used) for op in operations if _is_wide(op)]


class Locks(Lowering[Traits]):
    concerns = frozenset({"atomic", "load"})
    _only_carries: bool

    def has_work(self) -> bool:
        if not (super().has_work() and (wide := _wide_atomics(self.source.function))):
            return False
        if not self.is_helper:  # a sum with no lock would spoil what holds one
            self._only_carries = all(
                op.access.atomic == "add" and op.element.is_integer and not is_read
                for op, is_read in wide
            )
        return not self.traits.has_wide_atomics()

    def for_helper(self, kernel: ir.Kernel) -> "Locks":
        inner = Locks(kernel, self.traits, self.helpers)
        inner._only_carries = self._only_carries
        return inner

    def op(self, op: ir.Op) -> None:
        if not _is_wide(op):
            super().op(op)
            return
        check_aligned(op, self.source)
        at, self.builder.exact = ir.Address.of(op), True
        base, offset, values = self.of(at.base), self.byte_offset(at), [*map(self.of, at.operands)]
        low, high = (self.place(base, U32, offset + half) for half in (0, 4))
        if self._only_carries:
            term = values[0].bits
            carry = (low.atomic("add", term.to(U32)) + term.to(U32) < term.to(U32)).to(U32)
            with self.when((rest := (term >> 32).to(U32) + carry).ne(0)):
                high.atomic("add", rest)
            self.replace(op, values[0].like(0))
            return
        address = offset + base.to(I64) if base.type is GLOBAL else offset
        lock = self.place(
            self.given("parameter", GLOBAL, LOCKS), U32, address >> 1 & LOCK_BYTES - 4
        )
        self.replace(op, self._under(lock, low, high, op, values))

    def _under(
        self, lock: Place, low: Place, high: Place, op: ir.Op, values: list[Expression]
    ) -> Expression:
        with self.builder.block() as done, self.builder.loop([]) as loop:
            with self.builder.block() as tried:
                is_held = lock.atomic("exchange", 1).ne(0)
                self.leave(tried, self.number(U32, 0), self.number(op.element, 0), when=is_held)
                self.builder.emit("fence", [])
                halves = [half.load(is_atomic=True).to(U64) for half in (low, high)]
                old = (halves[0] | halves[1] << 32).view(op.element)
                if op.name == "atomic":
                    new = updated(op.access.atomic, old, values).bits
                    low.atomic("exchange", new.to(U32))
                    high.atomic("exchange", (new >> 32).to(U32))
                self.builder.emit("fence", [])
                # No compiler knows that this gives 1, so none moves the work out of the loop.
                self.leave(tried, lock.atomic("exchange", 0), old)
            has_ended, old = self.results(tried, [U32, op.element])
            self.leave(done, old, when=has_ended.ne(0))
            loop.nexts = []
        return self.results(done, [op.element])[0]
