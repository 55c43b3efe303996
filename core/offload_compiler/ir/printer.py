"""The IR as text, which `parser.py` reads back."""

from collections.abc import Iterator, Sequence

from offload_compiler.ir import types
from offload_compiler.ir.nodes import (
    Access,
    Address,
    Allocation,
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
    operations,
)
from offload_compiler.ir.ops import ACCESSES

IMPLIED_TYPES = {bool: types.BOOL, int: types.I64, float: types.F64}
"""A constant of any other type is written with it, as `1.5:float32`."""


def format_kernel(kernel: Kernel) -> str:
    """What is assumed of the launch, the functions that it calls, and the kernel's own."""
    grid, words = kernel.grid, [f"kernel rank={kernel.grid.rank}"]
    words += [f"group={_listed(grid.group)}"] if grid.group else []
    words += ["large"] * (not grid.small) + ["packed"] * (not kernel.aligned)
    words += ["disjoint"] * kernel.disjoint + [f"apart={kernel.apart}"] * bool(kernel.apart)
    words += [f"math={kernel.math}"] * (kernel.math != "default")
    words += [f"array={_listed(array)}" for array in kernel.arrays]
    known = {kernel.function.params[position]: pair for position, pair in kernel.known.items()}
    return f"{' '.join(words)}\n{format_function(kernel.function, known)}"


def format_function(function: Function, known: dict[Value, tuple[int, int]] | None = None) -> str:
    names: dict[Function, str] = {}

    def visit(caller: Function) -> None:
        for op in operations([caller.body]):
            if isinstance(op.info, Function) and op.callee not in names:
                visit(op.callee)
        is_taken = caller.name in names.values()
        names[caller] = f"{caller.name}.{len(names)}" if is_taken else caller.name

    visit(function)
    return "".join(_Printer(names, known or {}).function(each) for each in names)


def _listed(numbers: Sequence[int]) -> str:
    return ",".join(map(str, numbers))


class _Printer:
    def __init__(self, functions: dict[Function, str], known: dict[Value, tuple[int, int]]) -> None:
        self._functions = functions
        self._notes = {value: f" in {low}..{high}" for value, (low, high) in known.items()}
        self._values: dict[Value, str] = {}
        self._blocks: dict[Block, int] = {}
        self._places: dict[Storage | Slot, int] = {}
        self._done: set[Value] = set()

    def function(self, function: Function) -> str:
        wish = {None: "", True: " inline", False: " noinline"}[function.inline]
        header = f"function {self._functions[function]}({self._declare(function.params)}){wish}:"
        return "\n".join([header, *self._lines([function.body], "  ")]) + "\n"

    def _name(self, value: Value) -> str:
        if isinstance(value, Const):
            is_implied = IMPLIED_TYPES.get(type(value.value)) is value.type
            return repr(value.value) + ("" if is_implied else f":{value.type}")
        if value in self._done:
            return "done"
        return self._values.setdefault(value, f"%{len(self._values)}")

    def _label(self, block: Block) -> str:
        return f"block{self._blocks.setdefault(block, len(self._blocks))}"

    def _names(self, values: Sequence[Value]) -> str:
        return ", ".join(map(self._name, values))

    def _declare(self, values: Sequence[Value]) -> str:
        return ", ".join(f"{self._name(v)}: {v.type}{self._notes.get(v, '')}" for v in values)

    def _lines(self, statements: Sequence[Statement], indent: str) -> Iterator[str]:
        for statement in statements:
            if isinstance(statement, Jump):
                when = f" if {self._name(statement.when)}" if statement.when else ""
                target = f"{self._label(statement.target)}({self._names(statement.args)})"
                yield f"{indent}leave {target}{when}"
            elif isinstance(statement, Loop):
                yield f"{indent}{self._loop(statement)}:"
                yield from self._lines(statement.body, indent + "  ")
                if statement.nexts is not None:
                    yield f"{indent}  again({self._names(statement.nexts)})"
            else:
                results = f"{self._declare(statement.results)} = " if statement.results else ""
                if isinstance(statement, Op):
                    yield f"{indent}{results}{self._operation(statement)}"
                else:
                    yield f"{indent}{results}{self._label(statement)}:"
                    yield from self._lines(statement.body, indent + "  ")

    def _loop(self, loop: Loop) -> str:
        head = "loop"
        if isinstance(loop, For):
            self._done.add(loop.done)
            self._notes |= {param: f" reduce {name}" for param, name in loop.reductions.items()}
            ends = f"{self._name(loop.start)} to {self._name(loop.stop)}"
            head = f"{loop.role or 'for'} {self._declare([loop.counter])} from {ends}"
            head += f" step {loop.step}" * (loop.step != 1)
        if not loop.params:
            return head
        return f"{head} with ({self._declare(loop.params)}) = ({self._names(loop.inits)})"

    def _operation(self, op: Op) -> str:
        is_exact = op.exact and any(result.type.is_float for result in op.results)
        attribute, args = self._attribute(op.info), self._names(op.args)
        if op.name in ACCESSES:
            at = Address.of(op)
            axes = zip(at.indices, at.extents, at.strides, strict=True)
            indices = ", ".join("{} of {} by {}".format(*map(self._name, axis)) for axis in axes)
            place = f"({self._name(at.base)} + {self._name(at.offset)})[{indices}]"
            args = ", ".join([place, *map(self._name, at.operands)])
        name = f"{op.name}<{attribute}>" if attribute else op.name
        return f"{'exact ' * is_exact}{name} {args}".rstrip()

    def _attribute(self, info: Info) -> str:
        match info:
            case None | Site():
                return ""
            case Access():
                return " ".join(_describe(info))
            case Allocation():
                return f"site={info.site} unit={info.unit}"
            case Bounds():
                return f"{info.low}..{info.high}"
            case Clause():
                return _listed(sorted(info.sites))
            case Procedure():
                return f"{info.number} sites={info.too_deep},{info.no_memory}"
            case Function():
                return self._functions[info]
            case External():
                return info.symbol or ""
            case Storage():
                return f"{self._place(info)} size={info.size} unit={info.unit}"
            case Slot():
                bounds = " in={}..{}".format(*info.bounds) if info.bounds else ""
                return f"{self._place(info)}{' uniform' * info.is_uniform}{bounds}"
            case bytes():
                return info.hex()
        return str(info)

    def _place(self, place: Storage | Slot) -> str:
        return f"@{self._places.setdefault(place, len(self._places))}"


def _describe(access: Access) -> Iterator[str]:
    if access.atomic:
        yield f"operator={access.atomic}"
    if access.ordered:
        yield "ordered"
    if access.site is not None:
        yield f"site={access.site}"
    for name, axes in (("proven", access.proven), ("proven_if_idle", access.proven_if_idle)):
        if axes:
            yield f"{name}={_listed(sorted(axes))}"
    if access.hint:
        yield f"hint={access.hint}"
    if access.overflow is not None:
        yield f"overflow={access.overflow}"
    if access.region:
        yield f"region={access.region}"
