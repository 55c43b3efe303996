"""Checks that a function keeps the IR's rules: scopes, types, control flow and the table of ops."""

from collections.abc import Callable, Sequence

from offload_compiler.ir import types
from offload_compiler.ir.array_loops import broken_rule
from offload_compiler.ir.nodes import (
    Block,
    Const,
    For,
    Function,
    Jump,
    Loop,
    Op,
    Statement,
    Value,
    inputs,
    walk,
)
from offload_compiler.ir.ops import OPS, PURE
from offload_compiler.ir.printer import format_function
from offload_compiler.ir.reductions import reduction_operator
from offload_compiler.ir.types import Type, plain

_ADMITS: dict[str, Callable[[Type], bool]] = {
    "T": lambda _: True,
    "N": lambda type: not type.is_pointer,
    "F": lambda type: type.is_float,
    "I": lambda type: type.is_integer or type.is_bool,
    "any": lambda _: True,
    "element": lambda type: not type.is_pointer or type is types.GLOBAL,
    "bool": lambda type: type.is_bool,
    "index": lambda type: type is types.I64,
    "uint64": lambda type: type is types.U64,
    "pointer": lambda type: type.is_pointer,
}


class InvalidIR(AssertionError):
    """A fault of the compiler, never of the kernel."""


def verify(function: Function) -> None:
    """And the functions that it calls."""
    pending = [function]
    for each in pending:
        verifier = _Verifier()
        try:
            verifier.define(each.params)
            verifier.statements([each.body])
        except InvalidIR as error:
            raise InvalidIR(f"{error}, in\n{format_function(each)}") from None
        pending += [callee for callee in verifier.callees if callee not in pending]


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise InvalidIR(problem)


def _never_returns(op: Op) -> bool:
    """Whether it calls a function that raises on every path."""
    return op.name == "call" and not any(
        isinstance(each, Jump) and each.target is op.callee.body for each in walk([op.callee.body])
    )


def _match(first: Sequence[Value], second: Sequence[Value], what: str) -> None:
    given, wanted = ([plain(value.type) for value in side] for side in (first, second))
    if given != wanted:
        raise InvalidIR(f"{what} gives {given} where {wanted} is wanted")


class _Verifier:
    def __init__(self) -> None:
        self.callees: dict[Function, None] = {}
        self._visible: dict[Value, None] = {}
        self._defined: set[Value] = set()
        self._is_left: dict[Block, bool] = {}
        """For each enclosing block: whether a jump to it has been seen."""

    def define(self, values: Sequence[Value]) -> None:
        for value in values:
            _require(value not in self._defined, "a value is defined twice")
            self._defined.add(value)
            self._visible[value] = None

    def _use(self, values: Sequence[Value]) -> None:
        for value in values:
            if not (isinstance(value, Const) or value in self._visible):
                name = value.source.name if value.source else "a parameter or a block"
                raise InvalidIR(f"the value of {name} is used out of its scope")

    def _forget_since(self, count: int) -> None:
        while len(self._visible) > count:
            self._visible.popitem()

    def statements(self, statements: Sequence[Statement]) -> bool:
        """Returns whether their end can be reached."""
        is_reached = True
        for statement in statements:
            _require(is_reached, "a statement cannot be reached")
            if isinstance(statement, Op):
                is_last = statement is statements[-1]
                is_reached = self._op(statement) and not (is_last and _never_returns(statement))
            elif isinstance(statement, Jump):
                is_reached = self._jump(statement)
            elif isinstance(statement, Block):
                is_reached = self._block(statement)
            else:
                self._loop(statement)
                is_reached = False
        return is_reached

    def _jump(self, jump: Jump) -> bool:
        self._use(inputs(jump))
        _require(jump.target in self._is_left, "a jump leaves a block that is not around it")
        _require(jump.when is None or jump.when.type.is_bool, "a jump's condition is not a bool")
        _match(jump.args, jump.target.results, "a jump")
        self._is_left[jump.target] = True
        return jump.when is not None

    def _block(self, block: Block) -> bool:
        self._is_left[block], outer = False, len(self._visible)
        if problem := broken_rule(block):
            raise InvalidIR(problem)
        _require(not self.statements(block.body), "a block ends with no jump")
        self._forget_since(outer)
        self.define(block.results)
        return self._is_left.pop(block)

    def _loop(self, loop: Loop) -> None:
        self._use(loop.inits)
        _match(loop.inits, loop.params, "the start of a loop")
        outer = len(self._visible)
        body: Sequence[Statement] = loop.body
        if isinstance(loop, For):
            self._count(loop)
        self.define(loop.params)
        if isinstance(loop, For):
            self.define([loop.counter])  # and not `done`, which only the exit may read
            self.statements(loop.header[:-1])
            self._jump(Jump(loop.exit.target, loop.exit.args, None))
            body = loop.round
        goes_on = self.statements(body)
        _require(goes_on == (loop.nexts is not None), "`again` must be where a round can end")
        if loop.nexts is not None:
            self._use(loop.nexts)
            _match(loop.nexts, loop.params, "the end of a round")
        self._forget_since(outer)

    def _count(self, loop: For) -> None:
        self._use([loop.start, loop.stop])
        _match([loop.start, loop.stop], [loop.counter] * 2, "the range of a loop")
        _require(
            loop.counter.type.is_signed and loop.step != 0, "a counter must count, with a sign"
        )
        first = next((s for s in loop.body if not (isinstance(s, Op) and s.name in PURE)), None)
        has_exit = isinstance(first, Jump) and first.when is loop.done
        _require(has_exit, "a counted loop must begin by leaving if it is done")
        for param, operator in loop.reductions.items():
            _require(reduction_operator(loop, param) == operator, f"a reduction is no {operator}")

    def _op(self, op: Op) -> bool:
        _require(op.name in OPS, f"{op.name} is not in the table of operations")
        _require(isinstance(op.info, OPS[op.name].info), f"{op.name} has the wrong attribute")
        _require(
            all(r.source is op for r in op.results), f"a result of {op.name} has another source"
        )
        self._use(op.args)
        _check_signature(op)
        if isinstance(op.info, Function):
            self.callees[op.callee] = None
            _match(op.args, op.callee.params, "a call")
            _match(op.callee.body.results, op.results, "a callee")
        self.define(op.results)
        return not (op.name == "check" and isinstance(op.args[0], Const))


def _check_signature(op: Op) -> None:
    signature, bound = OPS[op.name].signature, {}
    spelled = signature
    if signature.startswith("address"):
        spelled = signature.replace("address", "pointer" + " index" * (1 + 3 * op.access.rank))
        bound["element"] = op.access.element
    for side, values in zip(spelled.split("->"), (op.args, op.results), strict=True):
        words = side.split()
        if words[-1:] == ["..."]:
            words[-1:] = ["any"] * (len(values) - len(words) + 1)
        found = [plain(value.type) for value in values]
        fits = len(words) == len(found) and all(
            _ADMITS[word](type) and (word == "any" or bound.setdefault(word, type) is type)
            for word, type in zip(words, found, strict=True)
        )
        if not fits:
            raise InvalidIR(f"{op.name} is `{signature}`, and has {found}")
