"""Rewrites a function into its host program, in which each region is tried before its statements.

for i in range(n):             taken = region.run(place, (n, x))
    total += x[i]              if taken is None:
                                   for i in range(n): ...
                               elif taken[1] is not KEPT:
                                   total = taken[1]
"""

import ast
import builtins
import contextlib
import copy
import itertools
import types
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from offload_compiler.api.callables import is_constant
from offload_compiler.jit import flow
from offload_compiler.jit.flow import Liveness, Names, Ways
from offload_compiler.jit.kernels import Options
from offload_compiler.jit.launches import RAISED
from offload_compiler.jit.nests import is_of_sizes
from offload_compiler.jit.numba_regions import NumbasRegion
from offload_compiler.jit.outlines import (
    VALUE,
    Outline,
    can_be_outlined,
    nested_functions,
    with_exits,
    with_texts_numbered,
)
from offload_compiler.jit.regions import Region
from offload_compiler.jit.report import Report
from offload_compiler.jit.results import KEPT
from offload_compiler.jit.statements import PLACE, Statements
from offload_compiler.jit.surroundings import UNKNOWN, Surroundings, plain_function
from offload_compiler.jit.syntax import (
    FUNCTIONS,
    LOOPS,
    PREFIX,
    SCOPES,
    clone,
    expression,
    find,
    jumps_in,
    literal,
    replaced,
    root_of,
    statements,
    walk,
    with_children,
)

TAKEN = f"{PREFIX}taken"
_LONGEST_RUN = 32
_CONTAINERS = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)
_LAZY = ("builtins.iter", "builtins.enumerate", "builtins.zip", "itertools.")
_LOOKS_AT_VARIABLES = (locals, vars, eval, exec)


class Program:
    """`body` reads the variable PLACE, and the names in `added`."""

    def __init__(
        self, around: Surroundings, options: Options, report: Report | None, kind: type[Statements]
    ) -> None:
        self.around, self._options, self._report = around, options, report
        self.added = {f"{PREFIX}kept": KEPT, f"{PREFIX}locals": builtins.locals, **kind.tools}
        self.added[f"{PREFIX}unbound"] = NameError
        self._python = kind(around, options, report, self._name, self._block)
        self._nested, self._liveness = nested_functions(around), Liveness()
        self._tries = 0
        source = clone(around.body, self._with_bounds_apart)
        closures = find((*FUNCTIONS, ast.ClassDef), source) + _kept_generators(around, source)
        self._cells = flow.reads(*closures) & around.locals
        callees = [around.callee(call) for call in find(ast.Call, source)]
        looks = any(callee is each for callee in callees for each in _LOOKS_AT_VARIABLES)
        self._always = around.locals if looks else self._cells
        self._liveness.before(source, flow.NO_NAMES, Ways(raised=around.declared))
        self.body = self._block(source)
        is_one_step = around.dialect and kind is Statements and not find(LOOPS, source)
        is_recursive = around.function in map(plain_function, callees)
        if (is_one_step or is_recursive) and can_be_outlined(source):
            whole = self._as_one_call(source) if is_recursive else source
            self.body = self._region(whole, {}, self.body)
        self.declarations: list[ast.stmt] = find(ast.Global | ast.Nonlocal, source)

    def make(
        self, first: str | None, ahead: list[ast.stmt], added: dict[str, Any]
    ) -> types.FunctionType:
        """It takes the parameter `first`, if any, and then the function's own."""
        body = [*self.declarations, *ahead, *self.body]
        definition, function = definition_with(self.around, body, first), self.around.function
        made = self.around.make(definition, self.added | added)
        made.__defaults__, made.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        return made

    def with_body(self, body: list[ast.stmt]) -> "Program":
        other = copy.copy(self)
        other.body = body
        return other

    def _as_one_call(self, source: list[ast.stmt]) -> list[ast.stmt]:
        """For a function that calls itself. The kernel would else hold its body once more."""
        around, own = self.around, self.around.definition.args
        if (
            own.vararg
            or own.kwarg
            or find((ast.Raise, ast.Assert, ast.Global, ast.Nonlocal), source)
        ):
            return source
        calls = find(ast.Call, source)
        callee = next(c.func for c in calls if plain_function(around.callee(c)) is around.function)
        given = [each.arg for each in (*own.posonlyargs, *own.args)]
        given += [f"{each.arg}={each.arg}" for each in own.kwonlyargs]
        call = statements(f"return F({', '.join(given)})", source[0], F=callee)
        call[0].end_lineno, call[0].end_col_offset = (
            source[-1].end_lineno,
            source[-1].end_col_offset,
        )
        self._liveness.before(call, flow.NO_NAMES, Ways())
        return call

    def _name(self, kind: str, value: Any) -> str:
        self.added[name := f"{PREFIX}{kind}{len(self.added)}"] = value
        return name

    def _with_bounds_apart(self, node: Any) -> Any:
        """A range's bounds are evaluated by Python, and perhaps again by a kernel.

        So any that are more than arithmetic get a variable.
        """
        if isinstance(node, SCOPES):
            return node
        if not (isinstance(node, ast.For) and self.around.is_counted(node)):
            return None
        loop: Any = with_children(node, lambda child: clone(child, self._with_bounds_apart))
        ahead: list[ast.stmt] = []
        if not all(is_of_sizes(self.around, bound) for bound in loop.iter.args):
            for number, bound in enumerate(loop.iter.args):
                if literal(bound) is None:
                    name = f"{PREFIX}bound{node.lineno}_{number}"
                    ahead += statements(f"{name} = X", bound, X=bound)
                    loop.iter.args[number] = expression(name, bound)
                    self.around.locals |= {name}
        return [*ahead, loop]

    def _block(
        self, body: Sequence[ast.stmt], constants: dict[str, Any] | None = None
    ) -> list[Any]:
        """`constants` are the variables that hold literals at its start."""
        rewritten, constants, start = list[ast.stmt](), dict(constants or {}), 0
        while start < len(body):
            ends = list(self._spans(body, start))
            taken = body[start : max(ends, default=start + 1)]
            inside = self._forward(body, start)
            if inside is None:
                inside = self._statement(taken[0], constants)
            done = 1
            for end in ends:
                inside += self._block(
                    body[start + done : end], self._after(taken[:done], constants)
                )
                inside, done = self._region(body[start:end], constants, inside), end - start
            rewritten += inside
            constants, start = self._after(taken, constants), start + len(taken)
        return rewritten

    def _forward(self, body: Sequence[ast.stmt], start: int) -> list[ast.stmt] | None:
        """No region may start between a formula and the later one that takes it in."""
        first, liveness = body[start], self._liveness
        run, seen = list[ast.stmt](), self._always | liveness.raised[first]
        for node in itertools.takewhile(self._starts_no_span, body[start : start + _LONGEST_RUN]):
            run.append(node)
            if flow.assigns(node) & seen:  # so an error must not be put off past it
                break
        return self._python.forward(run, [liveness.after[n] for n in run]) if run else None

    def _starts_no_span(self, node: ast.stmt) -> bool:
        return not (isinstance(node, ast.Assign) and self._is_container(node.value))

    def _after(self, body: Sequence[ast.stmt], constants: dict[str, Any]) -> dict[str, Any]:
        for node in body:
            changed = flow.assigns(node)
            constants = {name: value for name, value in constants.items() if name not in changed}
            for name, value in _literals_assigned(node):
                if name not in self._always | self.around.declared:
                    constants[name] = value
        return constants

    def _spans(self, body: Sequence[ast.stmt], start: int) -> Iterator[int]:
        """The ends of regions that start by making a container, which so stays in the kernel."""
        match body[start]:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if self._is_container(value):
                users = [n for n in range(start + 1, len(body)) if name in flow.reads(body[n])]
                if loops := [n for n in users if find(LOOPS, [body[n]])]:
                    for last in sorted({loops[-1], users[-1]}):
                        span = body[start : last + 1]
                        is_serial = not any(map(self.around.is_prange, find(ast.For, span)))
                        if is_serial and can_be_outlined(span) and not jumps_in(span):
                            yield last + 1

    def _is_container(self, node: ast.expr) -> bool:
        if isinstance(node, ast.BinOp):
            return self._is_container(node.left)
        return isinstance(node, _CONTAINERS) or self.around.callee(node) in (list, dict, set)

    def _statement(self, node: Any, constants: dict[str, Any]) -> list[ast.stmt]:
        if isinstance(node, ast.Global | ast.Nonlocal):
            return statements("pass", node)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return [node]
        managers = [self.around.callee(each.context_expr) for each in getattr(node, "items", ())]
        is_try = isinstance(node, ast.Try | ast.TryStar) or contextlib.suppress in managers
        self._tries += is_try
        rewritten = self._python.statement(node)
        self._tries -= is_try
        if isinstance(node, LOOPS) and can_be_outlined([node]) and not jumps_in([node]):
            return self._region([node], constants, rewritten)
        return rewritten

    def _region(
        self, source: Sequence[ast.stmt], constants: dict[str, Any], otherwise: list[ast.stmt]
    ) -> list[ast.stmt]:
        at, is_loop = source[0], len(source) == 1 and isinstance(source[0], LOOPS)
        body, tails = with_exits(source, computes_returns=not is_loop)
        body, texts = with_texts_numbered(body)
        outline = self._outline(source, body, tails, constants)
        kind = Region if self.around.dialect is None else NumbasRegion
        region = self._name("region", kind(outline, self._options, self._report))
        lines = [
            f"if {TAKEN}[{1 + number}] is not {PREFIX}kept: {name} = "
            + (
                f"{texts[name]}[{TAKEN}[{1 + number}]]"
                if name in texts
                else f"{TAKEN}[{1 + number}]"
            )
            for number, name in enumerate(outline.outputs)
        ]
        if outline.eager or _targets_of(body):
            lines.append(f"if {TAKEN}[0] == {RAISED}: raise {TAKEN}.pop()")
        after = statements("\n".join(lines), at)
        for number, tail in enumerate(tails, start=1):
            after += statements(
                f"if {TAKEN}[0] == {number}: TAIL", tail, TAIL=self._python.statement(tail)
            )
        inputs = "".join(f"{name}, " for name in outline.inputs)
        return statements(
            f"try: {TAKEN} = ({inputs})\n"
            f"except {PREFIX}unbound: {TAKEN} = {region}.bound({PREFIX}locals())\n"
            f"{TAKEN} = {region}.run({PLACE}, {TAKEN})\n"
            f"if {TAKEN} is None: OTHERWISE\n"
            "else: AFTER",
            at,
            OTHERWISE=otherwise,
            AFTER=after,
        )

    def _outline(
        self,
        source: Sequence[ast.stmt],
        body: list[ast.stmt],
        tails: Sequence[ast.stmt],
        constants: dict[str, Any],
    ) -> Outline:
        around, assigned = self.around, flow.assigns(*body)
        prologue, read = list[ast.stmt](), flow.exposed(body)
        while wanted := sorted(read & self._nested.keys() - flow.assigns(*prologue)):
            prologue += [self._nested[name] for name in wanted]
            read |= flow.reads(*prologue)
        known = {name: constants[name] for name in sorted(read & constants.keys())}
        for name, value in known.items():
            number = ast.copy_location(ast.Constant(value), body[0])
            prologue += statements(f"{name} = X", body[0], X=number)
        read -= flow.assigns(*prologue)
        stored = {root_of(n) for n in find(ast.Subscript, body) if isinstance(n.ctx, ast.Store)}
        inputs = sorted(name for name in read if name in stored or self._is_passed(name))
        eager = self._liveness.raised[source[-1]]
        needed = [self._liveness.after[source[-1]], *(flow.reads(tail) | eager for tail in tails)]
        needed = [names | self._always for names in needed]
        outputs = sorted(assigned & flow.NO_NAMES.union(*needed))
        outside: Names = frozenset(name for name in stored if name and name not in around.locals)
        shared = assigned & (self._cells | around.declared) | outside
        is_in_try = self._tries > 0
        return Outline(
            around,
            known,
            prologue,
            body,
            (*inputs,),
            (*outputs,),
            (*needed,),
            eager,
            shared,
            is_in_try,
        )

    def _is_passed(self, name: str) -> bool:
        """Else the kernel captures it, as a constant."""
        if name in self.around.locals | self.around.declared or name == VALUE:
            return True
        value = self.around.look_up(name)
        if value is UNKNOWN:
            return name in self.around.function.__code__.co_freevars
        if callable(value) or isinstance(value, types.ModuleType):
            return False
        return not (name.isupper() and _is_fixed(value))  # the others are expected to change


def _targets_of(body: Sequence[ast.stmt]) -> list[ast.AST]:
    return [
        node for node in find(ast.Attribute | ast.Subscript, body) if type(node.ctx) is ast.Store
    ]


def _is_fixed(value: Any) -> bool:
    if isinstance(value, tuple | list | dict):
        return all(map(_is_fixed, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int | float | complex | np.generic) or is_constant(value)


def _kept_generators(around: Surroundings, body: Sequence[ast.stmt]) -> list[ast.AST]:
    """Those that may read their variables later."""
    calls = (call for call in find(ast.Call, body) if not around.builtin(call).startswith(_LAZY))
    consumed = {call.args[0] for call in calls if call.args}
    return [node for node in find(ast.GeneratorExp, body) if node not in consumed]


def _literals_assigned(node: ast.stmt) -> Iterator[tuple[str, Any]]:
    for target in node.targets if isinstance(node, ast.Assign) else ():
        pairs = [(target, value := node.value)]  # type: ignore[attr-defined]
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            is_plain = not any(isinstance(n, ast.Starred) for n in walk([node]))
            pairs = list(zip(target.elts, value.elts, strict=False)) if is_plain else []
        for name, item in pairs:
            is_once = flow.bindings(node).count(getattr(name, "id", "")) == 1
            if isinstance(name, ast.Name) and is_once and literal(item) is not None:
                yield name.id, literal(item)


def definition_with(around: Surroundings, body: list[ast.stmt], name: str | None) -> Any:
    """A definition with the function's own parameters, after that one."""
    at, own = around.definition, around.definition.args

    def bare(node: Any) -> Any:
        return replaced(node, annotation=None) if isinstance(node, ast.arg) else None

    arguments = clone(replaced(own, defaults=[], kw_defaults=[None] * len(own.kwonlyargs)), bare)
    arguments.posonlyargs[:0] = [ast.copy_location(ast.arg(name), at)] if name else []
    definition = replaced(around.define([], body, at), args=arguments)
    if isinstance(at, ast.AsyncFunctionDef):
        return ast.copy_location(ast.AsyncFunctionDef(**dict(ast.iter_fields(definition))), at)
    return definition
