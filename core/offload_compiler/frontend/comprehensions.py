"""Comprehensions and generator expressions: unrolled, or as the loop of what consumes them."""

import ast
import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from offload_compiler import ir
from offload_compiler.frontend import loops, members, scopes
from offload_compiler.frontend.assignment import store
from offload_compiler.frontend.calls import FOR_LOOPS
from offload_compiler.frontend.expressions import ITERATORS, TRANSLATORS, evaluate, test
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.iteration import iterate
from offload_compiler.frontend.kinds import dicts, lists, sets
from offload_compiler.frontend.merge import all_or_any, choose
from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.values import NONE, AnyValue, Iteration, Static

Until = Callable[[AnyValue], ir.Value] | None
_Node = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class _Comprehension(loops.Generator):
    def __init__(self, frame: Frame, node: _Node) -> None:
        self._frame, self._node = frame, node
        self._element = (
            ast.copy_location(ast.Tuple([node.key, node.value], ast.Load()), node)
            if isinstance(node, ast.DictComp)
            else node.elt
        )
        for inner in ast.walk(node):
            if isinstance(inner, ast.NamedExpr | ast.Lambda):
                what = "a lambda" if isinstance(inner, ast.Lambda) else ":="
                raise frame.error(
                    inner, f"{what} cannot be used in a comprehension", "write a loop"
                )
        self._outermost = iterate(frame, node.generators[0].iter)

    def _iteration_of(self, clause: ast.comprehension) -> Iteration:
        is_outermost = clause is self._node.generators[0]
        return self._outermost if is_outermost else iterate(self._frame, clause.iter)

    def iteration(self) -> Iteration | None:
        clause, *inner = self._node.generators

        def element(counter: ir.Value) -> AnyValue | Iteration:
            if isinstance(item := self._outermost.item(counter), Iteration):
                return item
            with self._bound(clause, item):
                return evaluate(self._frame, self._element)

        return None if inner or clause.ifs else self._outermost._replace(item=element)

    @contextmanager
    def _bound(self, clause: ast.comprehension, item: AnyValue) -> Iterator[None]:
        frame = self._frame
        variables, names, hidden = dict(frame.variables), frame.local_names, frame.hidden
        own = {name: variables.get(name) for name in scopes.assigned([clause.target])}
        frame.local_names, frame.hidden = names | own.keys(), {**own, **hidden}
        try:
            store(frame, clause.target, item)
            yield
        finally:
            frame.variables, frame.local_names, frame.hidden = variables, names, hidden

    def _is_kept(self, clause: ast.comprehension) -> ir.Value:
        tests = [lambda node=node: test(self._frame, node) for node in clause.ifs]
        return all_or_any(self._frame, tests, is_and=True)

    def items(self, most: int = loops.MOST_UNROLLED) -> list[AnyValue]:
        frame, found, rounds = self._frame, [], []
        for _ in loops.at_most(most, self._rounds(self._node.generators, most)):
            # The interpreter's notes go by node, and may differ from round to round.
            element = copy.deepcopy(self._element) if frame.unit.interpreted else self._element
            found.append(evaluate(frame, element))
            rounds.append(element)
        with frame.at(self._node):
            frame.note(rounds=rounds)
        return found

    def _rounds(self, clauses: Sequence[ast.comprehension], most: int) -> Iterator[None]:
        clause, *inner = clauses
        for item in loops.unrolled(self._frame, self._iteration_of(clause), most):
            with self._bound(clause, item):
                if not isinstance(is_kept := self._is_kept(clause), ir.Const):
                    raise Refusal(
                        "the number of these items depends on a condition at run time",
                        "make a list of them",
                    )
                if is_kept.value:
                    yield from self._rounds(inner, most) if inner else [None]

    def fold(self, state: AnyValue, step: loops.Step, until: Until = None) -> AnyValue:
        frame = self._frame
        until = until if isinstance(self._node, ast.GeneratorExp) else None

        def run(clauses: Sequence[ast.comprehension], state: AnyValue) -> AnyValue:
            if not clauses:
                return step(state, evaluate(frame, self._element))

            def visit(now: AnyValue, item: AnyValue) -> AnyValue:
                with self._bound(clauses[0], item):
                    is_kept = self._is_kept(clauses[0])
                    return choose(frame, is_kept, lambda: run(clauses[1:], now), lambda: now)

            return loops.fold(
                frame, self._iteration_of(clauses[0]), state, visit, until, self._node
            )

        return run(self._node.generators, state)


def _iterator(frame: Frame, node: ast.Call) -> loops.Generator:
    return loops.Items(frame, iterate(frame, node))


def _translate(frame: Frame, node: ast.ListComp | ast.GeneratorExp) -> AnyValue:
    comprehension = _Comprehension(frame, node)
    if node in frame.consumed:
        return Static(comprehension)
    if isinstance(node, ast.GeneratorExp):
        raise Refusal(
            "a generator expression cannot be kept",
            "pass it straight to sum(), min(), max(), any(), all(), list() or set()",
        )
    return lists.of_generator(frame, comprehension)


def _set(frame: Frame, node: ast.SetComp) -> AnyValue:
    return sets.make(frame, _Comprehension(frame, node).fold)


def _dict(frame: Frame, node: ast.DictComp) -> AnyValue:
    made = dicts.empty(frame)

    def put(state: AnyValue, pair: AnyValue) -> AnyValue:
        key, value = members.unpack(frame, pair)
        members.set_item(frame, made, [key], value)
        return state

    _Comprehension(frame, node).fold(NONE, put)
    return made


def register() -> None:
    """Expressions cannot import this, which needs `for` loops and so needs them."""
    TRANSLATORS.update(dict.fromkeys((ast.ListComp, ast.GeneratorExp), _translate))
    ITERATORS.update(dict.fromkeys(FOR_LOOPS, _iterator))
    TRANSLATORS.update({ast.SetComp: _set, ast.DictComp: _dict})
