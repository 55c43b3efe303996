"""A list's memory. Its layout depends on lines that come later, so accesses to it are pending.

`finish` turns them into IR once every type is known. Items lie in one block, with a column for each
leaf that some line reads. A list that is never resized is that block, and any other is a header:
the block's address, the length, and the room.

If lines read the items in different forms, because wider ones were put in between, each form has
columns of its own. A store fills those of every form that its item fits.
"""

from __future__ import annotations

import copy
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.loops import RARE
from offload_compiler.frontend.allocation import POINTER_BYTES, allocate
from offload_compiler.frontend.frame import Frame, Unreachable
from offload_compiler.frontend.kinds.list_items import merging_items
from offload_compiler.frontend.list_types import List, ListType
from offload_compiler.frontend.merge import arrived, common_types, lifted, only_if
from offload_compiler.frontend.values import (
    AnyValue,
    Form,
    as_tuple,
    boolean,
    composites,
    integer,
    is_fixed,
    leaves,
    rebuild,
    skeleton,
)
from offload_compiler.ir.types import GLOBAL, I64, INT, plain

_LENGTH, _ROOM, _HEADER_BYTES = POINTER_BYTES, POINTER_BYTES + 8, POINTER_BYTES + 16
_LONGEST = ir.Bounds(0, 1 << 47)
_FIRST_ROOM, _FIRST_ROOM_OF_AN_ITEM, _QUADRUPLES_BELOW = 32, 4, 1024
_ZERO, _ONE, _NULL = integer(0), integer(1), ir.Const(GLOBAL, 0)


class _Column(NamedTuple):
    form: Form
    leaf: int
    type: ir.Type

    @property
    def size(self) -> int:
        return POINTER_BYTES if self.type.is_pointer else self.type.size


class _Block(NamedTuple):
    base: ir.Value
    room: ir.Value
    length: ir.Value


class _Layout:
    def __init__(self, type: ListType, columns: Iterable[_Column]) -> None:
        self.type = type
        self.columns = sorted(dict.fromkeys(columns), key=lambda column: -column.size)
        """The widest first, so that pointers lead and each is aligned."""
        sizes = [column.size for column in self.columns]
        self._starts = dict(zip(self.columns, itertools.accumulate([0, *sizes]), strict=False))

    def allocate(self, frame: Frame, room: ir.Value) -> ir.Value:
        if not self.columns:
            return _NULL
        sizes = [column.size for column in self.columns]
        count = integer(sum(column.type.is_pointer for column in self.columns))
        pointers = frame.builder.op("mul", room, count) if count.value else 0
        return allocate(frame, [room], sum(sizes), unit=sizes[0], pointers=pointers)

    def block_of(self, frame: Frame, holder: List) -> _Block:
        if not self.type.is_resized:
            return _Block(holder.address, holder.first_length, holder.first_length)
        base, room = _read(frame, holder, 0, GLOBAL), _count(frame, holder, _ROOM)
        return _Block(base, room, length(frame, holder))

    def access(
        self,
        frame: Frame,
        block: _Block,
        at: ir.Value,
        column: _Column,
        stored: ir.Value | None = None,
        check: _Check | None = None,
        hint: str = "",
    ) -> Sequence[ir.Value]:
        """With no check, the index is known to be in range and not negative."""
        offset = frame.builder.op("mul", block.room, integer(self._starts[column]))
        operands = [] if stored is None else [stored]
        address = ir.Address(
            block.base, offset, [at], [block.length], [integer(column.size)], operands
        )
        proven = frozenset(() if check else [0])
        info = ir.Access(column.type, 1, check and check.site, proven=proven, hint=hint)
        if stored is None:
            return frame.builder.emit("load", address.flatten(), [column.type], info)
        return frame.builder.emit("store", address.flatten(), [], info)

    def store(
        self, frame: Frame, block: _Block, at: ir.Value, item: AnyValue, check: _Check | None = None
    ) -> None:
        parts = {form: _fitted(frame, form, item) for form in {c.form for c in self.columns}}
        columns = [column for column in self.columns if parts[column.form]]
        checks = _checks(frame, block, at, check, len(columns))
        for column, own in zip(columns, checks, strict=True):
            like = leaves(column.form.like)[column.leaf]
            part = arrived(frame, parts[column.form][column.leaf], like.type)
            self.access(frame, block, at, column, frame.builder.cast(part, column.type), own)


class _Check(NamedTuple):
    """For an index of the user's, which may count from the end."""

    site: int | None


def _checks(
    frame: Frame, block: _Block, at: ir.Value, check: _Check | None, count: int
) -> Sequence[_Check | None]:
    """For so many accesses at one index. The first reports it, or else this does."""
    if check is None:
        return [None] * count
    if not count and check.site is not None:
        op = frame.builder.op
        is_outside = op("or", op("lt", at, op("neg", block.length)), op("ge", at, block.length))
        frame.builder.check(is_outside, check.site, [at, block.length])
    return [check, *[_Check(None)] * count][:count]


def _fitted(frame: Frame, form: Form, item: AnyValue) -> list[ir.Value]:
    """The item's leaves in that form. Empty if it is too wide, and so comes after such reads."""
    with merging_items(frame):
        like, item = lifted(frame, [form.like, item])
    types = [leaf.type for leaf in leaves(form.like)]
    fits = skeleton(like) == skeleton(form.like) and common_types([like, item]) == types
    return leaves(item) if fits else []


class _Builder(ir.Builder):
    def check(self, failed: ir.Value, site: int, values: Sequence[ir.Value] = ()) -> None:
        """No check is seen to fail for certain, since the statements after it are there already."""
        if isinstance(failed, ir.Const) and failed.value:
            (failed,) = self.emit("cast", [failed], [failed.type])
        super().check(failed, site, values)


class _Pending(ir.Op):
    """It keeps the frame as it was, so that what it emits belongs to its own line."""

    __slots__ = ("emit", "frame", "holder", "read")

    def __init__(
        self,
        frame: Frame,
        holder: List,
        emit: Callable[[Frame, _Layout], None],
        read: Callable[[], Sequence[_Column]] = tuple,
    ) -> None:
        super().__init__("pending", (), None, frame.builder.exact)
        self.where, self.frame = frame.builder.where, copy.copy(frame)
        self.frame.unit = copy.copy(frame.unit)
        self.holder, self.emit, self.read = holder, emit, read
        if frame.builder.reachable:
            frame.builder.statements.append(self)

    def finished(self, layout: _Layout) -> list[ir.Statement]:
        builder = self.frame.builder = _Builder()
        builder.where, builder.exact = self.where, self.exact
        with self.frame.at(self.frame.node):
            self.emit(self.frame, layout)
        return builder.statements


def _define(frame: Frame, promised: ir.Value, value: ir.Value) -> None:
    (made,) = frame.builder.emit("cast", [value], [promised.type])
    assert made.source is not None
    made.source.results, promised.source = [promised], made.source


def _read(frame: Frame, holder: List, offset: int, type: ir.Type) -> ir.Value:
    place = [holder.address, integer(offset)]
    return frame.builder.emit("load", place, [type], ir.Access(type, 0, None))[0]


def _count(frame: Frame, holder: List, offset: int) -> ir.Value:
    count = frame.builder.op("assume", _read(frame, holder, offset, I64), info=_LONGEST)
    return frame.builder.cast(count, INT)


def _write(frame: Frame, holder: List, offset: int, value: ir.Value) -> None:
    type = plain(value.type)
    args = [holder.address, integer(offset), frame.builder.cast(value, type)]
    frame.builder.emit("store", args, [], ir.Access(type, 0, None))


def _check(frame: Frame, at: ir.Value) -> _Check:
    parts = ("index ", at, " is out of range for a list of ", _ZERO)
    return _Check(frame.register("IndexError", *parts)[0] if frame.checked else None)


def _for_each(frame: Frame, count: ir.Value, act: Callable[[ir.Value], object]) -> None:
    builder = frame.builder
    with builder.block() as done, builder.loop([_ZERO]) as loop:
        builder.jump(done, when=builder.op("not", builder.op("lt", loop.params[0], count)))
        act(loop.params[0])
        loop.nexts = [builder.op("add", loop.params[0], _ONE)]


def create(frame: Frame, holder: List, count: ir.Value, items: Sequence[AnyValue] = ()) -> None:
    """Gives its address a value. It has `count` items, of which the caller stores any not given."""

    def emit(frame: Frame, layout: _Layout) -> None:
        type, room = layout.type, count
        if type.is_resized and isinstance(room, ir.Const) and room.value:
            room = integer(max(room.value, _first_room(type)))
        is_empty = isinstance(room, ir.Const) and not room.value
        block = _Block(_NULL if is_empty else layout.allocate(frame, room), room, count)
        if type.is_resized:
            _define(frame, holder.address, allocate(frame, [_HEADER_BYTES], 1, unit=8, pointers=1))
            for offset, value in zip((0, _ROOM, _LENGTH), block, strict=True):
                _write(frame, holder, offset, value)
        else:
            _define(frame, holder.address, block.base)
        if layout.columns and len(items) > 1 and all(item is items[0] for item in items):
            _for_each(frame, count, lambda at: layout.store(frame, block, at, items[0]))
        else:
            for at, item in enumerate(items if layout.columns else ()):
                layout.store(frame, block, integer(at), item)

    _Pending(frame, holder, emit).results = [holder.address]


def length(frame: Frame, holder: List) -> ir.Value:
    """Of one whose type is resized."""
    return _count(frame, holder, _LENGTH)


def _unread_leaves(value: AnyValue) -> Iterator[ir.Value]:
    """The first lengths and items of lists that have changed since."""
    for part in composites(value):
        if isinstance(part, List) and (type := part.kind.root).is_changed:
            yield from leaves(as_tuple(*part.items[1 if type.is_resized else 2 :]))


def load(frame: Frame, holder: List, at: ir.Value, *, is_in_range: bool = False) -> AnyValue:
    if (like := holder.kind.used().item) is None:
        frame.fail_if(boolean(True), "IndexError", "index ", at, " is out of range for a list of 0")
        raise Unreachable
    check, unread = None if is_in_range else _check(frame, at), set(_unread_leaves(like))
    known = {leaf: frame.builder.const(leaf.type, 0) for leaf in unread if not is_fixed(leaf)}
    parts = [
        leaf if isinstance(leaf, ir.Const) else known.get(leaf) or frame.arguments.get(leaf)
        for leaf in leaves(like)
    ]
    promised = {n: ir.Value(leaf.type) for n, leaf in enumerate(leaves(like)) if parts[n] is None}

    def read() -> list[_Column]:
        nowhere = {
            part.address
            for part in composites(like)
            if isinstance(part, List) and not part.kind.root.is_in_memory
        }
        form, samples = Form(like), leaves(like)
        return [
            _Column(form, n, plain(samples[n].type)) for n in promised if samples[n] not in nowhere
        ]

    def emit(frame: Frame, layout: _Layout) -> None:
        block, columns = layout.block_of(frame, holder), read()
        found = {
            column.leaf: layout.access(frame, block, at, column, check=own)[0]
            for column, own in zip(
                columns, _checks(frame, block, at, check, len(columns)), strict=True
            )
        }
        for n, value in promised.items():
            _define(frame, value, found.get(n, _NULL))

    _Pending(frame, holder, emit, read).results = list(promised.values())
    return rebuild(like, (part or promised[n] for n, part in enumerate(parts)))


def store(
    frame: Frame, holder: List, at: ir.Value, item: AnyValue, *, is_in_range: bool = False
) -> None:
    check = None if is_in_range else _check(frame, at)

    def emit(frame: Frame, layout: _Layout) -> None:
        layout.store(frame, layout.block_of(frame, holder), at, item, check)

    _Pending(frame, holder, emit)


def _first_room(type: ListType) -> int:
    """There may be very many of a list that is an item."""
    return _FIRST_ROOM_OF_AN_ITEM if type.is_an_item else _FIRST_ROOM


def _grow(frame: Frame, holder: List, layout: _Layout, old: _Block) -> None:
    op, type = frame.builder.op, layout.type
    is_short = op("lt", old.room, integer(0 if type.is_an_item else _QUADRUPLES_BELOW))
    room = op("mul", old.room, op("select", is_short, integer(4), integer(2)))
    room = op("max", room, integer(_first_room(type)))
    new = _Block(layout.allocate(frame, room), room, old.length)

    def copy_item(at: ir.Value) -> None:
        for column in layout.columns:
            (part,) = layout.access(frame, old, at, column, hint=RARE)
            layout.access(frame, new, at, column, part)

    _for_each(frame, old.length, copy_item)
    _write(frame, holder, 0, new.base)
    _write(frame, holder, _ROOM, room)


def append(frame: Frame, holder: List, item: AnyValue) -> None:
    def emit(frame: Frame, layout: _Layout) -> None:
        old = layout.block_of(frame, holder)
        if layout.columns:
            with only_if(frame, frame.builder.op("ge", old.length, old.room)):
                _grow(frame, holder, layout, old)
        _write(frame, holder, _LENGTH, frame.builder.op("add", old.length, _ONE))
        layout.store(frame, layout.block_of(frame, holder), old.length, item)

    _Pending(frame, holder, emit)


def refill(frame: Frame, holder: List, count: ir.Value, item: AnyValue) -> None:
    def emit(frame: Frame, layout: _Layout) -> None:
        with only_if(frame, frame.builder.op("gt", count, _count(frame, holder, _ROOM))):
            _write(frame, holder, 0, layout.allocate(frame, count))
            _write(frame, holder, _ROOM, count)
        _write(frame, holder, _LENGTH, count)
        block = layout.block_of(frame, holder)
        _for_each(frame, count, lambda at: layout.store(frame, block, at, item))

    _Pending(frame, holder, emit)


def shorten(frame: Frame, holder: List, count: ir.Value) -> None:
    """It lets go of the memory that the other items hold."""

    def emit(frame: Frame, layout: _Layout) -> None:
        op, block = frame.builder.op, layout.block_of(frame, holder)

        def let_go(position: ir.Value) -> None:
            for column in pointers:
                layout.access(frame, block, op("add", count, position), column, _NULL)

        if pointers := [column for column in layout.columns if column.type.is_pointer]:
            _for_each(frame, op("sub", block.length, count), let_go)
        _write(frame, holder, _LENGTH, count)

    _Pending(frame, holder, emit)


def _pending_in(body: ir.Block) -> Iterator[list[ir.Statement]]:
    """The runs of statements that have any, here and in the functions that are called."""
    runs, seen = [body.body], set[ir.Function]()
    for run in runs:
        for statement in run:
            if isinstance(statement, ir.Block | ir.Loop):
                runs.append(statement.body)
            elif isinstance(statement, ir.Op) and isinstance(callee := statement.info, ir.Function):
                runs += [] if callee in seen else [callee.body.body]
                seen.add(callee)
        if any(isinstance(statement, _Pending) for statement in run):
            yield run


def finish(body: ir.Block) -> None:
    """All the accesses to its lists must be within it."""
    runs = list(_pending_in(body))
    pending = [each for run in runs for each in run if isinstance(each, _Pending)]
    columns: defaultdict[ListType, list[_Column]] = defaultdict(list)
    for each in pending:
        columns[each.holder.kind.root] += each.read()
    layouts = {type: _Layout(type, found) for type, found in columns.items()}
    for run in runs:
        statements: list[ir.Statement] = []
        for statement in run:
            if isinstance(statement, _Pending):
                statements += statement.finished(layouts[statement.holder.kind.root])
            else:
                statements.append(statement)
        run[:] = statements
