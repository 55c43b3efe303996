"""The table of operations. The verifier, the analyses and the passes all read it."""

import enum
from collections.abc import Callable
from types import UnionType
from typing import NamedTuple

from offload_compiler.ir.nodes import (
    Access,
    Allocation,
    Bounds,
    Clause,
    External,
    Function,
    Procedure,
    Site,
    Slot,
    Storage,
)


class Effect(enum.Enum):
    PURE = "none, and it is total, so it may run speculatively"
    READ = "reads memory"
    CHECK = "may stop the launch"
    WRITE = "writes memory"
    SERIAL = "writes memory or the outside world, for one work-item at a time"
    EXCHANGE = "reads the values of the other active work-items of a subgroup"
    BARRIER = "waits for the whole group, and orders memory"
    CALL = "those of its callee"
    CONTROL = "steers the code around the kernel"


class Uniformity(enum.Enum):
    """How a result differs among work-items that run together."""

    FOLLOWS = "the same for all, if its arguments are"
    POSITION = "rises by one from each to the next, along an axis"
    VARIES = "each has its own"
    UNIFORM = "the same for all, whatever its arguments"
    STORED = "as its Slot says"


class Scope(enum.Enum):
    """What must be at hand to run an operation."""

    FUNCTION = "its arguments"
    KERNEL = "the launch's position, storage or reports"
    SUBGROUP = "the subgroup"
    GROUP = "the group"


class Definition(NamedTuple):
    """A signature's letters each stand for one type: T any, N a number or a bool, F a float, and
    I an integer or a bool. `bool`, `index`, `uint64` and `pointer` are those types, `any` is
    unconstrained, and `...` is any number of values. An Access gives an `address` and an `element`.
    """

    signature: str
    effect: Effect = Effect.PURE
    uniformity: Uniformity = Uniformity.FOLLOWS
    scope: Scope = Scope.FUNCTION
    info: type | UnionType = type(None)
    """The class of the operation's constant attribute."""
    cost: int = 1
    """About how many additions it is worth."""


FUSED = "fused"
"""The attribute of a float's sum that may take a product unrounded, even in default math."""
JOINS = "joins"
"""That of the addition of a block of terms to the total, in a sum whose order is free."""
NO_WRAP = "no_wrap"
"""That of a sum or a product of integers, none of them negative, which is known to fit."""

NO_FAULT = -1
MOST_CALLS = 10_000
"""How deep recursion may go."""

POINTER_BYTES = 16
"""What a pointer takes in a block."""

_E, _U, _S, _Row = Effect, Uniformity, Scope, Definition

_ROWS: dict[str, Definition] = {
    # Integers wrap. The minimum and maximum of floats are Python's.
    "add sub mul": _Row("N N -> N", info=str | None),
    "min max": _Row("N N -> N"),
    "neg abs": _Row("N -> N"),
    "lt le gt ge eq ne": _Row("N N -> bool"),
    # Division floors, and gives 0 for a zero divisor. Shifts take the count modulo the width.
    "floordiv mod": _Row("I I -> I", cost=12),
    "and or xor shl shr": _Row("I I -> I"),
    "not popcount leading_zeros trailing_zeros": _Row("I -> I"),
    "div": _Row("F F -> F", cost=8),
    "sqrt": _Row("F -> F", cost=8),
    "floor ceil trunc rint inverse_root_estimate": _Row("F -> F"),
    # What a GPU's hardware makes of a float32.
    "exp2_estimate log2_estimate sin_estimate cos_estimate": _Row("F -> F"),
    "sqrt_estimate reciprocal_estimate": _Row("F -> F"),
    "copysign": _Row("F F -> F"),
    "fma": _Row("F F F -> F"),
    "select": _Row("bool T T -> T"),
    # A cast from float to integer truncates and saturates, nan giving 0.
    "cast bitcast": _Row("any -> any"),
    # The same, but its result is arbitrary where the signed type cannot hold it.
    "truncate": _Row("F -> any"),
    # Whether the true result does not fit the type. A count of bits is 0 or more.
    "add_overflows sub_overflows mul_overflows shl_overflows": _Row("I I -> bool"),
    # Whether it is outside the bounds, once a float is truncated. A nan is.
    "lies_outside": _Row("N -> bool", info=Bounds),
    # The front end's marks, which `waive-overflow` resolves. Each gives its first argument. A use
    # of more than the low bits of `unwrapped` checks the condition, and reports the rest at the
    # attribute's Site; one of `signed` checks that it fits; and one of `wrapped` needs no more.
    "unwrapped": _Row("I bool ... -> I", info=int),
    "signed": _Row("uint64 -> index", info=int),
    # Any use of `whole` is one of all the bits.
    "wrapped whole": _Row("I -> I"),
    # Its argument, which a pass has shown to lie within the bounds.
    "assume": _Row("I -> I", info=Bounds),
    # Where the work-item is. The attribute is the axis.
    "global_id local_id": _Row("-> index", _E.PURE, _U.POSITION, _S.KERNEL, int),
    "global_size group_id group_size": _Row("-> index", scope=_S.KERNEL, info=int),
    "lane_id": _Row("-> index", _E.PURE, _U.VARIES, _S.SUBGROUP),
    "subgroup_size": _Row("-> index", scope=_S.SUBGROUP),
    # Memory. An access wraps and checks its indices; `locate` gives the byte offset alone.
    "storage": _Row("-> pointer", scope=_S.KERNEL, info=Storage),
    # A new block of so many bytes, which starts with so many slots for pointers. It is the
    # work-item's own, and lasts while a pointer to it can still be used.
    "allocate": _Row("index index -> pointer", _E.SERIAL, _U.VARIES, _S.KERNEL, Allocation, 20),
    "table": _Row("-> pointer", info=bytes),
    "locate": _Row("address -> index", _E.CHECK, info=Access),
    "load": _Row("address -> element", _E.READ, info=Access),
    "store": _Row("address element ->", _E.WRITE, info=Access),
    "atomic": _Row("address element ... -> element", _E.SERIAL, _U.VARIES, info=Access, cost=20),
    # `check` stops the launch where its first argument is true, and reports the others. If that
    # argument is a constant, nothing follows. The attribute of both is the number of a Site.
    "check": _Row("bool ... ->", _E.CHECK, info=int),
    # Where its first argument is true, it gives the others' address to a C function, which is at
    # the attribute. The work-item sees no effect, so that may happen twice. Only the host has it.
    "notify": _Row("bool ... ->", _E.CHECK, scope=_S.KERNEL, info=int),
    "message": _Row("... ->", _E.SERIAL, scope=_S.KERNEL, info=int, cost=1000),
    # The front end's mark on what a `math` function gives in a narrow type, for `float-range`:
    # whether Python has no finite answer either, whether it may overflow, and may underflow.
    "narrow_math": _Row("F bool bool bool ->", _E.CHECK, info=int),
    # Its marks for `memory-order`. The first: a new array, one whose order NumPy would give it,
    # whether that order is unknown, and its strides. The second: a use that depends on the order.
    "ordered_like": _Row("any any bool ... ->", _E.CHECK, info=int),
    "order_matters": _Row("any ->", _E.CHECK, info=str),
    # A math function, while a kernel is differentiated.
    "apply": _Row("... -> any", info=Function, cost=20),
    "call": _Row("... -> ...", _E.CALL, info=Function),
    "external": _Row("... -> ...", _E.SERIAL, _U.VARIES, _S.KERNEL, External, cost=1000),
    # What allocations are lowered to: the arena's address, and calls of its functions.
    "arena": _Row("-> index", scope=_S.KERNEL),
    "invoke": _Row("... -> ...", _E.SERIAL, _U.VARIES, _S.KERNEL, Function, cost=20),
    # For `try`, until the pass `catch`. It gives whether a later check has failed, and its fault.
    "catch": _Row("-> bool index", _E.SERIAL, _U.VARIES, _S.KERNEL, Clause),
    "is_caught": _Row("index -> bool", _E.SERIAL, _U.VARIES, _S.KERNEL, Clause),
    "reraise": _Row("index ->", _E.SERIAL, scope=_S.KERNEL),
    # For recursion, until the pass of that name.
    "procedure recurse end_procedure": _Row(
        "... -> ...", _E.SERIAL, _U.VARIES, _S.KERNEL, Procedure
    ),
    # Cooperation
    "shuffle": _Row("N index -> N", _E.EXCHANGE, _U.VARIES, _S.SUBGROUP),
    "ballot": _Row("bool -> uint64", _E.EXCHANGE, _U.UNIFORM, _S.SUBGROUP),
    "fence": _Row("->", _E.WRITE, scope=_S.KERNEL, cost=20),
    "barrier": _Row("->", _E.BARRIER, _U.UNIFORM, _S.GROUP, Site),
    "group_sum group_min group_max": _Row("N -> N", _E.BARRIER, _U.UNIFORM, _S.GROUP, Site),
    "group_scan": _Row("N -> N", _E.BARRIER, _U.VARIES, _S.GROUP, Site),
    # A GPU's passes make these. The condition itself, which nearly always holds.
    "likely": _Row("bool -> bool"),
    # What the launch gives the kernel beside its arguments, by its name in `gpu_abi`.
    "parameter": _Row("-> any", scope=_S.KERNEL, info=str),
    # The hardware's own numbers. The attribute is 0 for the axis that varies fastest.
    "local_index group_index": _Row("-> I", _E.PURE, _U.VARIES, _S.KERNEL, int),
    # Records a fault's Site and words, unless another fault came first. The work-item goes on.
    "report": _Row("index ... ->", _E.SERIAL, cost=20),
    # A shuffle of 32 bits and a ballot, each with the mask of the lanes that get there.
    "read_lane": _Row("I I uint64 -> I", _E.EXCHANGE, _U.VARIES, _S.SUBGROUP),
    "vote": _Row("bool uint64 -> uint64", _E.EXCHANGE, _U.UNIFORM, _S.SUBGROUP),
    # 32 bits from the lane whose number differs by the attribute's bit. The whole warp gets there.
    "swap_lanes": _Row("I -> I", _E.EXCHANGE, _U.VARIES, _S.SUBGROUP, int),
    # The rest are made by the passes of a target that runs work-items in loops and vectors.
    # The active lanes, combined by the operation that the attribute names.
    "across": _Row("N -> N", _E.EXCHANGE, _U.UNIFORM, _S.KERNEL, str),
    # A value that crosses a barrier. A further argument is the distance to another work-item's.
    "save": _Row("T ... ->", _E.WRITE, scope=_S.KERNEL, info=Slot),
    "restore": _Row("... -> T", _E.READ, _U.STORED, _S.KERNEL, Slot),
    # The number of the phase that follows.
    "go_on": _Row("->", _E.CONTROL, scope=_S.KERNEL, info=int),
    # After `speculate`, and until it has an effect, the code may give up for a general version.
    # It does so unless, in all lanes, the condition holds or the index is from 0 to the limit.
    "speculate": _Row("->", _E.CONTROL, scope=_S.KERNEL),
    "require": _Row("bool ->", _E.CONTROL, scope=_S.KERNEL),
    "require_below": _Row("index index ->", _E.CONTROL, scope=_S.KERNEL),
    # Whether no array that is written overlaps another; whether each privatised one has its copy.
    "are_disjoint has_copies": _Row("-> bool", scope=_S.KERNEL),
    # The upper half of the product.
    "mul_high": _Row("uint64 uint64 -> uint64", cost=2),
    # Any value where the condition is false, and then no index is reported.
    "load_if": _Row("address bool -> element", _E.READ, info=Access),
    # The condition itself, which is to be branched on once and not piece by piece.
    "unpredictable": _Row("bool -> bool"),
    # Neighbouring elements, from the address on.
    "load_row": _Row("address -> ...", _E.READ, info=Access),
    "store_row": _Row("address ... ->", _E.WRITE, info=Access),
    "atomic_row": _Row("address ... ->", _E.SERIAL, info=Access, cost=20),
    # Whether the thread has the copy of this vector's panel, and that from now on it has.
    "is_packed": _Row("-> bool", _E.READ, scope=_S.KERNEL),
    "note_packed": _Row("->", _E.CONTROL, scope=_S.KERNEL),
    # The work-item leaves these values in its thread's queue. A later vector resumes it, and gets
    # each by its number. A loop does so where its active lanes are few.
    "defer": _Row("... ->", _E.SERIAL, scope=_S.KERNEL),
    "resume": _Row("-> any", _E.READ, _U.VARIES, _S.KERNEL, int),
    "are_few": _Row("-> bool", _E.EXCHANGE, _U.UNIFORM, _S.KERNEL),
    # Starts a vector of so many rounds of one work-item's loop, and gives each lane's number. And
    # whether a condition holds in any active lane; a jump on that takes the idle lanes along.
    "round_lane": _Row("-> index", _E.CONTROL, _U.VARIES, _S.KERNEL, int),
    "in_any_round": _Row("bool -> bool", _E.EXCHANGE, _U.UNIFORM, _S.KERNEL),
    # Of the line at so many bytes from the pointer, which need not exist.
    "prefetch": _Row("pointer index ->", _E.CONTROL, scope=_S.KERNEL),
    # Counts so much work, and now and then lets a signal stop the launch.
    "poll": _Row("index ->", _E.CONTROL, scope=_S.KERNEL),
}

OPS = {name: row for names, row in _ROWS.items() for name in names.split()}


def ops_where(holds: Callable[[Definition], bool]) -> frozenset[str]:
    return frozenset(name for name, row in OPS.items() if holds(row))


PURE = ops_where(lambda row: row.effect is Effect.PURE)
COMPARISONS = ops_where(lambda row: row.signature == "N N -> bool")
MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
"""The comparison that gives the same result with its operands swapped."""
NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}
"""The one that gives the other result, of integers."""
ORDERINGS = COMPARISONS - {"eq", "ne"}
OVERFLOW_TESTS = ops_where(lambda row: row.signature in ("I I -> bool", "N -> bool"))
ACCESSES = ops_where(lambda row: row.info is Access)
POSITIONS = ops_where(lambda row: row.uniformity is Uniformity.POSITION)
COLLECTIVES = ops_where(lambda row: row.scope is Scope.GROUP)
SUBGROUP_OPS = ops_where(lambda row: row.scope is Scope.SUBGROUP)
SERIAL = ops_where(lambda row: row.effect is Effect.SERIAL)
WRITES = SERIAL | ops_where(lambda row: row.effect is Effect.WRITE)
CLOBBERS = WRITES | ops_where(lambda row: row.effect in (Effect.BARRIER, Effect.CALL))
"""After these, a load may give another value."""
