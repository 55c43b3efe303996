"""Give allocations their memory from one buffer, which the launch's work-items share with no lock.

    %1 = allocate %n, 0             %1 = call<arena.allocate> (parameter<arena>), ...

Fresh memory is taken with one atomic sum. What is given back waits on a stack for its class of
size, where any work-item may find it, so only those that are resident hold memory. The launch is
told the sizes that follow from its arguments, and runs no more work-items at once than have room.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from offload.backend import gpu_abi
from offload_compiler import ir
from offload_compiler.analysis.divergence import across_group
from offload_compiler.analysis.lifetimes import live_across_allocations
from offload_compiler.analysis.pointers import origins_of
from offload_compiler.analysis.uses import names_in
from offload_compiler.arena.collector import Supply, size_class
from offload_compiler.arena.lowering import framed_pointers, lower_allocations
from offload_compiler.arena.routines import WORD, Code, Word
from offload_compiler.gpu.lowering.base import ALIGNED, RELAXED
from offload_compiler.gpu.prologue import Prologue
from offload_compiler.ir.types import GLOBAL, I64

_GRAIN_BITS, _PLACE = 4, (1 << 32) - 1
"""The top of a stack is a block's offset in grains, under a count of the changes to it. So a
compare-and-swap fails if the same block has been taken and put back meanwhile."""
_LAST_WITH_ALL_STACKS = 24
"""The class of 4 KiB. Larger blocks have fewer stacks, so that less memory lies idle on them."""
_SCATTER = 37
_SUM, _SWAP = (ir.Access(I64, 0, None, name, hint=ALIGNED) for name in ("add", "cas"))
_FRESH = ir.Access(I64, 0, None, hint=RELAXED)


def use_device_arena(kernel: ir.Kernel, prologue: Prologue) -> ir.Kernel:
    if "allocate" in names_in(kernel.function):
        prologue.arena = _forecast(kernel.function, prologue)
    return lower_allocations(kernel, _SUPPLY)


def _forecast(function: ir.Function, prologue: Prologue) -> dict[str, Any]:
    """See `offload.runtime.arenas`."""
    live, origins = live_across_allocations(function), origins_of(function)
    sizes = {op.result: word for op in live if (word := _size(op.args[0], prologue)) is not None}
    copies: Counter[int | str] = Counter()
    for op, pointers in live.items():
        held = ({sizes[o] for o in origins(p) if o in sizes} for p in (op.result, *pointers))
        copies |= Counter(word for words in held for word in words)
    waiting_at = across_group(function).waiting_at
    reached = (op.result for op in live if set(waiting_at[op]) <= {function.body})
    by_all = {sizes[block] for block in reached if block in sizes}
    if framed := framed_pointers(function):
        by_all.add(frame := prologue.constant(WORD * len(framed)))
        copies[frame] += 1
    has_slots = any(not isinstance(op.args[1], ir.Const) or op.args[1].value for op in live)
    return {
        "blocks": [(word, count, word in by_all) for word, count in copies.items()],
        "is_complete": len(sizes) == len(live) and not has_slots,
    }


def _size(value: ir.Value, prologue: Prologue) -> int | str | None:
    """Its word, if it follows from the launch. A product that saturates will be refused anyway."""
    if prologue.can_compute(value):
        return prologue.word(value)
    match value.source:
        case ir.Op(name="select", args=[_, ir.Const(value=I64.max), product]):
            return _size(product, prologue)
        case ir.Op(name="mul", args=factors):
            words = [word for factor in factors if (word := _size(factor, prologue)) is not None]
            return prologue.step("mul", *words) if len(words) == len(factors) else None
    return None


def _read(address: Word) -> Word:
    """A plain load might give what a cache has kept."""
    return address.code.access("load", address, 0, info=_FRESH)


def _stack(code: Code, arena: Sequence[Word], number: Word) -> Word:
    base, _, own = arena
    halvings = code.op("max", number - _LAST_WITH_ALL_STACKS, 0) >> 2
    chosen = own & code.op("shr", gpu_abi.ARENA_STACKS - 1, halvings)
    return base + ((number * gpu_abi.ARENA_STACKS + chosen) * WORD + gpu_abi.ARENA_FIRST_STACK)


def _swap_top(stack: Word, seen: Word, place: Word) -> Word:
    """Gives what was there."""
    following = ((seen | _PLACE) + 1) | (place & _PLACE)
    return stack.code.access("atomic", stack, 0, seen, following, info=_SWAP)


class _DeviceSupply(Supply):
    """Its arena is the buffer's address and size, and a number that chooses among the stacks."""

    call, arena_words = "call", 3
    least_allowance = gpu_abi.ARENA_ALLOWANCE

    def arena(self, code: Code, kernel: ir.Kernel) -> list[Word]:
        op, own = code.builder.op, code.op("add", 0, 0)
        for axis in range(kernel.grid.rank):
            own = own * _SCATTER + Word(code, op("global_id", type=I64, info=axis))
        base = code.address(op("parameter", type=GLOBAL, info=gpu_abi.ARENA))
        return [base, Word(code, op("parameter", type=I64, info=gpu_abi.ARENA_SIZE)), own]

    def acquire(self, code: Code, arena: Sequence[Word], size: Word) -> Word:
        (base, capacity, _), (number, rounded) = arena, size_class(code, size)
        found, room = code.variable(0), capacity - gpu_abi.ARENA_FIRST_BLOCK
        with code.block() as leave:
            leave(rounded > room)
            top = code.variable(_read(stack := _stack(code, arena, number)))
            with code.loop() as give_up:
                give_up(((seen := top.get()) & _PLACE).equals(0))
                block = base + ((seen & _PLACE) << _GRAIN_BITS)
                top.set(_swap_top(stack, seen, _read(block)))
                with code.when(top.equals(seen)):
                    code.builder.emit("fence", [])
                    found.set(block)
                    leave()
            # Looking first keeps a request that is too large from failing those that fit.
            leave(base[0] + rounded > room)
            used = code.access("atomic", base, 0, rounded, info=_SUM)
            leave(used + rounded > room)
            found.set(base + used + gpu_abi.ARENA_FIRST_BLOCK)
        return found.get()

    def release(self, code: Code, arena: Sequence[Word], address: Word, size: Word) -> None:
        top = code.variable(_read(stack := _stack(code, arena, size_class(code, size)[0])))
        with code.loop() as leave:
            address[0] = seen = top.get()
            code.builder.emit("fence", [])  # the next owner's writes must follow all of ours
            top.set(_swap_top(stack, seen, (address - arena[0]) >> _GRAIN_BITS))
            leave(top.equals(seen))


_SUPPLY = _DeviceSupply()
