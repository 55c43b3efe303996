"""Checks in vectors. One for overflow starts with a cheaper test, which may raise a false alarm."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

from offload_compiler import ir
from offload_compiler.analysis.overflow_checks import overflow_test_in
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand
from offload_host.emit.vectors import Vectors

_FAR = 1 << 24
"""Few numbers come within a factor of two of a bound beyond this."""


def check(v: Vectors, op: ir.Op) -> None:
    condition = op.args[0]
    if isinstance(condition, ir.Const):
        v.report(op.number, op.args[1:], v.active())
        return
    test = overflow_test_in(condition)
    is_in_steps = test is not None and test is not condition.source
    alarm = v.any(v.among_active(v.vector(test.result))) if test and is_in_steps else None
    with nullcontext() if alarm is None else v.b.when(alarm, rarely=True):
        _check_exactly(v, op)


def _check_exactly(v: Vectors, op: ir.Op) -> None:
    failed = v.among_active(v.vector(op.args[0]))
    with v.b.when(v.any(failed), rarely=True):
        v.report(op.number, op.args[1:], failed)


def high_bits_test(v: Vectors, statement: ir.Statement) -> ir.Op | None:
    """If it checks that a long vector lies from 0 to some great bound."""
    is_check = isinstance(statement, ir.Op) and statement.name == "check"
    test = overflow_test_in(ir.inputs(statement)[0]) if is_check else None
    if test is None or test.name != "lies_outside" or not test.args[0].type.is_integer:
        return None
    is_long = v.width > 2 * _per_register(v, test) and not v.lanes.is_uniform(test.result)
    return test if is_long and test.bounds.low == 0 and test.bounds.high >= _FAR else None


def check_high_bits(
    v: Vectors, op: ir.Op, test: ir.Op, waiting: Sequence[ir.Op], lower: Callable[[ir.Op], None]
) -> None:
    """Joins the registers' bits, which costs less than joining their masks.

    `waiting` are pure operations that come before the check. They are lowered after its branch,
    since LLVM packs and unpacks a mask that crosses one.
    """
    b, number = v.b, test.args[0]
    bits, own = v.vector(number), v.operand(number)
    while (half := bits.type.lanes // 2) >= _per_register(v, test):
        low, high = (b.shuffle(bits, range(at, at + half)) for at in (0, half))
        bits = b.binary("or", low, high)
    too_high = -1 << (min(test.bounds.high, number.type.max) + 1).bit_length() - 1
    with b.when(_any_bit(b, b.binary("and", bits, too_high)), rarely=True):
        b.set(copy := b.variable(own.type), own)
        v.values[number] = b.reload(own.type, copy.address)  # so that LLVM shares none of this
        for each in waiting:
            lower(each)
        _check_exactly(v, op)
    v.values[number] = own
    for each in waiting:
        lower(each)


def _any_bit(b: llvm.Builder, vector: Operand) -> Operand:
    is_set = b.compare("ne", vector, 0)
    return b.compare("ne", b.reinterpret(is_set, llvm.integer(vector.type.lanes)), 0)


def _per_register(v: Vectors, test: ir.Op) -> int:
    return v.scalar.frame.schedule.level.vector_bits // test.args[0].type.bits
