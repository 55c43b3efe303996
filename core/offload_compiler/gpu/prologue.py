"""Writes the steps that the host takes before a launch. `offload.runtime.prologue` runs them."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from offload.backend import gpu_abi
from offload_compiler import ir
from offload_compiler.ir.types import F16, F32, F64, U64

Word = int | str
"""A position, or the name of one of the launch's sizes."""

EVERY_PREMISE = "all"
_MOST_WAIVED = 6
"""Past so many, a kernel stops being compiled again for each."""

_SIZES = {"global_size": gpu_abi.SIZE, "group_size": gpu_abi.GROUP_SIZE}
_MIRRORED = {"gt": "lt", "ge": "le"}
_ON_BITS = frozenset({"add", "sub", "mul", "and", "or", "xor", "shl", "neg", "not", "eq", "ne"})
_ON_SIGNED = _ON_BITS | ir.COMPARISONS | {"min", "max", "abs", "shr", "floordiv", "mod"}
_ON_FLOATS = ir.COMPARISONS | {"add", "sub", "mul", "div", "sqrt", "neg", "abs", "min", "max"}


class Prologue:
    def __init__(
        self,
        kernel: ir.Kernel,
        waived: frozenset[str] = frozenset(),
        inlined: ir.Kernel | None = None,
    ) -> None:
        self.inlined = inlined or kernel
        """The kernel with no calls left, which shows all that it does."""
        self.axes: tuple[int, ...] = ()
        """The launch's, from the slowest to the fastest, if the code has them in another order."""
        self._positions = {param: at for at, param in enumerate(kernel.function.params)}
        self._waived = frozenset({EVERY_PREMISE}) if len(waived) > _MOST_WAIVED else waived
        self._steps: dict[tuple[Any, ...], int] = {}
        self.premises: dict[str, Word] = {}
        self.added: dict[int, Word] = {}
        """For each parameter that the kernel has gained, the word that it is given."""
        self.arena: dict[str, Any] = {}
        """The forecast of what a work-item allocates, if it does."""
        self.can_compute = functools.cache(self._can_compute)
        self.word = functools.cache(self._compute)

    def facts(self) -> dict[str, Any]:
        steps: dict[str, Any] = (
            {"prologue": list(self._steps), "premises": self.premises} if self._steps else {}
        )
        steps |= {"axes": self.axes} if self.axes else {}
        return steps | ({"arena": self.arena} if self.arena else {})

    def may_assume(self, name: str) -> bool:
        return self._waived.isdisjoint((name, EVERY_PREMISE))

    def assume(self, name: str, conditions: Iterable[Word]) -> None:
        for condition in conditions:
            self.premises[name] = (
                self.step("and", self.premises[name], condition)
                if name in self.premises
                else condition
            )

    def step(self, name: str, *operands: Word) -> int:
        return self._steps.setdefault((name, *operands), len(self._positions) + len(self._steps))

    def constant(self, word: int) -> int:
        return self.step("constant", (word + (1 << 63)) % (1 << 64) - (1 << 63))

    def _can_compute(self, value: ir.Value) -> bool:
        """Whether it is the same for the whole launch, and made of operations that the host has."""
        if value.type is F16 or value.type.is_pointer:
            return False
        if (op := value.source) is None:
            return isinstance(value, ir.Const) or value in self._positions
        if op.name in _SIZES:
            return True
        return bool(op.args) and _is_supported(op) and all(map(self.can_compute, op.args))

    def _compute(self, value: ir.Value) -> Word:
        """An integer is extended to the whole word, and a float is its bits."""
        type = value.type
        if isinstance(value, ir.Const):
            if not type.is_float:
                return self.constant(int(value.value))
            return self.constant(int(np.array(value.value, type.dtype).view(f"u{type.size}")))
        if (op := value.source) is None:
            return self._wrapped(self._positions[value], type)
        if op.name in _SIZES:
            return f"{_SIZES[op.name]}{op.number}"
        args, source = [self.word(arg) for arg in op.args], op.args[-1].type
        if op.name == "select":
            return self.step("select", *args)
        if op.name in ("assume", "bitcast"):
            return self._wrapped(args[0], type)
        if op.name == "cast":
            return self._cast(args[0], source, type)
        name = _MIRRORED.get(op.name, op.name)
        args = args if name == op.name else args[::-1]
        if source.is_float:
            return self._on_floats(name, args, source)
        return self._wrapped(self._on_integers(name, args, source), type)

    def _wrapped(self, word: Word, type: ir.Type) -> Word:
        if type.bits == 64 or type.is_bool:
            return word
        if not type.is_signed:
            return self.step("and", word, self.constant((1 << type.bits) - 1))
        spare = self.constant(64 - type.bits)
        return self.step("shr", self.step("shl", word, spare), spare)

    def _cast(self, word: Word, source: ir.Type, type: ir.Type) -> Word:
        if type.is_bool:
            compare = self._on_floats if source.is_float else self._on_integers
            return compare("ne", [word, self.constant(0)], source)
        if not (type.is_float or source.is_float):
            return self._wrapped(word, type)
        if not source.is_float or source is F32:
            word = self.step("widen" if source is F32 else "to_double", word)
        if type.is_integer:
            whole = self.step("max", self.step("truncate", word), self.constant(type.min))
            return self.step("min", whole, self.constant(type.max))
        return self.step("narrow", word) if type is F32 else word

    def _on_integers(self, name: str, args: list[Word], type: ir.Type) -> Word:
        step, constant = self.step, self.constant
        match name:
            case "ne":
                return step("xor", step("eq", *args), constant(1))
            case "not":
                return step("xor", args[0], constant(1 if type.is_bool else -1))
            case "neg":
                return step("sub", constant(0), args[0])
            case "abs":
                return step("max", args[0], step("sub", constant(0), args[0]))
            case "mod":
                rest = step("sub", args[0], step("mul", step("floordiv", *args), args[1]))
                return step("select", args[1], rest, args[1])
            case "shl" | "shr" if type.bits < 64:
                return step(name, args[0], step("and", args[1], constant(type.bits - 1)))
        return step(name, *args)

    def _on_floats(self, name: str, args: list[Word], type: ir.Type) -> Word:
        """Rounding to float64 first changes no result in float32."""
        step, sign = self.step, 1 << type.bits - 1
        if name in ("neg", "abs"):
            bits = self.constant(sign - (name == "abs"))
            return step("xor" if name == "neg" else "and", args[0], bits)
        wide = [step("widen", arg) for arg in args] if type is F32 else args
        if name in ("min", "max"):
            is_beyond = step("flt", *(wide[::-1] if name == "min" else wide))
            return step("select", is_beyond, args[1], args[0])
        if name in ("eq", "ne"):
            is_equal = step("and", step("fle", *wide), step("fle", *wide[::-1]))
            return is_equal if name == "eq" else step("xor", is_equal, self.constant(1))
        result = step(name if name in ("sqrt", "fma") else f"f{name}", *wide)
        return step("narrow", result) if type is F32 and name not in ir.COMPARISONS else result


def _is_supported(op: ir.Op) -> bool:
    source, type = op.args[-1].type, op.result.type
    if op.name in ("select", "assume", "bitcast"):
        return True
    if op.name == "cast" and not type.is_float:
        return not (source.is_float and type is U64)
    if op.name == "cast":  # a long integer would be rounded twice
        return source.is_float or source.bits < 64 or (source.is_signed and type is not F32)
    if source.is_float:
        return op.name in _ON_FLOATS or (op.name == "fma" and source.dtype == F64.dtype)
    if source.is_bool:
        return op.name in ("and", "or", "xor", "not") or op.name in ir.COMPARISONS
    return op.name in (_ON_BITS if source is U64 else _ON_SIGNED)
