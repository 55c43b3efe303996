"""A typed builder of LLVM IR, for scalars and vectors alike.

It writes text, and has what llvmlite's own builder lacks: vectors of pointers, and the scopes of
atomics.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

_FLOAT_BITS = {"half": 16, "float": 32, "double": 64}
_IDENTITIES = {"add": "0", "mul": "1"}
_LIKELY = ', !prof !{!"branch_weights", i32 1000000, i32 1}'
_UNLIKELY = ', !prof !{!"branch_weights", i32 1, i32 1000000}'


class Type(NamedTuple):
    element: str
    lanes: int = 0
    """0 for a scalar."""

    def __str__(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element

    def times(self, lanes: int) -> Type:
        return Type(self.element, lanes)

    def like(self, other: Operand) -> Type:
        return Type(self.element, other.type.lanes)

    @property
    def is_float(self) -> bool:
        return self.element in _FLOAT_BITS

    @property
    def bits(self) -> int:
        return _FLOAT_BITS.get(self.element) or (64 if self.is_pointer else int(self.element[1:]))

    @property
    def is_pointer(self) -> bool:
        return self.element[0] == "p"

    @property
    def suffix(self) -> str:
        """How an intrinsic's name spells the type."""
        element = "p0" if self.element == "ptr" else f"{'f' if self.is_float else 'i'}{self.bits}"
        return f"v{self.lanes}{element}" if self.lanes else element


def integer(bits: int) -> Type:
    return Type(f"i{bits}")


def pointer(space: int) -> Type:
    return Type(f"ptr addrspace({space})" if space else "ptr")


def structure(fields: Sequence[Type]) -> Type:
    return Type(f"{{{', '.join(map(str, fields))}}}")


I1, I8, I16, I32, I64 = map(integer, (1, 8, 16, 32, 64))
HALF, FLOAT, DOUBLE, POINTER, VOID = map(Type, ("half", "float", "double", "ptr", "void"))


class Operand(NamedTuple):
    type: Type
    text: str

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


class Variable(NamedTuple):
    """A stack slot that LLVM turns into registers."""

    type: Type
    address: Operand


def _literal(type: Type, value: float) -> str:
    if type.is_float:
        if type.element == "float":
            value = struct.unpack("f", struct.pack("f", value))[0]
        return f"0x{struct.unpack('<Q', struct.pack('<d', value))[0]:016X}"
    if type.is_pointer:
        return "null"
    half = 1 << type.bits - 1
    return (
        ("true" if value else "false")
        if half == 1
        else str((int(value) + half) % (2 * half) - half)
    )


def constant(type: Type, value: float) -> Operand:
    text = _literal(type, value)
    return Operand(type, f"splat ({type.element} {text})" if type.lanes else text)


def constants(type: Type, values: Sequence[float]) -> Operand:
    items = ", ".join(f"{type.element} {_literal(type, value)}" for value in values)
    return Operand(type.times(len(values)), f"<{items}>")


class Module:
    def __init__(self, *, stack_space: int = 0, constant_space: int = 0) -> None:
        self.stack_space = stack_space
        self.functions: list[Builder] = []
        self.definitions: list[str] = []
        """Variables and metadata."""
        self.declarations: dict[str, str] = {}
        self.linked: dict[str, Any] = {}
        """The Externals whose modules are to be linked in, by symbol."""
        self.helpers: dict[object, str] = {}
        """The names of the functions that were not inlined."""
        self._constant_space = constant_space
        self._tables: dict[bytes, Operand] = {}

    def table(self, data: bytes) -> Operand:
        address = Operand(pointer(self._constant_space), f"@table{len(self._tables)}")
        return self._tables.setdefault(data, address)

    def metadata(self, text: str) -> str:
        self.definitions.append(f"!{len(self.definitions)} = {text}")
        return f"!{len(self.definitions) - 1}"

    def shared(self, size: int | None, unit: int, space: int, prefix: str = "") -> Operand:
        """A variable with no initial value. With no size, the launch gives it one."""
        name = f'@"{prefix}shared{len(self.definitions)}"'
        text = f"internal addrspace({space}) global [{(size or 0) // unit} x i{8 * unit}] undef"
        if size is None:
            text = f"external addrspace({space}) global [0 x i8]"
        self.definitions.append(f"{name} = {text}, align 16")
        return Operand(pointer(space), name)

    def __str__(self) -> str:
        defined = {function.name for function in self.functions}
        parts = [text for name, text in self.declarations.items() if name not in defined]
        for data, address in self._tables.items():
            text = "".join(f"\\{byte:02X}" for byte in data)
            kind = f"private addrspace({self._constant_space}) constant [{len(data)} x i8]"
            parts.append(f'{address.text} = {kind} c"{text}", align 16')
        return "\n".join([*parts, *self.definitions, *map(str, self.functions)])


class Builder:
    """One function."""

    def __init__(
        self,
        module: Module,
        name: str,
        result: Type,
        params: Sequence[Type],
        attributes: Sequence[str] = (),
        noalias: Sequence[int] = (),
        linkage: str = "protected",
    ) -> None:
        self.module = module
        self.name = name
        self.params = [Operand(type, f"%arg{number}") for number, type in enumerate(params)]
        self.aligned = False
        """Whether each load and store is at a multiple of its size."""
        self.scope = ""
        """Of atomics and fences. Empty is the whole system."""
        self._alias_tag = ""
        self.atomic_metadata: Sequence[str] = ()
        self._start = f'define {linkage} {result} @"{name}"'
        self._qualifiers = dict.fromkeys(noalias, "noalias")
        self._attributes = attributes
        self._allocas: list[str] = []
        self.lines: list[str] = []
        self.types = {param.text: param.type for param in self.params}
        """Of each value that has a name."""
        self.variables: dict[str, Type] = {}
        """What each holds, by its address."""
        self._numbers = itertools.count()
        self.is_open = True
        """Whether the current basic block still lacks its terminator."""
        module.functions.append(self)

    def __str__(self) -> str:
        listed = ", ".join(
            f"{param.type} {self._qualifiers.get(number, '')} {param.text}"
            for number, param in enumerate(self.params)
        )
        header = f"{self._start}({listed}) nounwind {' '.join(self._attributes)} {{"
        return "\n".join([header, *self._allocas, *self.lines, "}"])

    def add_parameter(self, type: Type, qualifiers: str = "") -> Operand:
        self._qualifiers[len(self.params)] = qualifiers
        self.params.append(Operand(type, f"%arg{len(self.params)}"))
        self.types[self.params[-1].text] = type
        return self.params[-1]

    def uses(self, type: Type) -> bool:
        return any(f" {type} " in f"{line} " for line in self.lines)

    def annotate(self, metadata: str) -> None:
        """Attach metadata to the last instruction."""
        self.lines[-1] += f", {metadata}"

    def sibling(self, name: str, params: Sequence[Type], result: Type = VOID) -> Builder:
        """A private function for the same CPU, which stays out of line."""
        return Builder(
            self.module, name, result, params, [*self._attributes, "noinline"], (), "internal"
        )

    def _value(self, type: Type, text: str) -> Operand:
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"{name} = {text}")
        self.types[name] = type
        return Operand(type, name)

    # Arithmetic

    def binary(
        self, opcode: str, left: Operand, right: Operand | float, flags: str = ""
    ) -> Operand:
        right = right if isinstance(right, Operand) else constant(left.type, right)
        if _IDENTITIES.get(opcode) in (left.text, right.text):  # less for LLVM to read
            return right if left.text == _IDENTITIES[opcode] else left
        return self._value(left.type, f"{opcode} {flags} {left}, {right.text}")

    def negate_float(self, value: Operand) -> Operand:
        return self._value(value.type, f"fneg {value}")

    def freeze(self, value: Operand) -> Operand:
        return self._value(value.type, f"freeze {value}")

    def invert(self, value: Operand) -> Operand:
        return self.binary("xor", value, -1)

    def compare(self, predicate: str, left: Operand, right: Operand | float) -> Operand:
        right = right if isinstance(right, Operand) else constant(left.type, right)
        opcode = "fcmp" if left.type.is_float else "icmp"
        return self._value(I1.like(left), f"{opcode} {predicate} {left}, {right.text}")

    def select(self, condition: Operand, first: Operand | float, second: Operand) -> Operand:
        first = first if isinstance(first, Operand) else constant(second.type, first)
        return self._value(second.type, f"select {condition}, {first}, {second}")

    def select_unpredictably(self, condition: Operand, first: Operand, second: Operand) -> Operand:
        """Else x86's back end may make a branch of it."""
        return self._value(
            second.type, f"select {condition}, {first}, {second}, !unpredictable !{{}}"
        )

    def convert(self, opcode: str, value: Operand, type: Type) -> Operand:
        """`type` takes the value's lanes."""
        type = type.like(value)
        return value if type == value.type else self._value(type, f"{opcode} {value} to {type}")

    def resize(self, value: Operand, type: Type, *, signed: bool = False) -> Operand:
        shrinks = type.bits < value.type.bits
        return self.convert("trunc" if shrinks else "sext" if signed else "zext", value, type)

    def reinterpret(self, value: Operand, type: Type) -> Operand:
        return value if type == value.type else self._value(type, f"bitcast {value} to {type}")

    # Vectors

    def splat(self, value: Operand, lanes: int) -> Operand:
        type = value.type.times(lanes)
        if value.text[0] != "%":
            return Operand(type, f"splat ({value})")
        return self.shuffle(self.insert(Operand(type, "poison"), value, 0), [0] * lanes)

    def shuffle(self, value: Operand, picks: Sequence[int]) -> Operand:
        order = constants(I32, picks) if any(picks) else constant(I32.times(len(picks)), 0)
        text = f"shufflevector {value}, {value.type} poison, {order}"
        return self._value(value.type.times(len(picks)), text)

    def concatenate(self, vectors: Sequence[Operand]) -> Operand:
        """Of one type."""
        total = len(vectors) * vectors[0].type.lanes
        while len(vectors) > 1:
            type = vectors[0].type.times(2 * vectors[0].type.lanes)
            order = constants(I32, range(type.lanes))
            padded = [*vectors, Operand(vectors[0].type, "poison")]
            pairs = zip(padded[::2], padded[1::2], strict=False)
            vectors = [self._value(type, f"shufflevector {a}, {b}, {order}") for a, b in pairs]
        (whole,) = vectors
        return whole if whole.type.lanes == total else self.shuffle(whole, range(total))

    def extract(self, vector: Operand, lane: Operand | int) -> Operand:
        lane = lane if isinstance(lane, Operand) else constant(I32, lane)
        return self._value(vector.type.times(0), f"extractelement {vector}, {lane}")

    def insert(self, vector: Operand, value: Operand, lane: int) -> Operand:
        return self._value(vector.type, f"insertelement {vector}, {value}, i32 {lane}")

    # Memory

    def reserve(self, size: int, alignment: int = 64, unit: int = 1) -> Operand:
        return self._alloca(f"[{size // unit} x i{8 * unit}], align {alignment}")

    def variable(self, type: Type) -> Variable:
        address = self._alloca(str(type))
        self.variables[address.text] = type
        return Variable(type, address)

    def _alloca(self, what: str) -> Operand:
        name = f"%v{next(self._numbers)}"
        space = self.module.stack_space
        self._allocas.append(f"{name} = alloca {what}" + f", addrspace({space})" * bool(space))
        self.types[name] = pointer(space)
        return Operand(pointer(space), name)

    def get(self, variable: Variable) -> Operand:
        return self._value(variable.type, f"load {variable.type}, {variable.address}")

    def set(self, variable: Variable, value: Operand | float) -> None:
        value = value if isinstance(value, Operand) else constant(variable.type, value)
        self.lines.append(f"store {value}, {variable.address}")

    def offset(
        self, pointer: Operand, index: Operand | int, scale: int = 1, flags: str = ""
    ) -> Operand:
        """`pointer + index * scale` bytes. Either may be a vector."""
        index = index if isinstance(index, Operand) else constant(I64, index)
        if index.text == "0":
            return pointer
        type = pointer.type.times(pointer.type.lanes or index.type.lanes)
        unit = f"i{8 * scale}" if scale in (1, 2, 4, 8) else f"[{scale} x i8]"
        return self._value(type, f"getelementptr {flags} {unit}, {pointer}, {index}")

    def load(self, type: Type, pointer: Operand, ordering: str = "") -> Operand:
        if ordering:
            text = f"load atomic {type}, {pointer} {self._scoped(ordering)}, align {type.bits // 8}"
            return self._value(type, text)
        text = f"load {type}, {pointer}, align {self._alignment(type)}{self._alias_tag}"
        return self._value(type, text)

    def store(self, value: Operand, pointer: Operand) -> None:
        alignment = self._alignment(value.type)
        self.lines.append(f"store {value}, {pointer}, align {alignment}{self._alias_tag}")

    @contextmanager
    def accessing(self, region: str | None) -> Iterator[None]:
        """Plain loads and stores in here overlap none that are made for another region.

        A region named `whole/part` lies within `whole`.
        """
        kind = '!{!"memory"}'
        for name in (region or "").split("/"):
            kind = f'!{{!"{name}", {kind}}}'
        outer, self._alias_tag = (
            self._alias_tag,
            f", !tbaa !{{{kind}, {kind}, i64 0}}" * bool(region),
        )
        yield
        self._alias_tag = outer

    def store_non_temporal(self, vector: Operand, pointer: Operand) -> None:
        """The pointer must be aligned to the vector's size."""
        size = vector.type.bits * vector.type.lanes // 8
        self.lines.append(f"store {vector}, {pointer}, align {size}, !nontemporal !{{i32 1}}")

    def reload(self, type: Type, pointer: Operand) -> Operand:
        """A load that LLVM does not replace by what was stored."""
        return self._value(type, f"load volatile {type}, {pointer}, align 1")

    def fence(self, ordering: str, scope: str) -> None:
        self.lines.append(f'fence syncscope("{scope}") {ordering}')

    def _alignment(self, type: Type) -> int:
        return max(type.bits // 8, 1) if self.aligned else 1

    def _scoped(self, ordering: str) -> str:
        return f'syncscope("{self.scope}") {ordering}' if self.scope else ordering

    def masked_load(self, type: Type, pointer: Operand, mask: Operand) -> Operand:
        """A gather if `pointer` is a vector. Other lanes are zero."""
        name = "gather" if pointer.type.lanes else "load"
        symbol = f"llvm.masked.{name}.{type.suffix}.{pointer.type.suffix}"
        loaded = self.call(symbol, type, [pointer, constant(I32, 1), mask, constant(type, 0)])
        # LLVM 22 moves a masked load down to a select on its mask, even past a store to its place.
        return loaded if pointer.type.lanes else self.freeze(loaded)

    def masked_store(self, value: Operand, pointer: Operand, mask: Operand) -> None:
        name = "scatter" if pointer.type.lanes else "store"
        symbol = f"llvm.masked.{name}.{value.type.suffix}.{pointer.type.suffix}"
        self.call(symbol, VOID, [value, pointer, constant(I32, 1), mask])

    def atomic(self, operation: str, pointer: Operand, value: Operand, ordering: str) -> Operand:
        text = f"atomicrmw {operation} {pointer}, {value} {self._scoped(ordering)}"
        return self._value(
            value.type, text + "".join(f", !{m} !{{}}" for m in self.atomic_metadata)
        )

    def compare_and_swap(
        self, pointer: Operand, expected: Operand, value: Operand, ordering: str
    ) -> Operand:
        """Returns the old value."""
        text = f"cmpxchg {pointer}, {expected}, {value} {self._scoped(ordering)} {ordering}"
        return self.field(self._value(structure([value.type, I1]), text), 0, value.type)

    def field(self, whole: Operand, position: int, type: Type) -> Operand:
        return self._value(type, f"extractvalue {whole}, {position}")

    def assemble(self, fields: Sequence[Operand]) -> Operand:
        whole = Operand(structure([field.type for field in fields]), "poison")
        for position, field in enumerate(fields):
            whole = self._value(whole.type, f"insertvalue {whole}, {field}, {position}")
        return whole

    # Calls and control flow

    def call(
        self,
        callee: str | Operand,
        result: Type,
        args: Sequence[Operand],
        flags: str = "",
        attributes: str = "",
    ) -> Operand:
        if isinstance(callee, str):
            params = ", ".join(str(arg.type) for arg in args)
            self.module.declarations[callee] = (
                f'declare {result} @"{callee}"({params}) {attributes}'
            )
        name = f'@"{callee}"' if isinstance(callee, str) else callee.text
        text = f"call {flags} {result} {name}({', '.join(map(str, args))})"
        if result != VOID:
            return self._value(result, text)
        self.lines.append(text)
        return Operand(VOID, "")

    def intrinsic(self, name: str, *args: Operand, flags: str = "") -> Operand:
        """One whose result has the type of its first argument."""
        return self.call(f"llvm.{name}.{args[0].type.suffix}", args[0].type, args, flags)

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def start(self, label: str) -> None:
        """Begin a basic block. An unfinished one falls into it."""
        self.branch(label)
        self.lines.append(f"{label}:")
        self.is_open = True

    def branch(self, label: str) -> None:
        self._terminate(f"br label %{label}")

    def repeat_plainly(self, label: str) -> None:
        """Ends a round of a loop that is neither to be vectorised nor unrolled."""
        own = f"!{len(self.module.definitions)}"
        wishes = '!{!"llvm.loop.vectorize.width", i32 1}, !{!"llvm.loop.interleave.count", i32 1}'
        self.module.metadata(f'distinct !{{{own}, {wishes}, !{{!"llvm.loop.unroll.disable"}}}}')
        self._terminate(f"br label %{label}, !llvm.loop {own}")

    def branch_if(self, condition: Operand, label: str, *, likely: bool | None = None) -> None:
        """Otherwise go on."""
        rest = self.label()
        weights = "" if likely is None else _LIKELY if likely else _UNLIKELY
        self._terminate(f"br {condition}, label %{label}, label %{rest}{weights}")
        self.start(rest)

    def branch_unpredictably(self, condition: Operand, label: str) -> None:
        rest = self.label()
        self._terminate(f"br {condition}, label %{label}, label %{rest}, !unpredictable !{{}}")
        self.start(rest)

    def finish(self, value: Operand | None = None) -> None:
        self._terminate(f"ret {value or 'void'}")

    def _terminate(self, text: str) -> None:
        if self.is_open:
            self.lines.append(text)
            self.is_open = False

    @contextmanager
    def when(self, condition: Operand, *, rarely: bool = False) -> Iterator[None]:
        after = self.label()
        self.branch_if(self.invert(condition), after, likely=rarely or None)
        yield
        self.start(after)

    @contextmanager
    def counting(self, start: Operand, stop: Operand, step: int = 1) -> Iterator[Operand]:
        counter, head, after = self.variable(start.type), self.label(), self.label()
        self.set(counter, start)
        self.start(head)
        value = self.get(counter)
        self.branch_if(self.compare("sge" if step > 0 else "sle", value, stop), after)
        yield value
        if self.is_open:
            self.set(counter, self.binary("add", value, step, "nsw"))
        self.branch(head)
        self.start(after)
