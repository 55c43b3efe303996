"""Values, statements and functions."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from offload.backend.target import GridKind
from offload_compiler.ir.types import Type

COMPARISONS = frozenset({"lt", "le", "gt", "ge", "eq", "ne"})

PURE = COMPARISONS | {
    # On any number; integers wrap.
    *("add", "sub", "mul", "neg", "abs"),
    # On integers. Division floors and gives 0 for a zero divisor; shifts take the count mod width.
    *("floordiv", "mod", "min", "max", "and", "or", "xor", "not", "shl", "shr"),
    *("popcount", "leading_zeros", "trailing_zeros"),
    # On float32 and float64.
    *("div", "sqrt", "fma", "floor", "ceil", "trunc", "rint", "copysign"),
    # A cast from float to integer truncates and saturates, nan giving 0.
    *("select", "cast", "bitcast"),
    # Where the work-item is; `info` is the axis.
    *("global_id", "global_size", "local_id", "group_id", "group_size", "lane_id", "subgroup_size"),
    # The address of a Storage, or of a table's bytes.
    *("storage", "table"),
}

ACCESSES = frozenset({"load", "store", "atomic", "locate"})
"""Each wraps and checks the indices of an Address. `locate` gives the byte offset alone."""

COLLECTIVES = frozenset({"barrier", "group_sum", "group_min", "group_max", "group_scan"})
"""All the work-items of a group reach these together. `info` is a Site."""

Where = tuple[str, int]
"""A file and a line."""

T = TypeVar("T")

_serials = itertools.count()


class Value:
    __slots__ = ("serial", "source", "type")

    def __init__(self, type: Type, source: Op | None = None) -> None:
        self.type = type
        self.source = source
        self.serial = next(_serials)


class Const(Value):
    __slots__ = ("exact", "value")

    def __init__(self, type: Type, value: Any, exact: int | None = None) -> None:
        self.type = type
        self.source = None
        self.serial = -1
        self.value = value
        self.exact = value if exact is None else exact
        """A Python int as it was written, before it wrapped to 64 bits."""


class Op:
    """Besides those above: `call`, `external`, `check`, `message`, `shuffle` and `ballot`.

    `check` stops the launch where its first argument is true, and reports the others. If that
    argument is a constant, nothing follows.
    """

    __slots__ = ("args", "exact", "info", "name", "results", "where")

    def __init__(self, name: str, args: Sequence[Value], info: Any, exact: bool) -> None:
        self.name = name
        self.args = args
        self.info = info
        self.exact = exact
        """Whether it is rounded as written, whatever the kernel's `math` mode."""
        self.results: Sequence[Value] = ()
        self.where: Where | None = None

    @property
    def result(self) -> Value:
        return self.results[0]


class Block:
    __slots__ = ("body", "results", "serial")

    def __init__(self) -> None:
        self.body: list[Statement] = []
        self.results: list[Value] = []
        self.serial = next(_serials)
        """Values with a lower serial were defined before the block."""


class Loop:
    __slots__ = ("body", "inits", "nexts", "params")

    def __init__(self, inits: Sequence[Value]) -> None:
        self.inits = list(inits)
        self.params = [Value(init.type) for init in inits]
        self.body: list[Statement] = []
        self.nexts: list[Value] | None = None
        """The parameters for the next round. None if the body's end cannot be reached."""


class Jump:
    __slots__ = ("args", "target", "when")

    def __init__(self, target: Block, args: Sequence[Value], when: Value | None) -> None:
        self.target = target
        self.args = list(args)
        self.when = when


Statement = Op | Block | Loop | Jump


class Function:
    """A Jump to `body` returns."""

    def __init__(self, name: str, params: Sequence[Value], body: Block) -> None:
        self.name = name
        self.params = list(params)
        self.body = body
        self.inline: bool | None = None
        """The author's wish, if any."""
        self.callers = 1
        """The number of places that call it, where that has been counted."""


class Site(NamedTuple):
    """A place in the source that can report to the host."""

    kind: str
    """A built-in exception's name, "print", "host_call", "external" or "collective"."""
    filename: str
    line: int
    excerpt: str
    parts: tuple[Any, ...] = ()
    """The message: text, and (dtype, weak, conversion, format) for each value in turn."""


class Access(NamedTuple):
    element: Type | None
    rank: int
    site: int | None
    """The index of the Site that a bad index reports. None if unchecked."""
    atomic: str = ""
    ordered: bool = False
    proven: frozenset[int] = frozenset()
    """The axes whose indices are known to need neither a wrap nor a check."""
    in_window: frozenset[int] = frozenset()
    """Those for which that holds even in the lanes of a vector that are off."""


class Address(NamedTuple):
    """The arguments of an access. The element lies at base + offset + Σ index * stride."""

    base: Value
    offset: Value
    indices: Sequence[Value]
    extents: Sequence[Value]
    strides: Sequence[Value]
    operands: Sequence[Value]

    @classmethod
    def of(cls, op: Op) -> Address:
        rank = op.info.rank
        base, offset, *rest = op.args
        parts = [rest[start * rank : (start + 1) * rank] for start in range(3)]
        return cls(base, offset, parts[0], parts[1], parts[2], rest[3 * rank :])

    def flatten(self) -> list[Value]:
        return [self.base, self.offset, *self.indices, *self.extents, *self.strides, *self.operands]


class Storage:
    """The memory of one `ol.shared` or `ol.private`."""

    def __init__(self, size: int, unit: int) -> None:
        self.size = size
        self.unit = unit
        """The size of the numbers that it holds."""


class External(NamedTuple):
    """A native function. With no symbol, the first argument is its address."""

    symbol: str | None
    llvm: str | None = None
    """A module that defines the symbol, with Numba's convention: the first result is a status."""
    site: Site | None = None


class ArrayParameter(NamedTuple):
    """A kernel's array: a pointer, then its extents, then its strides."""

    position: int
    rank: int
    itemsize: int

    def axes(self, params: Sequence[T]) -> list[tuple[T, T]]:
        """The extent and the stride of each."""
        rest = params[self.position + 1 :]
        return list(zip(rest[: self.rank], rest[self.rank :], strict=False))


class Kernel(NamedTuple):
    function: Function
    grid: GridKind
    math: str
    sites: Sequence[Site]
    known: dict[int, tuple[int, int]]
    """The least and the greatest value of some parameters, by position."""
    aligned: bool = True
    """Whether no packed record is accessed, whose fields may lie at any address."""
    arrays: Sequence[ArrayParameter] = ()


def walk(statements: Sequence[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        if isinstance(statement, Block | Loop):
            yield from walk(statement.body)


def inputs(statement: Statement) -> list[Value]:
    if isinstance(statement, Loop):
        return statement.inits + (statement.nexts or [])
    if isinstance(statement, Jump) and statement.when is not None:
        return [*statement.args, statement.when]
    return [] if isinstance(statement, Block) else list(statement.args)


def operations(statements: Sequence[Statement]) -> Iterator[Op]:
    return (statement for statement in walk(statements) if isinstance(statement, Op))
