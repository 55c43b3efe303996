"""The IR as text."""

from collections.abc import Iterator, Sequence

from offload_compiler.ir.nodes import (
    ACCESSES,
    Address,
    Block,
    Const,
    External,
    Function,
    Jump,
    Loop,
    Op,
    Site,
    Statement,
    Storage,
    Value,
)


def format_function(function: Function) -> str:
    printer = _Printer()
    header = f"function {function.name}({printer.declare(function.params)}):"
    return "\n".join([header, *printer.lines([function.body], "  ")]) + "\n"


class _Printer:
    def __init__(self) -> None:
        self._numbers: dict[Value | Block, int] = {}

    def name(self, item: Value | Block) -> str:
        if isinstance(item, Const):
            return repr(item.value)
        number = self._numbers.setdefault(item, len(self._numbers))
        return f"block{number}" if isinstance(item, Block) else f"%{number}"

    def names(self, values: Sequence[Value]) -> str:
        return ", ".join(map(self.name, values))

    def declare(self, values: Sequence[Value]) -> str:
        return ", ".join(f"{self.name(value)}: {value.type}" for value in values)

    def lines(self, statements: Sequence[Statement], indent: str) -> Iterator[str]:
        for statement in statements:
            if isinstance(statement, Jump):
                when = f" if {self.name(statement.when)}" if statement.when else ""
                target = f"{self.name(statement.target)}({self.names(statement.args)})"
                yield f"{indent}leave {target}{when}"
            elif isinstance(statement, Loop):
                params, inits = self.declare(statement.params), self.names(statement.inits)
                yield f"{indent}loop ({params}) = ({inits}):"
                yield from self.lines(statement.body, indent + "  ")
                if statement.nexts is not None:
                    yield f"{indent}  again({self.names(statement.nexts)})"
            else:
                results = f"{self.declare(statement.results)} = " if statement.results else ""
                if isinstance(statement, Op):
                    yield f"{indent}{results}{self._operation(statement)}"
                else:
                    yield f"{indent}{results}{self.name(statement)}:"
                    yield from self.lines(statement.body, indent + "  ")

    def _operation(self, op: Op) -> str:
        if op.name in ACCESSES:
            at = Address.of(op)
            place = f"({self.name(at.base)} + {self.name(at.offset)})[{self.names(at.indices)}]"
            layout = f"shape ({self.names(at.extents)}) strides ({self.names(at.strides)})"
            unchecked = "unchecked" if op.info.site is None and op.info.rank else ""
            words = [op.name, op.info.atomic, place, self.names(at.operands), layout, unchecked]
            return " ".join(filter(None, words))
        return f"{op.name}{_detail(op.info)} {self.names(op.args)}".rstrip()


def _detail(info: object) -> str:
    match info:
        case None | Site():
            return ""
        case Function():
            return f" {info.name}"
        case External():
            return f" {info.symbol}"
        case Storage():
            return f"<{info.size} bytes>"
        case bytes():
            return f"<{len(info)} bytes>"
    return f"<{info}>"
