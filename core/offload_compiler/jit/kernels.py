"""Writes a region's kernels: one that runs it in order, and one for each nest of parallel loops.

A nest becomes the code of one work-item:

    for i in prange(1, n):             def relax(integers, floats, n, u):
        total += u[i]                      i = 1 + global_id(0)
                                           total = 0.0
                                           total += u[i]
                                           reduce_into(integers, floats, total, add)
"""

import ast
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from offload_compiler.api import intrinsics
from offload_compiler.api.definition import Definition, Rounds
from offload_compiler.api.helpers import give_syntax
from offload_compiler.api.kernel import Kernel
from offload_compiler.jit import flow
from offload_compiler.jit.flow import Names
from offload_compiler.jit.nests import Nest, bounds_of, counter_of
from offload_compiler.jit.numba_dialect import Dialect
from offload_compiler.jit.outlines import Outline, Preamble, makes_container
from offload_compiler.jit.results import REDUCTIONS
from offload_compiler.jit.surroundings import Surroundings
from offload_compiler.jit.syntax import (
    PREFIX,
    SCOPES,
    clone,
    expression,
    find,
    jumps_in,
    literal,
    replaced,
    statements,
    walk,
    with_children,
)
from offload_compiler.stdlib import ambient, chains, results

_SHORT_ROW = 32
_BINDINGS = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.NamedExpr, ast.Expr, ast.For, ast.Match)
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Slice, ast.AugAssign)
_WORDS = f"{PREFIX}words"
_TOOLS: dict[str, Any] = {
    f"{PREFIX}{tool.__name__}": tool
    for tool in (
        *(results.put, results.put_number, results.reduce_into, results.is_first_to_leave),
        *(results.keep_integers, results.identified, results.require_number, chains.dot),
        *(results.add_within_group, intrinsics.local_id),
        *(intrinsics.global_id, intrinsics.global_size, int, range, Exception),
        *(ambient.converted_like, ambient.take_numbas_types),
    )
} | {f"{PREFIX}{kind}": each.in_cells or each.combine for kind, each in REDUCTIONS.items()}


class Options(NamedTuple):
    math: str
    checked: bool
    overflow: str
    is_strict: bool = True
    """False for a plain function that an `ol.jit` one calls. Any of its loops may stay Python."""
    largest_array: int = 0
    """About how many elements the largest array expression in a region has."""
    dialect: Dialect | None = None
    """For one of Numba's functions."""


def in_order(outline: Outline, outputs: Names, options: Options) -> Kernel:
    """It takes the words, if it has results, and then the inputs."""
    at, eager = outline.first, outputs & outline.eager
    unsure = outputs - flow.assigns(*filter(makes_container, outline.prologue)) - eager
    sources, sites = _sources_of(outline.body, outputs), itertools.count(-2, -1)

    def after_assigning(node: ast.AST, names: Names) -> list[ast.stmt]:
        is_set = not isinstance(node, ast.Delete)
        lines = [f"{PREFIX}has_{name} = {is_set}" for name in sorted(names & unsure)]
        lines += [_put(outline, name, "put_number") for name in sorted(names & eager) if is_set]
        return statements("\n".join(lines), node)

    def leave(node: ast.AST, number: int) -> list[ast.stmt]:
        lines = [f"{_WORDS}[{results.EXIT}] = {number}"] * bool(number)
        for name in outline.outputs:
            if name in outputs & outline.needed[number] - eager:
                lines.append(f"if {PREFIX}has_{name}: " * (name in unsure) + _put(outline, name))
        return statements("\n".join([*lines, "return"]), node)

    def change(node: Any) -> Any:
        if isinstance(node, ast.Return):
            return leave(node, literal(node.value))
        if isinstance(node, ast.NamedExpr) and (name := node.target.id) in unsure | eager:
            note = f"{PREFIX}has_{name} := True"
            note = _put(outline, name, "put_number") if name in eager else note
            return expression(f"(X, ({note}))[0]", node, X=copy(node))
        if isinstance(node, ast.For):
            loop = copy(node)
            loop.body[:0] = after_assigning(node, flow.assigns(node.target))
            return loop
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Delete):
            targets = getattr(node, "targets", None) or [node.target]  # type: ignore[union-attr]
            is_bare = getattr(node, "value", True) is None
            made, names = copy(node), flow.assigns(*targets)
            if isinstance(node, ast.Assign) and names & sources:
                made.value = identified(made.value)
            return [made, *([] if is_bare else after_assigning(node, names))]
        if isinstance(node, ast.Match):
            match = copy(node)
            for case in match.cases:
                case.body[:0] = after_assigning(node, captures := flow.assigns(case.pattern))
                for name in sorted(captures & (unsure | eager)) if case.guard else ():
                    note = _put(outline, name, "put_number")  # even if the guard fails
                    case.guard = expression(f"({note}, X)[1]", case.guard, X=case.guard)
            return match
        return clone(node) if isinstance(node, SCOPES) else None

    def identified(node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Tuple):
            return replaced(node, elts=list(map(identified, node.elts)))
        if isinstance(node, ast.Call | ast.Subscript | ast.Attribute | ast.BinOp):
            return expression(f"{PREFIX}identified(X, {next(sites)})", node, X=node)
        return node

    def copy(node: Any) -> Any:
        return with_children(node, lambda child: clone(child, change))

    lines = [f"{PREFIX}keep_integers()"] * bool(outputs)
    for number, name in enumerate(outline.inputs, start=1):
        lines += [f"{name} = {PREFIX}identified({name}, {number})"] * (name in sources)
    lines += [f"{PREFIX}has_{name} = False" for name in sorted(unsure)]
    body = [*statements("\n".join(lines), at), *clone(outline.prologue)]
    body += [*clone(outline.body, change), *leave(at, 0)]
    words = [_WORDS] * has_results(outline, outputs)
    return _kernel(outline, words, body, options, Rounds.ONE)


def _sources_of(body: Sequence[ast.stmt], outputs: Names) -> Names:
    """The variables whose very objects may become outputs, or parts of them."""
    steps = []
    for each in find(_BINDINGS, body):
        parts = [each.target, each.iter] if isinstance(each, ast.For) else [each]
        computed = () if find(ast.List, parts) else _ARITHMETIC
        steps.append({node.id for node in walk(parts, computed) if isinstance(node, ast.Name)})
    found = outputs
    while more := flow.NO_NAMES.union(*(step for step in steps if step & found)) - found:
        found |= more
    return found


def has_results(outline: Outline, outputs: Names) -> bool:
    return bool(outputs or outline.needed[1:])


def _put(outline: Outline, name: str, how: str = "put") -> str:
    slot = results.HEADER + results.SLOT * outline.outputs.index(name)
    is_alone = ", True" * (how == "put" and not outline.outputs[1:])
    return f"{PREFIX}{how}({_WORDS}, {slot}, {name}{is_alone})"


def in_parallel(
    outline: Outline,
    nest: Nest,
    starts: Mapping[str, Any],
    options: Options,
    *,
    has_groups: bool = False,
) -> Kernel:
    """It takes the words, if it has results, two cells for each reduction, and the inputs.

    `starts` are the classes of the reduced variables, ahead of the loop.
    """
    at, lines, axes = outline.first, list[str](), range(len(nest.loops))
    # Bounds first, since the body may assign the variables in them.
    counters = [each for axis, loop in enumerate(nest.loops) for each in _counter(axis, loop)]

    def leave(node: Any) -> Any:
        if not isinstance(node, ast.Return):
            return clone(node) if isinstance(node, SCOPES) else None
        number = literal(node.value)
        puts = [
            _put(outline, n, "put_number") for n in outline.outputs if n in outline.needed[number]
        ]
        text = f"if {PREFIX}is_first_to_leave({_WORDS}, {number}): PUTS\nreturn"
        return statements(text, node, PUTS=statements("\n".join(puts), node))

    rounds = clone(nest.body, leave)
    if jumps_in(rounds):
        rounds = statements(f"for {PREFIX}once in {PREFIX}range(1): BODY", at, BODY=rounds)
    cells, identities = [], []
    for name, kind in nest.reductions.items():
        cells += [pair := f"{PREFIX}{name}_integers, {PREFIX}{name}_floats"]
        identities += _identity(name, kind, starts[name])
        is_exact = kind not in ("sum", "product")
        rules = f"{nest.may_reorder or is_exact}, {kind == 'sum'}"
        combine = f"lambda a, b: {PREFIX}{kind}(a, b)"  # the user's own code checks its overflow
        if has_groups and kind == "sum":
            is_leader = " and ".join(f"{PREFIX}local_id({k}) == 0" for k in axes)
            rules = f"{nest.may_reorder}, {is_leader}"
            lines.append(f"{PREFIX}add_within_group({pair}, {name}, {combine}, {rules})")
        else:
            lines.append(f"{PREFIX}reduce_into({pair}, {name}, {combine}, {rules})")
    lines += [f"{PREFIX}require_number({name})" for name in sorted(nest.numbers)]
    if nest.last:
        ends = (f"{PREFIX}global_id({k}) + 1 == {PREFIX}global_size({k})" for k in axes)
        puts = "; ".join(_put(outline, name, "put_number") for name in sorted(nest.last))
        lines.append(f"if {' and '.join(ends)}: {puts}")
    shows_integers = bool(nest.last) or any(
        starts[name] is int or kind in ("min", "max") for name, kind in nest.reductions.items()
    )
    body = statements(f"{PREFIX}keep_integers()" * shows_integers, at)
    is_beyond = " or ".join(f"{PREFIX}global_id({k}) >= {PREFIX}global_size({k})" for k in axes)
    body += statements(f"if {is_beyond}: return" * has_groups, at)
    body += [*clone(outline.prologue), *counters, *statements("\n".join(identities), at), *rounds]
    own = [_WORDS] * has_results(outline, nest.last) + [n for p in cells for n in p.split(", ")]
    promise = Rounds.PROMISED if nest.is_promised else Rounds.UNPROVED
    return _kernel(outline, own, body + statements("\n".join(lines), at), options, promise)


def _counter(axis: int, loop: ast.For) -> list[ast.stmt]:
    start, _, step = bounds_of(loop)
    text = f"{PREFIX}global_id({axis})" + f" * {PREFIX}int(STEP)" * (step is not None)
    text += f" + {PREFIX}int(START)" * (start is not None)
    return statements(f"{counter_of(loop)} = {text}", loop, START=clone(start), STEP=clone(step))


def _identity(name: str, kind: str, start: Any) -> list[str]:
    """A constant, where it can be: a Python number that is none keeps float32 from staying so."""
    if (identity := REDUCTIONS[kind].identity) is not None:
        return [f"{name} = {PREFIX}converted_like({name}, {identity})"]
    if start is float and np.isinf(limit := REDUCTIONS[kind].first_float):
        return [f"{name} = {'-' * (limit < 0)}1e999"]
    return []


def extents_of(outline: Outline, nest: Nest) -> Callable[..., tuple[range, ...] | None]:
    """Gives each loop's range, from the inputs. An error is left to be raised in its turn."""
    ranges: list[ast.expr] = [
        ast.copy_location(ast.Call(expression(f"{PREFIX}range", loop), loop.iter.args, []), loop)  # type: ignore[attr-defined]
        for loop in nest.loops
    ]
    result = ast.copy_location(ast.Tuple(ranges, ast.Load()), outline.first)
    body = clone(outline.prologue) + statements("return X", outline.first, X=clone(result))
    body = statements(f"try: BODY\nexcept {PREFIX}Exception: return None", outline.first, BODY=body)
    return outline.around.make(outline.around.define(outline.inputs, body, outline.first), _TOOLS)


def _with_chains(around: Surroundings, body: list[ast.stmt]) -> list[ast.stmt]:
    """For products of slices. Those of expressions are left to be fused."""

    def change(node: Any) -> Any:
        match node:
            case ast.BinOp(op=ast.MatMult()):
                sides, written = [node.left, node.right], "_a @ _b"
            case ast.Call(args=[_, _], keywords=[]) if around.callee(node) is np.dot:
                sides, written = node.args, "DOT(_a, _b)"
            case _:
                return None
        sliced = [isinstance(side, ast.Subscript) and find(ast.Slice, [side]) for side in sides]
        are_views = all(
            is_cut or isinstance(side, ast.Name) or around.callee(side) is np.flip
            for side, is_cut in zip(sides, sliced, strict=True)
        )
        if not (are_views and any(sliced)):
            return None
        first, second = clone(sides, change)
        text = f"{PREFIX}dot(A, B, lambda _a, _b: {written})"
        return expression(text, node, A=first, B=second, DOT=getattr(node, "func", None))

    return clone(body, change)


def _in_dialect(outline: Outline) -> list[ast.stmt]:
    """In Numba's parallel loops a division by zero raises nothing."""
    if (dialect := outline.around.dialect) is None:
        return []
    model = "numpy" if outline.around.is_prange(outline.first) else dialect.error_model
    given = [repr(model), *(f"{name}={dtype!r}" for name, dtype in dialect.declared)]
    return statements(f"{PREFIX}take_numbas_types({', '.join(given)})", outline.first)


def _kernel(
    outline: Outline, own: Sequence[str], body: list[ast.stmt], options: Options, rounds: Rounds
) -> Kernel:
    around, preamble = outline.around, outline.preamble or Preamble([], {}, "", False)
    body = body if options.math == "strict" else _with_chains(around, body)
    body = [*_in_dialect(outline), *clone(preamble.body), *body]
    syntax = around.define([*own, *outline.inputs], body, outline.first)
    function = around.make(syntax, _TOOLS | preamble.tools, is_for_kernel=True)
    function.__name__ = outline.name
    give_syntax(function.__code__, syntax, around.lines)
    # Vectors run across the rounds, unless each has long arrays of its own to run along.
    is_scalar = (
        rounds is Rounds.ONE or preamble.has_long_rounds or options.largest_array > _SHORT_ROW
    )
    by_backend = {"host": {"lanes": 1}} if is_scalar else {}
    definition = Definition(function, options.checked, options.math, by_backend, options.overflow)
    return Kernel(definition._replace(rounds=rounds, own_arrays=len(own)), None)
