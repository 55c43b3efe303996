"""Writes the arena's own functions in the IR, with variables and with Python's operators.

Every value is an int64, addresses included.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from offload.backend.target import GridKind
from offload_compiler import ir
from offload_compiler.ir.types import BOOL, GLOBAL, I64, PRIVATE
from offload_compiler.passes.promote import promote_arrays

WORD = 8
_PLAIN = ir.Access(I64, 0, None)


def _operator(name: str) -> Callable[[Word, Word | int], Word]:
    def apply(word: Word, other: Word | int) -> Word:
        return word.code.op(name, word, other)

    return apply


class Word:
    def __init__(self, code: Code, value: ir.Value) -> None:
        self.code, self._value = code, value

    @property
    def value(self) -> ir.Value:
        return self._value

    __add__, __sub__, __mul__ = _operator("add"), _operator("sub"), _operator("mul")
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __lt__, __le__, __gt__, __ge__ = (_operator(name) for name in ("lt", "le", "gt", "ge"))
    equals, differs = _operator("eq"), _operator("ne")

    def __getitem__(self, offset: Word | int) -> Word:
        """The word that lies so many bytes past this address."""
        return self.code.access("load", self, offset)

    def __setitem__(self, offset: Word | int, stored: Word | int) -> None:
        self.code.access("store", self, offset, stored)


class Variable(Word):
    """It stands for what it holds at each use. `promote` makes registers of it."""

    def __init__(self, code: Code, first: Word | int) -> None:
        super().__init__(
            code, code.builder.op("storage", type=PRIVATE, info=ir.Storage(WORD, WORD))
        )
        self.set(first)

    @property
    def value(self) -> ir.Value:
        place = [self._value, ir.Const(I64, 0)]
        return self.code.builder.emit("load", place, [I64], _PLAIN)[0]

    def get(self) -> Word:
        return Word(self.code, self.value)

    def set(self, word: Word | int) -> None:
        args = [self._value, ir.Const(I64, 0), value_of(word)]
        self.code.builder.emit("store", args, [], _PLAIN)


def value_of(word: Word | int) -> ir.Value:
    return ir.Builder.const(I64, word) if isinstance(word, int) else word.value


class Code:
    def __init__(self, builder: ir.Builder) -> None:
        self.builder = builder

    def op(self, name: str, *args: Word | int) -> Word:
        type = BOOL if name in ir.COMPARISONS else None
        return Word(self, self.builder.op(name, *map(value_of, args), type=type))

    def variable(self, first: Word | int) -> Variable:
        return Variable(self, first)

    def pointer(self, address: Word) -> ir.Value:
        return self.builder.op("bitcast", address.value, type=GLOBAL)

    def address(self, pointer: ir.Value) -> Word:
        return Word(self, self.builder.op("bitcast", pointer, type=I64))

    def access(
        self,
        name: str,
        address: Word,
        offset: Word | int,
        *operands: Word | int,
        info: ir.Access = _PLAIN,
    ) -> Word:
        """A store gives its address."""
        args = [self.pointer(address), *map(value_of, (offset, *operands))]
        types = [] if name == "store" else [I64]
        results = self.builder.emit(name, args, types, info)
        return Word(self, results[0]) if results else address

    @contextmanager
    def block(self) -> Iterator[Callable[..., None]]:
        """Gives a function that leaves it, if its argument is true or it has none."""
        with self.builder.block() as block:

            def leave(when: Word | None = None) -> None:
                self.builder.jump(block, [], None if when is None else when.value)

            yield leave
            leave()

    @contextmanager
    def when(self, condition: Word) -> Iterator[None]:
        with self.block() as leave:
            leave(self.op("not", condition))
            yield

    @contextmanager
    def loop(self) -> Iterator[Callable[..., None]]:
        """Gives a function that leaves it, as `block` does."""
        with self.block() as leave, self.builder.loop([]) as loop:
            yield leave
            loop.nexts = [] if self.builder.reachable else None

    @contextmanager
    def counting(self, start: Word | int, stop: Word | int, step: int = 1) -> Iterator[Word]:
        counter = self.variable(start)
        with self.loop() as leave:
            leave(counter >= stop)
            yield counter.get()
            counter.set(counter + step)


def routine(name: str, count: int, write: Callable[..., list[Word]]) -> ir.Function:
    """`write` takes the Code and then so many parameters, and gives the function's results."""
    builder = ir.Builder()
    code, params = Code(builder), [ir.Value(I64) for _ in range(count)]
    with builder.block() as body:
        results = write(code, *(Word(code, param) for param in params))
        builder.jump(body, [result.value for result in results])
    body.results = [ir.Value(I64) for _ in results]
    function = ir.Function(name, params, body)
    return promote_arrays(ir.Kernel(function, GridKind(1, None, True), "default", [], {})).function
