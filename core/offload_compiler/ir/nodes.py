"""Values, statements and functions. Once built, a function does not change."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from offload.backend.target import GridKind
from offload_compiler.ir.types import BOOL, Type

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
    proven_if_idle: frozenset[int] = frozenset()
    """Those for which that holds even in the lanes of a vector that are off."""
    hint: str = ""
    """`prefetch`; `non_temporal`, to pass the caches; `privatised`, to go to a copy if there is
    one; `copied`, where there is; `rare`, in a loop that seldom runs; or `each_round`, for an
    atomic in a vector of a loop's rounds."""
    overflow: int | None = None
    """For an atomic sum of integers on the host: the Site that reports it if it overflows."""
    region: int = 0
    """Accesses of global memory with different numbers never overlap."""


class Storage:
    """The memory of one `ol.shared` or `ol.private`."""

    def __init__(self, size: int, unit: int, *, is_the_launchs: bool = False) -> None:
        self.size = size
        self.is_the_launchs = is_the_launchs
        """Whether it is one for the whole kernel, wherever that asks for it."""
        self.unit = unit
        """The size of the numbers that it holds."""


class Allocation(NamedTuple):
    site: int
    """Reports the size, where there is no memory for it."""
    unit: int
    """The size of the numbers that the block holds."""


class Clause:
    """The classes that an `except` names."""

    def __init__(self, sites: frozenset[int] = frozenset()) -> None:
        self.sites = sites
        """Those that raise one of them. The front end fills them in last of all."""


class Procedure(NamedTuple):
    """A recursive function. See `analysis/procedures.py`."""

    number: int
    too_deep: int
    no_memory: int
    """The two Sites at which its stack may fail."""


class External(NamedTuple):
    """A native function. With no symbol, the first argument is its address."""

    symbol: str | None
    llvm: str | None = None
    """A module that defines the symbol, with Numba's convention: the first result is a status."""
    site: Site | None = None


class Bounds(NamedTuple):
    low: int
    high: int


class Slot:
    """Holds a value from one side of a barrier to the other."""

    def __init__(self, type: Type, is_uniform: bool, bounds: tuple[int, int] | None) -> None:
        self.type = type
        self.is_uniform = is_uniform
        """Whether the group has one value, and not one for each work-item."""
        self.bounds = bounds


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
        self.analyses: dict[Hashable, object] = {}
        """What has been found out about it."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"analyses": {}}


_Records = Access | Allocation | Bounds | External | Function | Site | Slot | Storage
Info = _Records | Clause | Procedure | bytes | int | str | None


class _InfoAs(Generic[T]):
    """Reads an operation's attribute as the class that the table of operations gives it."""

    def __init__(self, kind: type[T]) -> None:
        self._kind = kind

    def __get__(self, op: Op, owner: type) -> T:
        assert isinstance(op.info, self._kind), f"{op.name} has no {self._kind.__name__}"
        return op.info


class Op:
    """One of the operations in `ops.py`."""

    __slots__ = ("args", "exact", "info", "name", "results", "where")

    access = _InfoAs(Access)
    allocation = _InfoAs(Allocation)
    bounds = _InfoAs(Bounds)
    callee = _InfoAs(Function)
    clause = _InfoAs(Clause)
    data = _InfoAs(bytes)
    external = _InfoAs(External)
    number = _InfoAs(int)
    operator = _InfoAs(str)
    procedure = _InfoAs(Procedure)
    site = _InfoAs(Site)
    slot = _InfoAs(Slot)
    storage = _InfoAs(Storage)

    def __init__(self, name: str, args: Sequence[Value], info: Info, exact: bool) -> None:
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

    @property
    def element(self) -> Type:
        """What a load, a store or an atomic moves."""
        element = self.access.element
        assert element is not None
        return element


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


class For(Loop):
    """A counted loop. Its counter is a signed integer, which runs as in `range` and never wraps.

    Its `exit` is a Jump taken when it is `done`, and only pure operations precede that.

    One with a `role` is an axis of an operation on whole arrays. See `array_loops.py`.
    """

    __slots__ = ("counter", "done", "reductions", "role", "start", "step", "stop")

    def __init__(self, start: Value, stop: Value, step: int, inits: Sequence[Value]) -> None:
        super().__init__(inits)
        self.start, self.stop, self.step = start, stop, step
        self.counter = Value(start.type)
        self.done = Value(BOOL)
        self.role = ""
        self.reductions: dict[Value, str] = {}
        """The parameters that the rounds only accumulate into, each with its operator."""

    @property
    def exit(self) -> Jump:
        return next(statement for statement in self.body if isinstance(statement, Jump))

    @property
    def header(self) -> list[Statement]:
        """Up to the exit and with it. This also runs once when the counter is past the end."""
        return self.body[: self.body.index(self.exit) + 1]

    @property
    def round(self) -> list[Statement]:
        return self.body[len(self.header) :]


class Jump:
    __slots__ = ("args", "target", "when")

    def __init__(self, target: Block, args: Sequence[Value], when: Value | None) -> None:
        self.target = target
        self.args = list(args)
        self.when = when


Statement = Op | Block | Loop | Jump
_CONSTRUCTS = (Block, Loop)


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
        rank = op.access.rank
        base, offset, *rest = op.args
        indices, extents, strides = rest[:rank], rest[rank : 2 * rank], rest[2 * rank : 3 * rank]
        return cls(base, offset, indices, extents, strides, rest[3 * rank :])

    def constant_offset(self) -> int | None:
        """Of the element from the base, if that is known and every index is in bounds."""
        parts = (self.offset, *self.indices, *self.extents, *self.strides)
        numbers = [int(part.value) for part in parts if isinstance(part, Const)]
        if len(numbers) < len(parts):
            return None
        total, rank = numbers[0], len(self.indices)
        for axis in range(rank):
            index, extent, stride = numbers[1 + axis :: rank]
            if not -extent <= index < extent:
                return None
            total += index % extent * stride
        return total

    def flatten(self) -> list[Value]:
        return [self.base, self.offset, *self.indices, *self.extents, *self.strides, *self.operands]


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
    disjoint: bool = False
    """Whether each array that it writes is known to overlap no other."""
    apart: Literal["", "offered", "assumed"] = ""
    """Whether a launch that breaks that can get other code, and whether a pass has relied on it."""
    fails_before_assigning: bool = False
    """Whether an array must stay as it was if an element of the value assigned to it fails."""

    def argument_positions(self) -> list[int]:
        """Among the parameters, of each scalar and each array."""
        axes = {a.position + 1 + n for a in self.arrays for n in range(2 * a.rank)}
        return [position for position in range(len(self.function.params)) if position not in axes]

    def with_function(self, function: Function) -> Kernel:
        return self if function is self.function else self._replace(function=function)


def key_of(value: Value) -> Hashable:
    """Equal for two constants of one number, and else only for the same value."""
    return value.value if isinstance(value, Const) else value


def walk(statements: Sequence[Statement]) -> Iterator[Statement]:
    pending = [iter(statements)]
    while pending:
        for statement in pending[-1]:
            yield statement
            if isinstance(statement, _CONSTRUCTS):
                pending.append(iter(statement.body))
                break
        else:
            pending.pop()


def inputs(statement: Statement) -> list[Value]:
    if isinstance(statement, Loop):
        ends = [statement.start, statement.stop] if isinstance(statement, For) else []
        return ends + statement.inits + (statement.nexts or [])
    if isinstance(statement, Jump) and statement.when is not None:
        return [*statement.args, statement.when]
    return [] if isinstance(statement, Block) else list(statement.args)


def outputs(statement: Statement) -> Sequence[Value]:
    """The values that it defines. Those of a loop are seen only inside."""
    if isinstance(statement, For):
        return [statement.counter, statement.done, *statement.params]
    if isinstance(statement, Loop):
        return statement.params
    return () if isinstance(statement, Jump) else statement.results


def transfers(statement: Statement) -> Iterator[tuple[Value, Value]]:
    """Each value that it passes on, with the result or the parameter that receives it."""
    if isinstance(statement, Jump):
        yield from zip(statement.args, statement.target.results, strict=True)
    elif isinstance(statement, Loop):
        yield from zip(statement.inits, statement.params, strict=True)
        yield from zip(statement.nexts or (), statement.params, strict=False)


def loops(statements: Sequence[Statement]) -> Iterator[Loop]:
    return (statement for statement in walk(statements) if isinstance(statement, Loop))


def operations(statements: Sequence[Statement]) -> Iterator[Op]:
    """Those of `walk`, in half the time."""
    pending = [iter(statements)]
    while pending:
        for statement in pending[-1]:
            if isinstance(statement, Op):
                yield statement
            elif not isinstance(statement, Jump):
                pending.append(iter(statement.body))
                break
        else:
            pending.pop()
