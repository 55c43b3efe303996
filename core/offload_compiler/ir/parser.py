"""Reads the text that `printer.py` writes. Values and blocks may have any names; `#` comments."""

import re
from collections.abc import Callable, Sequence

from offload.backend.target import GridKind
from offload_compiler.ir import types
from offload_compiler.ir.array_loops import ROLES
from offload_compiler.ir.fold import constant
from offload_compiler.ir.nodes import (
    Access,
    Allocation,
    ArrayParameter,
    Block,
    Bounds,
    Clause,
    Const,
    External,
    For,
    Function,
    Info,
    Jump,
    Kernel,
    Loop,
    Op,
    Procedure,
    Site,
    Slot,
    Statement,
    Storage,
    Value,
)
from offload_compiler.ir.ops import OPS
from offload_compiler.ir.printer import IMPLIED_TYPES
from offload_compiler.ir.types import Type

_FUNCTION = re.compile(r"function (\S+)\((.*)\)( inline| noinline)?:")
_DECLARATION = re.compile(r"(%\w+): (.+?)(?: in (\S+)| reduce (\w+))?")
_JUMP = re.compile(r"leave (\w+)\((.*)\)(?: if (.+))?")
_LOOP = re.compile(
    r"(?:loop|\w+ (.+) from (.+?) to (.+?)(?: step (\S+))?)(?: with \((.*)\) = \((.*)\))?:"
)
_BLOCK = re.compile(r"(?:(%.*) = )?(\w+):")
_OPERATION = re.compile(r"(?:(%.*?) = )?(exact )?(\w+)(?:<(.*)>)?(?: (.*))?")
_ADDRESS = re.compile(r"\((.+?) \+ (.+?)\)\[(.*)\](?:, (.*))?")
_AXIS = re.compile(r"(.+) of (.+) by (.+)")


class ParseError(ValueError):
    pass


def parse_kernel(text: str) -> Kernel:
    """The last function is the kernel's. With no `kernel` line, the launch has one axis."""
    parser = _Parser(text)
    try:
        return parser.kernel()
    except (KeyError, ValueError) as error:
        problem = f"{error} is not known" if isinstance(error, KeyError) else error
        raise ParseError(f"line {parser.line_number}: {problem}") from None


def _fields(pattern: re.Pattern[str], text: str, what: str) -> tuple[str, ...]:
    if (found := pattern.fullmatch(text)) is None:
        raise ValueError(f"{text!r} is not {what}")
    return found.groups("")


def _items(text: str) -> list[str]:
    return text.split(", ") if text else []


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(int(number) for number in text.split(",") if number)


def _bounds(text: str) -> Bounds:
    low, high = text.split("..")
    return Bounds(int(low), int(high))


def _options(text: str) -> dict[str, str]:
    return {key: value for key, _, value in (word.partition("=") for word in text.split())}


class _Parser:
    def __init__(self, text: str) -> None:
        lines = (line.partition("#")[0].rstrip() for line in text.splitlines())
        self._lines = [(n, line) for n, line in enumerate(lines, start=1) if line][::-1]
        self.line_number = 0
        self._functions: dict[str, Function] = {}
        self._values: dict[str, Value] = {}
        self._blocks: dict[str, Block] = {}
        self._storages: dict[str, Storage] = {}
        self._slots: dict[str, Slot] = {}
        self._known: dict[Value, tuple[int, int]] = {}
        self._reductions: dict[Value, str] = {}

    def kernel(self) -> Kernel:
        header = self._take() if self._lines and self._lines[-1][1].startswith("kernel") else ""
        options = _options(header)
        group = _numbers(options.get("group", "")) or None
        grid = GridKind(int(options.get("rank", 1)), group, small="large" not in options)
        arrays = [ArrayParameter(*_numbers(text)) for text in re.findall(r"array=(\S+)", header)]
        function = self._function()
        while self._lines:
            function = self._function()
        known = {n: self._known[p] for n, p in enumerate(function.params) if p in self._known}
        math = options.get("math", "default")
        is_aligned, is_disjoint = "packed" not in options, "disjoint" in options
        kernel = Kernel(function, grid, math, [], known, is_aligned, arrays, is_disjoint)
        if "apart" not in options:
            return kernel
        return kernel._replace(apart="assumed" if options["apart"] == "assumed" else "offered")

    def _take(self) -> str:
        if not self._lines:
            raise ValueError("the text ends too soon")
        self.line_number, line = self._lines.pop()
        return line.strip()

    def _depth(self) -> int:
        """Of the next line."""
        line = self._lines[-1][1] if self._lines else ""
        return len(line) - len(line.lstrip())

    def _function(self) -> Function:
        name, declared, wish = _fields(_FUNCTION, self._take(), "a function")
        self._values, self._blocks = {}, {}
        params = self._declare(declared)
        match self._body(0):
            case [Block() as body]:
                function = self._functions[name] = Function(name, params, body)
            case _:
                raise ValueError(f"the body of {name} is not one block")
        function.inline = wish == " inline" if wish else None
        return function

    def _body(self, outer: int, loop: Loop | None = None) -> list[Statement]:
        statements = []
        while (depth := self._depth()) > outer:
            line = self._take()
            if loop is not None and line.startswith("again("):
                loop.nexts = self._operands(line.removeprefix("again(").removesuffix(")"))
            else:
                statements.append(self._statement(line, depth))
        return statements

    def _statement(self, line: str, depth: int) -> Statement:
        if line.startswith("leave "):
            label, args, when = _fields(_JUMP, line, "a jump")
            return Jump(
                self._blocks[label], self._operands(args), self._operand(when) if when else None
            )
        if re.split(r"\W", line)[0] in ("loop", "for", *ROLES):
            return self._loop(line, depth)
        if not line.endswith(":"):
            return self._operation(line)
        declared, label = _fields(_BLOCK, line, "a block")
        block = self._blocks[label] = Block()
        block.results = self._declare(declared)
        block.body = self._body(depth)
        return block

    def _loop(self, line: str, depth: int) -> Loop:
        counter, start, stop, step, declared, inits = _fields(_LOOP, line, "a loop")
        loop = Loop(self._operands(inits))
        if counter:
            loop = For(self._operand(start), self._operand(stop), int(step or 1), loop.inits)
            (loop.counter,), self._values["done"] = self._declare(counter), loop.done
            loop.role = next((role for role in ROLES if line.startswith(role)), "")
        loop.params = self._declare(declared)
        if isinstance(loop, For):
            loop.reductions = {p: self._reductions[p] for p in loop.params if p in self._reductions}
        loop.body = self._body(depth, loop)
        return loop

    def _operation(self, line: str) -> Op:
        declared, exact, name, attribute, rest = _fields(_OPERATION, line, "an operation")
        kind, axes = OPS[name].info, []
        if kind is Access:
            base, offset, indices, operands = _fields(_ADDRESS, rest, "an address")
            axes = [_fields(_AXIS, axis, "an index, extent and stride") for axis in _items(indices)]
            columns = [word for column in zip(*axes, strict=True) for word in column]
            rest = ", ".join([base, offset, *columns, *_items(operands)])
        op = Op(name, self._operands(rest), None, bool(exact))
        op.results, op.where = self._declare(declared), ("<ir>", self.line_number)
        for result in op.results:
            result.source = op
        if kind is Access:
            op.info = _access(op, len(axes), _options(attribute))
        else:
            op.info = self._attribute(kind, attribute, [*op.results, *op.args])
        return op

    def _attribute(self, kind: object, text: str, values: Sequence[Value]) -> Info:
        options, name = _options(text), text.partition(" ")[0]
        if kind is Storage:
            storage = Storage(int(options["size"]), int(options["unit"]))
            return self._storages.setdefault(name, storage)
        if kind is Allocation:
            return Allocation(int(options["site"]), int(options["unit"]))
        if kind is Slot:
            bounds = _bounds(options["in"]) if "in" in options else None
            return self._slots.setdefault(name, Slot(values[0].type, "uniform" in options, bounds))
        readers: dict[object, Callable[[str], Info]] = {
            Bounds: _bounds,
            Clause: lambda sites: Clause(frozenset(_numbers(sites))),
            Procedure: lambda _: Procedure(int(name), *_numbers(options["sites"])),
            External: lambda symbol: External(symbol or None),
            Function: self._functions.__getitem__,
            Site: lambda _: Site("collective", "<ir>", self.line_number, ""),
            bytes: bytes.fromhex,
            int: int,
            str: str,
            str | None: lambda text: text or None,
        }
        return readers[kind](text) if kind in readers else None

    def _declare(self, text: str) -> list[Value]:
        values = []
        for item in _items(text):
            name, type, bounds, operator = _fields(_DECLARATION, item, "a name and a type")
            values.append(value := Value(types.BY_NAME[type]))
            self._values[name] = value
            if bounds:
                self._known[value] = _bounds(bounds)
            if operator:
                self._reductions[value] = operator
        return values

    def _operands(self, text: str) -> list[Value]:
        return [self._operand(item) for item in _items(text)]

    def _operand(self, text: str) -> Value:
        return self._values[text] if text[0] == "%" or text == "done" else _constant(text)


def _constant(text: str) -> Const:
    literal, _, name = text.partition(":")
    value: float
    if literal in ("True", "False"):
        value = literal == "True"
    else:
        value = int(literal) if literal.lstrip("-").isdecimal() else float(literal)
    return constant(types.BY_NAME[name] if name else IMPLIED_TYPES[type(value)], value)


def _access(op: Op, rank: int, options: dict[str, str]) -> Access:
    element: Type | None = None if op.name == "locate" else [*op.args, *op.results][-1].type
    return Access(
        element,
        rank,
        int(options["site"]) if "site" in options else None,
        options.get("operator", ""),
        "ordered" in options,
        frozenset(_numbers(options.get("proven", ""))),
        frozenset(_numbers(options.get("proven_if_idle", ""))),
        options.get("hint", ""),
        int(options["overflow"]) if "overflow" in options else None,
        int(options.get("region", 0)),
    )
