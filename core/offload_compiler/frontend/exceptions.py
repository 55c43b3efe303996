"""`try` and `raise`. The pass `catch` sends each check that is caught to its handlers.

Before each statement in a `try` stands a jump to the handlers that is never taken. It gives them
the variables as they are there, and the pass puts a copy of it in the place of each check.
"""

import ast
import builtins
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from offload.errors import KERNEL_ERRORS
from offload_compiler import ir
from offload_compiler.api.callables import raised_as
from offload_compiler.frontend import mixed, python_errors
from offload_compiler.frontend.expressions import captured, evaluate
from offload_compiler.frontend.frame import (
    Binding,
    Exit,
    Frame,
    Landing,
    LoopExits,
    Unit,
)
from offload_compiler.frontend.liveness import Liveness
from offload_compiler.frontend.merge import RESULT, Merge, merging, only_if
from offload_compiler.frontend.messages import parts_of
from offload_compiler.frontend.refusals import Refusal, scalar
from offload_compiler.frontend.values import (
    AnyValue,
    Static,
    Struct,
    as_tuple,
    boolean,
    bound_value,
    integer,
    unbound,
)
from offload_compiler.ir.types import I64, WEAK_BOOL

_OF_CHECKS = (IndexError, ZeroDivisionError, OverflowError, ValueError)
_WAY, _FAULT, _RETURNED = "the way out", "the fault", "the returned value"
"""What a `finally` block must remember. No variable of the user's has such a name."""


def resolve_clauses(unit: Unit) -> None:
    """Once all the sites are known."""
    raised = {
        number: unit.raised.get(number, _class_named(site.kind))
        for site, number in unit.sites.items()
    }
    for classes, clause in unit.clauses.items():
        clause.sites = frozenset(
            n for n, kind in raised.items() if kind and issubclass(kind, classes)
        )


def _class_named(kind: str) -> type | None:
    """Where a site's class is known only once it has failed, no narrower handler is around it."""
    if kind in ("conversion", "numba"):
        return Exception
    return getattr(builtins, kind) if kind in KERNEL_ERRORS and kind != "MemoryError" else None


def fail(frame: Frame, kind: type, message: AnyValue, *label: str) -> None:
    message = mixed.plain(frame, message)
    parts = parts_of(message, "s" if isinstance(message, ir.Value) else "")
    frame.fail_if(boolean(True), kind, *label, *parts)


class _Handled(NamedTuple):
    name: str | None
    fault: ir.Value


class _Detour:
    """Stands for a way out of a `try`, which leads through its `finally` block."""

    def __init__(self, frame: Frame, to: Exit, through: Merge, number: int) -> None:
        self._frame, self._through = frame, through
        self.to, self.number, self.is_taken = to, number, False

    def leave(self, when: ir.Value | None = None, result: AnyValue | None = None) -> None:
        self.is_taken |= self._frame.builder.reachable
        _enter_finally(self._frame, self._through, self.number, when, result=result)


def _enter_finally(
    frame: Frame,
    merge: Merge,
    way: int,
    when: ir.Value | None = None,
    *,
    result: AnyValue | None = None,
    fault: AnyValue | None = None,
) -> None:
    kept = {_WAY: integer(way), _FAULT: fault or ir.Const(I64, ir.NO_FAULT), _RETURNED: result}
    variables = frame.variables
    frame.variables = variables | {n: Binding(v, frame.node) for n, v in kept.items() if v}
    merge.leave(when)
    frame.variables = variables


class Exceptions:
    """Translates those statements of one function."""

    def __init__(
        self, frame: Frame, liveness: Liveness, run: Callable[[Sequence[ast.stmt]], None]
    ) -> None:
        self._frame, self._liveness, self._run = frame, liveness, run
        self._handled: list[_Handled] = []

    def try_(self, node: ast.Try) -> None:
        if node.finalbody:
            self._with_finally(node)
        else:
            self._with_handlers(node)

    def _clause(self, classes: tuple[type, ...]) -> ir.Clause:
        return self._frame.unit.clauses.setdefault(classes, ir.Clause())

    @contextmanager
    def _catching(self, classes: tuple[type, ...], leave: Landing) -> Iterator[None]:
        frame = self._frame
        frame.landings.append((self._clause(classes), leave))
        try:
            yield
        finally:
            frame.landings.pop()

    def _with_handlers(self, node: ast.Try) -> None:
        frame, liveness, unit = self._frame, self._liveness, self._frame.unit
        clauses = [self._classes(handler) for handler in node.handlers]
        caught, watched = tuple(kind for each in clauses for kind in each), unit.watched
        with merging(frame, liveness.after[node]) as after:
            with merging(frame, liveness.at_else[node]) as finished:
                with (
                    merging(frame, liveness.at_handlers[node]) as raised,
                    self._catching(caught, raised.leave),
                ):
                    unit.watched |= python_errors.among(caught)
                    try:
                        self._run(node.body)
                    finally:
                        unit.watched = watched
                    finished.leave()
                if RESULT in raised.bindings:
                    self._handle(node, clauses, scalar(raised.bindings[RESULT].value, ""), after)
            self._run(node.orelse)
            after.leave()

    def _handle(
        self, node: ast.Try, clauses: Sequence[tuple[type, ...]], fault: ir.Value, after: Merge
    ) -> None:
        frame = self._frame
        for handler, classes in zip(node.handlers, clauses, strict=True):
            is_caught: ir.Value = boolean(True)
            if handler is not node.handlers[-1]:
                clause = self._clause(classes)
                is_caught = frame.builder.emit("is_caught", [fault], [WEAK_BOOL], clause)[0]
            self._handled.append(_Handled(handler.name, fault))
            with only_if(frame, is_caught):
                self._forget(handler)
                self._run(handler.body)
                after.leave()
            self._handled.pop()

    def _forget(self, handler: ast.ExceptHandler) -> None:
        """The exception is no value. Python also deletes its name when the handler ends."""
        frame, nodes = self._frame, [node for part in handler.body for node in ast.walk(part)]
        raised = {
            p for node in nodes if isinstance(node, ast.Raise) for p in (node.exc, node.cause)
        }
        for node in nodes:
            if isinstance(node, ast.Name) and node.id == handler.name and node not in raised:
                problem = f"the exception {node.id!r} can only be raised again in a kernel"
                raise frame.error(node, problem, "tell exceptions apart by their classes")
        if (old := frame.variables.get(handler.name or "")) is not None:
            frame.variables[str(handler.name)] = old._replace(value=unbound(old.value))

    def _classes(self, handler: ast.ExceptHandler) -> tuple[type, ...]:
        frame, written = self._frame, handler.type
        with frame.at(written or handler.body[0]):
            named = [Static(BaseException) if written is None else evaluate(frame, written)]
            for each in named:
                named += each.items if isinstance(each, Struct) and each.kind is tuple else ()
            leaves = [
                each for each in named if not (isinstance(each, Struct) and each.kind is tuple)
            ]
            classes = [each.item for each in leaves if isinstance(each, Static)]
            if len(classes) < len(leaves) or not all(map(_is_exception, classes)):
                raise Refusal("except takes classes of exception", "name one, or a tuple of them")
            lost = [kind.__name__ for kind in _OF_CHECKS if issubclass(kind, tuple(classes))]
            if lost and not frame.unit.checked:
                raise Refusal(
                    f"this would catch {lost[0]}, which a kernel with checked=False does not raise",
                    "remove checked=False, or raise and catch a class of your own",
                )
        return tuple(classes)

    def _with_finally(self, node: ast.Try) -> None:
        frame, liveness = self._frame, self._liveness
        kept = [_WAY, _FAULT, _RETURNED]
        returns, loops, goes_on = frame.returns, frame.loops, False
        with merging(frame, [*liveness.at_finally[node], *kept]) as last:
            ways = [returns, *(loops[-1] if loops else ())]
            detours = [_Detour(frame, to, last, number) for number, to in enumerate(ways, start=1)]
            frame.returns, frame.loops = detours[0], [LoopExits(*detours[1:])] if loops else []

            def on_fault(when: ir.Value | None, result: AnyValue | None) -> None:
                _enter_finally(frame, last, 0, when, fault=result)

            try:
                with self._catching((BaseException,), on_fault):
                    if node.handlers:
                        self._with_handlers(node)
                    else:
                        self._run(node.body)
            finally:
                frame.returns, frame.loops = returns, loops
            goes_on = frame.builder.reachable
            _enter_finally(frame, last, 0)
        if not frame.builder.reachable:
            return
        way, fault = frame.variables.pop(_WAY), frame.variables.pop(_FAULT)
        result = frame.variables.pop(_RETURNED, None)
        handled, self._handled = self._handled, []
        self._run(node.finalbody)
        self._handled = handled
        frame.prepare_to_catch()
        frame.builder.emit("reraise", [scalar(fault.value, "")])
        value = result and bound_value(result.value)
        for detour in (each for each in detours if each.is_taken):
            is_it = frame.builder.op("eq", scalar(way.value, ""), integer(detour.number))
            if value is not None or detour.to is not returns:
                with frame.at(result.origin if result else node):
                    detour.to.leave(is_it, value if detour.to is returns else None)
        if not goes_on:
            _end_here(frame)

    def raise_(self, node: ast.Raise) -> None:
        frame, call = self._frame, node.exc
        if not (node.cause is None or _is_none(node.cause) or self._fault_named(node.cause)):
            raise Refusal("`from` takes None or the exception that is handled", "leave it out")
        if (fault := self._fault_named(call)) is not None:
            frame.builder.emit("reraise", [fault])
            _end_here(frame)
            return
        if call is None:
            raise Refusal("a bare raise must stand in an except block", "name a class of Exception")
        kind = captured(frame, call.func if isinstance(call, ast.Call) else call)
        if not (isinstance(kind, Static) and (base := raised_as(kind.item))):
            raise Refusal("a kernel cannot raise that", "name a class of Exception")
        args = [evaluate(frame, arg) for arg in call.args] if isinstance(call, ast.Call) else []
        name = kind.item.__name__
        message = args[0] if len(args) == 1 else as_tuple(*args) if args else Static(name)
        fail(frame, kind.item, message, *[f"{name}: "] * (bool(args) and name != base))

    def _fault_named(self, node: ast.expr | None) -> ir.Value | None:
        """With no name, that of the innermost handler."""
        for name, fault in reversed(self._handled):
            if node is None or (isinstance(node, ast.Name) and node.id == name):
                return fault
        return None


def _end_here(frame: Frame) -> None:
    """After a `reraise` that is sure to have a fault."""
    frame.give_up_if(boolean(True), "RuntimeError", "a fault was lost")


def _is_exception(item: object) -> bool:
    return isinstance(item, type) and issubclass(item, BaseException)


def _is_none(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is None
