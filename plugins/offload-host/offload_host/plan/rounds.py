"""Which loops of scalar code can run several rounds at once in a vector, and whether that pays."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.axes import ROUNDS_PER_LOOP, dense_axis
from offload_compiler.analysis.cache import per_kernel
from offload_compiler.analysis.divergence import VARYING, Stride, linear_stride
from offload_compiler.analysis.loops import invariants_of, is_rare, most_rounds
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.uses import used_values
from offload_compiler.ir.types import I32, I64, plain
from offload_host.plan.accumulations import Accumulation, accumulation
from offload_host.plan.dependences import Pair, dependences
from offload_host.plan.profile import bits_in_a_lane

EACH_ROUND = "each_round"
"""The hint of an atomic in a vector. Every lane must do it, even if all would do the same."""

_ACCESSES = frozenset({"load", "load_if", "store", "atomic", "locate"})
_TESTS = frozenset({"check", "require"})
_ALLOWED = (ir.PURE - ir.SUBGROUP_OPS) | _ACCESSES | _TESTS | {"poll"}
_CYCLES = (4, 8, 16, 32, 64)
_FEWEST_ROUNDS, _SHORT_ROUNDS = 8, 1 << 13
_ACCESS, _GATHER, _BRANCH = 2, 5, 4
"""The costs are in the units of the table of operations, and a gather's is for each lane."""
_USUAL_GAIN = 4
"""Of a vector over scalar code, in all but its gathers."""


class Rounds:
    """How the values of a counted loop differ from one round to the next."""

    def __init__(self, kernel: ir.Kernel, loop: ir.For) -> None:
        self.kernel, self.loop, self._ranges = kernel, loop, ranges_of(kernel)
        self.operations = list(ir.operations(loop.body))
        self.accesses = [op for op in self.operations if op.name in _ACCESSES]
        self.is_invariant = invariants_of(loop)
        self.stride = functools.cache(self._find_stride)
        self.is_affine = functools.cache(self._find_if_affine)
        self._starts = {
            inner.counter: inner.start for inner in ir.loops(loop.body) if isinstance(inner, ir.For)
        }
        self.cycles = {op.result: n for op in self.operations if (n := self._cycle_of(op))}
        """Values such as `j % 16`, which is the lane's number in a vector of that width."""

    def is_plain(self) -> bool:
        """Whether it counts in ones to its end, and only computes, checks and accesses memory."""
        loop, inside = self.loop, set(ir.walk(self.loop.round))
        if loop.step != 1 or plain(loop.counter.type) is not I64 or loop.nexts is None:
            return False
        if any(isinstance(s, ir.Jump) and s.target not in inside for s in inside):
            return False
        return all(op.name in _ALLOWED for op in self.operations) and not any(
            op.access.ordered or (op.access.element and op.element.is_pointer)
            for op in self.accesses
        )

    def is_dense(self, op: ir.Op) -> bool:
        """Whether neighbouring rounds access one element, or neighbours."""
        at, axis = ir.Address.of(op), dense_axis(op)
        others = [index for number, index in enumerate(at.indices) if number != axis]
        fixed = (at.base, at.offset, *at.extents, *at.strides, *others)
        is_run = axis is None or self.stride(at.indices[axis]) in (0, 1, -1)
        return is_run and all(self.stride(value) == 0 for value in fixed)

    def doubtful_axes(self, op: ir.Op) -> list[int]:
        return [axis for axis in range(op.access.rank) if not self._ranges.is_in_bounds(op, axis)]

    def is_foreseen(self, op: ir.Op, axis: int) -> bool:
        """Whether the index can be tested at the start of a round."""
        at = ir.Address.of(op)
        return self.is_affine(at.indices[axis]) and self.is_invariant(at.extents[axis])

    def may_fail(self, op: ir.Op) -> bool:
        """In a way that shows only once the round has come to it."""
        if op.name in _ACCESSES:
            return not all(self.is_foreseen(op, axis) for axis in self.doubtful_axes(op))
        return op.name in _TESTS

    def gathers(self) -> int:
        return self._costs(self.loop.body)[1]

    def pays(self) -> bool:
        scalar, gathers = self._costs(self.loop.body)
        rounds = most_rounds(self.loop, self._ranges) or 0
        return rounds >= _FEWEST_ROUNDS and scalar / _USUAL_GAIN + _GATHER * gathers < 0.8 * scalar

    def _costs(self, statements: Sequence[ir.Statement]) -> tuple[int, int]:
        """Of a round in scalar code, and how many gathers it would take."""
        scalar = gathers = 0
        for statement in statements:
            if isinstance(statement, ir.Jump):
                scalar += _BRANCH if statement.when and statement is not self.loop.exit else 1
            elif not isinstance(statement, ir.Op):
                times = ROUNDS_PER_LOOP if isinstance(statement, ir.Loop) else 1
                own, own_gathers = self._costs(statement.body)
                scalar, gathers = scalar + times * own, gathers + times * own_gathers
            elif statement.name in _ACCESSES:
                scalar += _ACCESS
                gathers += statement.name != "locate" and not self.is_dense(statement)
            elif not (statement.results and self.is_invariant(statement.result)):
                scalar += ir.OPS[statement.name].cost
        return scalar, gathers

    def _cycle_of(self, op: ir.Op) -> int:
        match op, self.loop.start:
            case ir.Op(name="and" | "mod", args=[self.loop.counter, ir.Const() as n]), ir.Const(
                value=0
            ):
                length = int(n.value) + (op.name == "and")
                return length if length in _CYCLES else 0
        return 0

    def _find_stride(self, value: ir.Value) -> Stride:
        if value is self.loop.counter or value in self.cycles:
            return 1
        if self.is_invariant(value):
            return 0
        if (op := value.source) is None:
            return self.stride(self._starts[value]) if value in self._starts else VARYING
        strides = [self.stride(arg) for arg in op.args]
        if all(stride == 0 for stride in strides):
            return 0
        is_index = all(plain(each.type) is I64 for each in (value, op.args[-1]))
        if VARYING in strides or not is_index:
            return VARYING
        stride = linear_stride(op, [stride or 0 for stride in strides])
        return stride if stride is not VARYING and abs(stride) <= I32.max else VARYING

    def _find_if_affine(self, value: ir.Value) -> bool:
        """Whether it is a multiple of the counter, plus what can be computed ahead of the loop."""
        if value is self.loop.counter or self.is_invariant(value):
            return True
        if (op := value.source) is None or op.name not in ir.PURE or value in self.cycles:
            return False
        return self.stride(value) is not VARYING and all(map(self.is_affine, op.args))


class VectorLoop(NamedTuple):
    rounds: Rounds
    sums: Sequence[Accumulation]
    """One for each of the loop's parameters."""
    pairs: Sequence[Pair]
    """The accesses whose order depends on where their arrays lie."""

    def short_sums(self) -> list[Accumulation]:
        """Those of 64 bits whose parts take 32, if they are added up now and then."""
        wide = (
            each
            for p, each in zip(self.rounds.loop.params, self.sums, strict=True)
            if p.type.bits == 64
        )
        return [each for each in wide if each.growth and each.growth * _SHORT_ROUNDS <= I32.max]

    def is_beyond_llvm(self) -> bool:
        """LLVM gives a straight line good vectors of its own, and unrolls them."""
        rounds, simple = self.rounds, ir.PURE | {"load", "store"}
        is_straight = all(isinstance(s, ir.Op) and s.name in simple for s in rounds.loop.round)
        has_checks = any(map(rounds.doubtful_axes, rounds.accesses))
        return not is_straight or has_checks or bool(rounds.cycles or self.short_sums())

    def usual_bits(self) -> int:
        """Of the widest numbers that a vector holds."""
        rounds, ranges = self.rounds, ranges_of(self.rounds.kernel)
        short = {link for each in self.short_sums() for link in each.links}
        held = (v for op in rounds.operations for v in op.results if rounds.stride(v) is VARYING)
        stored = [op.element.bits for op in rounds.accesses if op.name in ir.WRITES]
        return max([8, *stored, *(32 if v in short else bits_in_a_lane(v, ranges) for v in held)])


@per_kernel
def vector_loops(kernel: ir.Kernel) -> dict[ir.Loop, VectorLoop]:
    """The innermost in each nest that gain."""

    def within(statements: Sequence[ir.Statement]) -> Iterator[VectorLoop]:
        for statement in statements:
            if isinstance(statement, ir.Block | ir.Loop) and not is_rare(statement):
                found = list(within(statement.body))
                own = isinstance(statement, ir.For) and not found and _examine(kernel, statement)
                yield from [own] if own else found

    return {each.rounds.loop: each for each in within(kernel.function.body.body)}


def _examine(kernel: ir.Kernel, loop: ir.For) -> VectorLoop | None:
    if not (rounds := Rounds(kernel, loop)).is_plain() or len(set(rounds.cycles.values())) > 1:
        return None
    # A vector that meets a fault must have stored nothing, for its rounds then run one by one.
    late = itertools.dropwhile(lambda op: op.name not in ir.WRITES, rounds.operations)
    if any(map(rounds.may_fail, list(late)[1:])):
        return None
    inner = list(ir.loops(loop.body))
    if any(op.name in ir.WRITES for op in ir.operations(inner)) or any(map(is_rare, inner)):
        return None
    writes = [op for op in rounds.accesses if op.name in ir.WRITES]
    results = {value for op in writes for value in op.results}
    if results and (writes[1:] or not used_values(kernel.function).isdisjoint(results)):
        return None  # an atomic goes lane by lane, which is its own order if it is alone
    values = (value for statement in ir.walk(loop.body) for value in ir.outputs(statement))
    polled = (op.args[0] for op in rounds.operations if op.name == "poll")
    if not all(map(rounds.is_invariant, [*polled, *(v for v in values if v.type.is_pointer)])):
        return None
    sums = [found for param in loop.params if (found := accumulation(kernel, loop, param))]
    if len(sums) < len(loop.params) or not rounds.pays():
        return None
    pairs = dependences(kernel, rounds.accesses, rounds.is_invariant, rounds.stride, rounds.cycles)
    return None if pairs is None else VectorLoop(rounds, sums, pairs)
