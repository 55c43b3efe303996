"""Kernels as plain values, lowered until a plugin has only to print them. Part of the contract.

The code is in SSA form, with structured control flow. A value is seen only in the list of
statements that defines it. There are no checks, no pointers and no library calls in it: an address
in the device's memory is a uint64, and faults and messages are ordinary stores and atomics.

instruction                 operands
add sub mul                 two numbers of one type. Integers wrap
div                         two floats; or two unsigned integers, of which the second is not 0
lt le gt ge eq ne           two numbers; `eq` and `ne` take bools too. Only `ne` holds for a nan
and or xor not              integers, or bools
shl shr                     an integer, and a count below its width. A signed `shr` keeps the sign
popcount leading_zeros      a uint32. Zero has 32 leading zeros
neg abs sqrt fma            floats
floor ceil trunc rint       a float. `rint` takes ties to even
select                      a bool, and the values for true and for false
convert                     a number. An integer is cut, or extended by its own sign; a float is
                            truncated, and fits; what becomes a float is rounded to nearest
bitcast                     a number of the result's size
estimate                    a float32. The attribute is exp2, log2, sin, cos, sqrt or reciprocal
parameter                   none. The attribute is its position; a narrow one is in the low bits
local_id group_id           none. The attribute is 0 for the axis that varies fastest
lane_id subgroup_size       none
constants                   none. It is the address of a copy of the module's `constants`
locks                       none. It is the address of LOCK_BYTES that start as zeros
load store                  a place, and for `store` a value. The attribute is the size in bytes,
                            which divides the address. One or two bytes are the low ones of a uint32
atomic                      a place and its values; it gives the old one, and orders nothing. The
                            attribute is load, add, min, max, and, or, xor, exchange or cas, which
                            takes what is expected first. A float32 is only added
barrier fence               none. Each orders all memory: for the group, and for the device
shuffle                     a uint32, and the lane to take it from
ballot                      a bool
call                        the arguments. The attribute is the position among the `helpers`

A place is an address; or, if the instruction has an `array`, a uint32 index into that.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

Type = Literal["bool", "int32", "uint32", "int64", "uint64", "float32", "float64"]

EMULATED = (
    "float64",
    "int64 atomics",
    "float32 atomics",
    "small integers",
    "fused multiply-add",
    "exact division",
    "exact conversions",
    "float32 subnormals",
    "float64 subnormals",
)
"""What a target may lack, and is then given no instruction that relies on. Only strict kernels
rely on subnormals."""
LONG_LOOPS = "long loops"
"""A target that lacks these must itself stop a kernel whose loop is cut short."""
LOCK_BYTES = 4096


class Value(NamedTuple):
    number: int
    """No other in the module has it."""
    type: Type


class Constant(NamedTuple):
    bits: int
    type: Type


Operand = Value | Constant


class Array(NamedTuple):
    """Words that a group shares, or that each work-item has for itself. They start unset."""

    number: int
    is_shared: bool
    type: Literal["uint8", "uint16", "uint32", "uint64"]
    length: int


class Instruction(NamedTuple):
    name: str
    results: Sequence[Value]
    operands: Sequence[Operand] = ()
    attribute: int | str | None = None
    array: Array | None = None
    is_loose: bool = False
    """Whether its floats may be fused, reordered or approximated. Else it rounds as written."""


class Leave(NamedTuple):
    """Goes to the end of a block around it, and gives that its results."""

    label: int
    values: Sequence[Operand] = ()
    when: Operand | None = None


class Block(NamedTuple):
    """Only a Leave ends it."""

    label: int
    results: Sequence[Value]
    body: Sequence["Statement"]


class Loop(NamedTuple):
    """Repeats until something leaves it, so nothing follows it in its list."""

    params: Sequence[Value]
    starts: Sequence[Operand]
    body: Sequence["Statement"]
    nexts: Sequence[Operand] | None
    """The parameters for the next round. None if the body's end cannot be reached."""


Statement = Instruction | Leave | Block | Loop


class Function(NamedTuple):
    """Leaving its body returns. None calls itself."""

    params: Sequence[Value]
    body: Block


class Kernel(NamedTuple):
    name: str
    """What `Context.find_kernel` will be asked for."""
    body: Block
    parameter_count: int
    """`Stream.launch` is given so many arguments. The group's size comes with it too."""
    arrays: Sequence[Array] = ()


class Module(NamedTuple):
    kernels: Sequence[Kernel]
    helpers: Sequence[Function] = ()
    constants: bytes = b""
    relies_on: frozenset[str] = frozenset()
    """Of EMULATED and LONG_LOOPS: a device that lacks one of these cannot run it."""
