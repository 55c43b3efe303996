"""From the IR, once all the passes have run, to the plain values of `offload.backend.lowered`."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from offload.backend import lowered
from offload.backend.lowered import Constant, Instruction, Operand, Value
from offload_compiler import ir
from offload_compiler.gpu.lowering.base import RELAXED
from offload_compiler.gpu.lowering.locks import LOCKS
from offload_compiler.gpu.printing.traits import PrinterTraits
from offload_compiler.ir.types import F16, F32, F64, SHARED, U32, U64

_RENAMED = {"floordiv": "div", "cast": "convert", "truncate": "convert"}
_RENAMED |= {"vote": "ballot", "read_lane": "shuffle"}
_POSITIONS = {"local_index": "local_id", "group_index": "group_id"}
_ESTIMATE = "_estimate"
_ALIGNMENT = 16

Source = int | str
"""Of a parameter, as in `gpu_abi`."""


class Exporter:
    """For one module."""

    def __init__(self, traits: PrinterTraits) -> None:
        self._traits, self._numbers = traits, itertools.count()
        self._kernels: list[lowered.Kernel] = []
        self._helpers: list[lowered.Function] = []
        self._helper_positions: dict[ir.Function, int] = {}
        self._tables: dict[bytes, int] = {}
        self._constants = b""
        self._values: dict[ir.Value, Operand] = {}
        self._labels: dict[ir.Block, int] = {}
        self._out: list[lowered.Statement] = []

    def module(self) -> lowered.Module:
        relied = frozenset(self._traits.relies_on)
        return lowered.Module(self._kernels, self._helpers, self._constants, relied)

    def add(self, name: str, function: ir.Function, sources: Sequence[Source]) -> None:
        self._sources, self._arrays = sources, dict[ir.Storage, lowered.Array]()
        self._out = start = list[lowered.Statement]()
        for position, param in enumerate(function.params):
            if position in sources:
                self._values[param] = self._parameter(position, param.type)
        body = self._block(function.body)
        body = body._replace(body=[*start, *body.body])
        self._kernels.append(lowered.Kernel(name, body, len(sources), [*self._arrays.values()]))

    # Values

    def _held(self, type: ir.Type) -> Any:
        """The type of the register that holds it."""
        if type.is_pointer or (type is F64 and not self._traits.has("float64")):
            return U64.name
        is_narrow = type.bits < 32 and not type.is_bool
        return ("int32" if type.is_signed else "uint32") if is_narrow else type.dtype.name

    def _operand(self, value: ir.Value) -> Operand:
        if not isinstance(value, ir.Const):
            return self._values[value]
        type, number, held = value.type, value.value, self._held(value.type)
        if type.is_float:
            number = np.array(number, type.dtype).view(f"u{type.size}")
        return Constant(int(number) % (1 << 8 * np.dtype(held).itemsize), held)

    def _define(self, values: Sequence[ir.Value]) -> list[Value]:
        made = [Value(next(self._numbers), self._held(value.type)) for value in values]
        self._values.update(zip(values, made, strict=True))
        return made

    def _make(self, name: str, type: Any, *operands: Operand, attribute: Any = None) -> Value:
        result = Value(next(self._numbers), type)
        self._out.append(Instruction(name, [result], operands, attribute))
        return result

    def _resized(self, value: Operand, type: ir.Type) -> Operand:
        """An integer as another. A narrow one fills its register with its sign, or with zeros."""
        if value.type != (held := self._held(type)):
            value = self._make("convert", held, value)
        if type.bits >= 32:
            return value
        spare = Constant(32 - type.bits, held)
        return self._make("shr", held, self._make("shl", held, value, spare), spare)

    def _reinterpreted(self, value: Operand, type: ir.Type) -> Operand:
        held = self._held(type)
        return value if value.type == held else self._make("bitcast", held, value)

    def _parameter(self, source: Source, type: ir.Type) -> Operand:
        word = self._make("parameter", U64.name, attribute=self._sources.index(source))
        if type.is_bool:
            return self._make("ne", "bool", self._resized(word, ir.types.U8), Constant(0, "uint32"))
        if type.is_integer:
            return self._resized(word, type)
        bits = self._resized(word, ir.types.unsigned(type.bits)) if type in (F16, F32) else word
        return self._reinterpreted(bits, type)

    # Statements

    def _statements(self, statements: Sequence[ir.Statement]) -> list[lowered.Statement]:
        outer, self._out = self._out, []
        for statement in statements:
            if isinstance(statement, ir.Op):
                self._op(statement)
            elif isinstance(statement, ir.Jump):
                values = list(map(self._operand, statement.args))
                when = None if statement.when is None else self._operand(statement.when)
                self._out.append(lowered.Leave(self._labels[statement.target], values, when))
            elif isinstance(statement, ir.Block):
                self._out.append(self._block(statement))
            else:
                self._out.append(self._loop(statement))
        inner, self._out = self._out, outer
        return inner

    def _block(self, block: ir.Block) -> lowered.Block:
        label = self._labels[block] = next(self._numbers)
        return lowered.Block(label, self._define(block.results), self._statements(block.body))

    def _loop(self, loop: ir.Loop) -> lowered.Loop:
        self._traits.has(lowered.LONG_LOOPS)
        starts, params = list(map(self._operand, loop.inits)), self._define(loop.params)
        body = self._statements(loop.body)
        nexts = None if loop.nexts is None else list(map(self._operand, loop.nexts))
        return lowered.Loop(params, starts, body, nexts)

    def _op(self, op: ir.Op) -> None:
        if op.name in ir.ACCESSES:
            self._access(op)
        elif op.name == "storage":
            unit, size, is_shared = op.storage.unit, op.storage.size, op.result.type is SHARED
            words: Any = f"uint{8 * unit}"
            array = lowered.Array(next(self._numbers), is_shared, words, max(size // unit, 1))
            self._arrays.setdefault(op.storage, array)
        elif (result := self._moved(op)) is not None:
            self._values[op.result] = result
        else:
            name, attribute = self._named(op)
            args = op.args[:-1] if op.name in ir.SUBGROUP_OPS else op.args  # less the mask
            operands, results = list(map(self._operand, args)), self._define(op.results)
            self._out.append(Instruction(name, results, operands, attribute, is_loose=not op.exact))

    def _named(self, op: ir.Op) -> tuple[str, int | str | None]:
        if op.name.endswith(_ESTIMATE):
            return "estimate", op.name.removesuffix(_ESTIMATE)
        return _RENAMED.get(op.name, op.name), self._helper(
            op.callee
        ) if op.name == "call" else None

    def _moved(self, op: ir.Op) -> Operand | None:
        """The result, unless the operation is an instruction as it stands."""
        match op.name:
            case "bitcast":
                return self._reinterpreted(self._operand(op.args[0]), op.result.type)
            case "cast" if not op.result.type.is_float:
                return self._resized(self._operand(op.args[0]), op.result.type)
            case "parameter" if op.info == LOCKS:
                return self._make(LOCKS, U64.name)
            case "parameter":
                return self._parameter(op.operator, op.result.type)
            case "local_index" | "group_index" | "lane_id" | "subgroup_size":
                number = self._make(_POSITIONS.get(op.name, op.name), U32.name, attribute=op.info)
                return self._resized(number, op.result.type)
            case "table":
                if op.data not in self._tables:
                    self._tables[op.data] = len(self._constants)
                    self._constants += op.data + bytes(_ALIGNMENT - len(op.data) % _ALIGNMENT)
                start = Constant(self._tables[op.data], "uint64")
                return self._make("add", U64.name, self._make("constants", U64.name), start)
        return None

    def _access(self, op: ir.Op) -> None:
        (base, offset, *values), size, array = op.args, op.element.size, None
        if base.source is not None and base.source.name == "storage":
            array = self._arrays[base.source.storage]
            short = offset.source.args[0] if offset.source else offset  # it was widened to fit
            start = self._resized(self._operand(short), U32)
            place = self._make("shr", U32.name, start, Constant(size.bit_length() - 1, "uint32"))
        else:
            start = self._resized(self._operand(offset), U64)
            place = self._make("add", U64.name, self._operand(base), start)
        operator = "load" if op.access.hint == RELAXED else op.access.atomic
        operands = [place, *map(self._operand, values)]
        name = "atomic" if operator else op.name
        self._out.append(
            Instruction(name, self._define(op.results), operands, operator or size, array)
        )

    def _helper(self, callee: ir.Function) -> int:
        if callee not in self._helper_positions:
            made = lowered.Function(self._define(callee.params), self._block(callee.body))
            self._helper_positions[callee] = len(self._helpers)
            self._helpers.append(made)
        return self._helper_positions[callee]
