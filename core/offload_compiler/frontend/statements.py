"""Statements and control flow."""

import ast
import functools
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from offload_compiler import ir
from offload_compiler.frontend import axisless, dispatch, fitting, members, numba_rules, overflow
from offload_compiler.frontend.assignment import store
from offload_compiler.frontend.carried import Carried
from offload_compiler.frontend.exceptions import Exceptions, fail
from offload_compiler.frontend.expressions import evaluate, evaluate_for_items, item_at, keys, test
from offload_compiler.frontend.frame import Binding, Exit, Frame, LoopExits, Unreachable
from offload_compiler.frontend.iteration import iterate
from offload_compiler.frontend.kinds import closures
from offload_compiler.frontend.liveness import assigned_in
from offload_compiler.frontend.loops import has_item, settle, would_wrap
from offload_compiler.frontend.merge import Merge, merging, only_if
from offload_compiler.frontend.operator_names import BINARY_NAMES
from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Axisless,
    Iteration,
    Maybe,
    Static,
    boolean,
    shape_of,
    unbound,
)

_UNSUPPORTED: dict[type, tuple[str, str]] = {
    ast.TryStar: ("except*", "use a plain except"),
    ast.With: ("with", "move it outside the kernel"),
    ast.Import: ("import", "import at the top of the module"),
    ast.ImportFrom: ("import", "import at the top of the module"),
    ast.ClassDef: ("a class definition", "define it outside the kernel"),
    ast.Global: ("global", "captured values are constants; write results to an array"),
    ast.Nonlocal: ("nonlocal", "return the new value, or keep it in a list"),
}


class Body:
    """Translates the statements of one function."""

    def __init__(self, frame: Frame, returns: Merge, *, is_kernel: bool) -> None:
        self._frame = frame
        frame.returns = returns
        self._is_kernel = is_kernel
        self._liveness = frame.syntax.liveness
        self._exceptions = Exceptions(frame, self._liveness, self.run)
        frame.unit.has_bare_return |= any(
            is_kernel or node.value is None for node in frame.syntax.returns
        )

    def run(self, statements: Sequence[ast.stmt]) -> None:
        frame = self._frame
        with suppress(Unreachable):
            for node in statements:
                if not frame.builder.reachable:
                    break
                with frame.at(node):
                    if (translate := _TRANSLATORS.get(type(node))) is None:
                        what, cure = _UNSUPPORTED.get(type(node), ("this statement", "remove it"))
                        raise Refusal(f"{what} cannot be used in a kernel", cure)
                    frame.prepare_to_catch()
                    translate(self, node)

    def _pass(self, node: ast.Pass) -> None:
        pass

    def _expression(self, node: ast.Expr) -> None:
        if not isinstance(node.value, ast.Constant):  # a docstring, or ...
            evaluate(self._frame, node.value)

    def _assign(self, node: ast.Assign) -> None:
        is_unpacked = len(node.targets) == 1 and isinstance(node.targets[0], ast.Tuple | ast.List)
        if is_unpacked and not isinstance(node.value, ast.ListComp):
            self._frame.consumed.add(node.value)
        if len(node.targets) == 1:
            axisless.keep_views(self._frame, node.targets[0], node.value)
        value = evaluate(self._frame, node.value)
        for target in node.targets:
            store(self._frame, target, value)

    def _annotated(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            store(self._frame, node.target, evaluate(self._frame, node.value))

    def _update(self, node: ast.AugAssign) -> None:
        frame, target = self._frame, node.target

        def updated(old: AnyValue) -> AnyValue:
            if isinstance(old.items[1] if isinstance(old, Maybe) else old, Axisless):
                raise Refusal("an array with no axes cannot be changed", "write a = a + b")
            value = evaluate(frame, node.value)
            with frame.at(node):
                name = BINARY_NAMES[type(node.op)]
                if frame.numba:
                    left, value = numba_rules.operands(frame, name, old, value, is_stored=True)
                    old = old if shape_of(old) else left
                with overflow.as_python_does(frame, old, value):
                    return dispatch.in_place(frame, name, old, value)

        if isinstance(target, ast.Name):
            store(self._frame, target, updated(evaluate(frame, target)))
            return
        with frame.at(target):
            if isinstance(target, ast.Subscript):
                item = item_at(frame, target)
                old = item.get()
                if (new := updated(old)) is not old or not item.is_view(old):
                    item.set(new)
            else:
                holder = evaluate(frame, target.value)
                old = members.get_attribute(frame, holder, target.attr)
                frame.note(value=old)
                with fitting.storing(frame, new := updated(old)):
                    members.set_attribute(frame, holder, target.attr, new)

    def _delete(self, node: ast.Delete) -> None:
        frame = self._frame
        for target in node.targets:
            if isinstance(target, ast.Name):
                if (old := frame.variables.get(target.id)) is not None:
                    frame.variables[target.id] = Binding(unbound(old.value), target)
            elif isinstance(target, ast.Subscript):
                holder = evaluate_for_items(frame, target.value)
                members.delete_item(frame, holder, keys(frame, target.slice, holder))
            else:
                raise Refusal("del takes names and items in a kernel", "leave this as it is")

    def _if(self, node: ast.If) -> None:
        frame = self._frame
        condition = test(frame, node.test)
        if isinstance(condition, ir.Const):
            self.run(node.body if condition.value else node.orelse)
        elif len(node.body) == 1 and (exit := self._exit_of(node.body[0])) is not None:
            exit.leave(condition, NONE if exit is frame.returns else None)
            self.run(node.orelse)
        else:
            self._branch(node, condition)

    def _branch(self, node: ast.If, condition: ir.Value) -> None:
        """A chain of `elif`s shares one merge, so that it does not nest."""
        frame = self._frame
        with merging(frame, self._liveness.after[node]) as after:
            while node.orelse and not isinstance(condition, ir.Const):
                with only_if(frame, condition):
                    self.run(node.body)
                    after.leave()
                if len(node.orelse) > 1 or not isinstance(following := node.orelse[0], ast.If):
                    condition = boolean(False)
                else:
                    node, condition = following, test(frame, following.test)
            if isinstance(condition, ir.Const):
                self.run(node.body if condition.value else node.orelse)
            else:
                after.leave(frame.builder.op("not", condition))
                self.run(node.body)
            after.leave()

    def _exit_of(self, node: ast.stmt) -> Exit | None:
        if isinstance(node, ast.Break | ast.Continue):
            loop = self._frame.loops[-1]
            return loop.after if isinstance(node, ast.Break) else loop.again
        is_bare = isinstance(node, ast.Return) and node.value is None
        return self._frame.returns if is_bare else None

    def _leave_loop(self, node: ast.Break | ast.Continue) -> None:
        exit = self._exit_of(node)
        assert exit is not None
        exit.leave()

    def _return(self, node: ast.Return) -> None:
        value = NONE if node.value is None else evaluate(self._frame, node.value)
        if self._is_kernel and not (isinstance(value, Static) and value.item is None):
            raise Refusal("a kernel cannot return a value", "write the result to an array")
        self._frame.returns.leave(result=closures.on_return(self._frame, value))

    def _define(self, node: ast.FunctionDef) -> None:
        frame = self._frame
        closure = closures.define(frame, node, functools.partial(evaluate, frame))
        frame.variables[node.name] = Binding(closures.on_store(frame, closure), node)

    def _loop(self, node: ast.While | ast.For) -> None:
        frame, liveness = self._frame, self._liveness
        iteration = iterate(frame, node.iter) if isinstance(node, ast.For) else None
        with merging(frame, liveness.after[node]) as after:
            ending: AbstractContextManager[Merge] = nullcontext(after)
            with merging(frame, liveness.at_else[node]) if node.orelse else ending as exhausted:
                self._repeat(node, iteration, after, exhausted)
            self.run(node.orelse)
            after.leave()

    def _repeat(
        self, node: ast.While | ast.For, iteration: Iteration | None, after: Merge, exhausted: Merge
    ) -> None:
        frame = self._frame
        head = node.target if isinstance(node, ast.For) else node.test
        names = self._liveness.at_head[node] & assigned_in([head, *node.body])
        carried = Carried(frame, names, node)
        settle(frame, lambda: self._rounds(node, iteration, carried, after, exhausted))
        carried.remember()

    def _rounds(
        self,
        node: ast.While | ast.For,
        iteration: Iteration | None,
        carried: Carried,
        after: Merge,
        exhausted: Merge,
    ) -> bool:
        """Translate the loop once. Returns whether the types that it carries have settled."""
        frame, builder = self._frame, self._frame.builder
        counters = [iteration.start] if iteration else []
        item: AnyValue | Iteration = NONE
        with builder.loop([*counters, *carried.inits()]) as loop, suppress(Unreachable):
            carried.bind(loop.params[len(counters) :])
            frame.prepare_to_catch()
            if isinstance(node, ast.While):
                exhausted.leave(builder.op("not", test(frame, node.test)))
            elif iteration is not None:
                exhausted.leave(builder.op("not", has_item(frame, iteration, loop.params[0])))
                with frame.at(node.iter):
                    item = iteration.item(loop.params[0])
                if not isinstance(item, Iteration):
                    store(frame, node.target, item)
            if not builder.reachable:
                return True
            with merging(frame, self._liveness.at_head[node]) as again:
                if isinstance(item, Iteration):
                    self._repeat(node, item, after, again)
                else:
                    frame.loops.append(LoopExits(after, again))
                    self.run(node.body)
                    frame.loops.pop()
                again.leave()
            if builder.reachable:
                if carried.widen():
                    return False
                if iteration is not None:
                    exhausted.leave(would_wrap(frame, iteration, loop.params[0]))
                    counters = [builder.op("add", loop.params[0], iteration.step)]
                loop.nexts = [*counters, *carried.flatten()]
        return True

    def _assert(self, node: ast.Assert) -> None:
        if sys.flags.optimize:
            return
        frame = self._frame
        failed = frame.builder.op("not", test(frame, node.test))
        if node.msg is None:
            frame.fail_if(failed, "AssertionError", "assertion failed")
        elif not isinstance(failed, ir.Const) or failed.value:
            with only_if(frame, failed):
                fail(frame, AssertionError, evaluate(frame, node.msg))

    def _raise(self, node: ast.Raise) -> None:
        self._exceptions.raise_(node)

    def _try(self, node: ast.Try) -> None:
        self._exceptions.try_(node)


_TRANSLATORS: dict[type, Callable[[Body, Any], None]] = {
    ast.Pass: Body._pass,
    ast.Expr: Body._expression,
    ast.Assign: Body._assign,
    ast.AnnAssign: Body._annotated,
    ast.AugAssign: Body._update,
    ast.FunctionDef: Body._define,
    ast.Delete: Body._delete,
    ast.If: Body._if,
    ast.While: Body._loop,
    ast.For: Body._loop,
    ast.Break: Body._leave_loop,
    ast.Continue: Body._leave_loop,
    ast.Return: Body._return,
    ast.Assert: Body._assert,
    ast.Raise: Body._raise,
    ast.Try: Body._try,
}
