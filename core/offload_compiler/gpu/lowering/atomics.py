"""Leave only the atomics that a GPU has: on integers of 32 or 64 bits, and perhaps float sums.

    %1: float32 = atomic<max> %x[%i], %v        loop with (%seen) = (load %x[%i]):
                                                  %found = atomic<cas> %x[%i], %seen, (max ...)
                                                  leave if %found == %seen

One on bytes swaps the 32 bits around its element.
"""

from collections.abc import Callable, Sequence

from offload.errors import CompileError
from offload_compiler import ir
from offload_compiler.gpu.lowering.base import ALIGNED, Lowering, Place, is_aligned
from offload_compiler.gpu.traits import Traits
from offload_compiler.ir import types
from offload_compiler.ir.expression import Expression
from offload_compiler.ir.types import GLOBAL, I64, PRIVATE, U32


def updated(operator: str, old: Expression, values: Sequence[Expression]) -> Expression:
    """What an atomic leaves in place of `old`."""
    if operator == "exchange":
        return values[0]
    if operator == "cas":
        return old.bits.eq(values[0].bits).choose(values[1], old)
    return old.apply(operator, values[0])


def check_aligned(atomic: ir.Op, kernel: ir.Kernel) -> None:
    if not is_aligned(atomic, kernel):
        raise CompileError(
            f"{':'.join(map(str, atomic.where or ()))}: on a GPU, work-items cannot update one "
            "field of packed records; make their dtype with align=True"
        )


class Atomics(Lowering[Traits]):
    concerns = frozenset({"atomic"})

    def op(self, op: ir.Op) -> None:
        if op.name != "atomic":
            super().op(op)
            return
        check_aligned(op, self.source)
        self.builder.exact = True
        self.replace(op, self._old_value(op))

    def _old_value(self, op: ir.Op) -> Expression:
        at, element, operator = ir.Address.of(op), op.element, op.access.atomic
        values = list(map(self.of, at.operands))
        address = list(map(self.of, op.args[: -len(values)]))
        access = op.access._replace(hint=ALIGNED)
        whole = Place(self, element, address, access)
        if at.base.type is PRIVATE:
            whole.store(updated(operator, old := whole.load(), values))
            return old
        if element.bits < 32:
            return self._within_word(op, values)
        # The instruction for floats flushes subnormals on some GPUs.
        adds = self.source.math != "strict" and self.traits.has_atomic_sum(element, at.base.type)
        if element.is_integer or (operator == "add" and adds):
            return whole.atomic(operator, *values)
        bits = Place(self, types.unsigned(element.bits), address, access)
        if operator in ("exchange", "cas"):
            return bits.atomic(operator, *(value.bits for value in values)).view(element)
        old = self._retried(bits, lambda seen: updated(operator, seen.view(element), values).bits)
        return old.view(element)

    def _within_word(self, op: ir.Op, values: Sequence[Expression]) -> Expression:
        at, narrow = ir.Address.of(op), values[0].bits.type
        base, offset = self.of(at.base), self.byte_offset(at)
        lead = (offset + base.to(I64) if base.type is GLOBAL else offset) & 3
        shift = lead.to(U32) << 3

        def changed(word: Expression) -> Expression:
            old = (word >> shift).to(narrow)
            new = updated(op.access.atomic, old.view(op.element), values).bits
            return word ^ ((old ^ new).to(U32) << shift)

        word = self._retried(self.place(base, U32, offset - lead), changed)
        return (word >> shift).to(narrow).view(op.element)

    def _retried(self, place: Place, change: Callable[[Expression], Expression]) -> Expression:
        first = place.load(is_atomic=True)
        with self.builder.block() as done, self.builder.loop([first.value]) as loop:
            wanted = change(seen := self.wrap(loop.params[0]))
            self.leave(done, seen, when=wanted.eq(seen))  # a min or a max mostly changes nothing
            found = place.atomic("cas", seen, wanted)
            self.leave(done, seen, when=found.eq(seen))
            loop.nexts = [found.value]
        return self.results(done, [place.type])[0]
