"""Writes a `@numba.stencil` function as two `@njit` ones, which Numba itself never compiles.

def smooth(a):                  def smooth(a, i):
    return a[-1] + a[1]             return a[i + -1] + a[i + 1]

                                def smooth(a, out):
                                    ...  # the borders
                                    for i in range(1, a.shape[0] - 1):
                                        out[i] = smooth(a, i)
"""

import ast
import copy
import functools
import operator
import sys
from collections.abc import Mapping, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from offload.errors import CompileError, located_error
from offload_compiler.api.bytecode import nested_code
from offload_compiler.api.helpers import give_syntax
from offload_compiler.api.numba_names import Stencil
from offload_compiler.frontend.source import Source, find_source

Reach = tuple[tuple[int, int], ...]
"""For each axis, how many elements it reads before and after its own."""


class _Form(NamedTuple):
    """All that the two functions rest on, but for the stencil's own text."""

    types: tuple[Any, ...]
    relative: tuple[str, ...]
    reach: Reach
    offsets: tuple[int, ...]
    border: str | None
    """The text of the number that fills it. None leaves it as it is."""
    makes_out: bool
    lifted: tuple[str, ...]


def sweep_of(stencil: Stencil, types: Sequence[Any], *, has_out: bool, lifts: bool) -> Any:
    """For arguments of these Numba types. It takes those, then `out` if there is one.

    With `lifts`, it takes the closure's variables after its arguments, and `types` has theirs too.
    """
    function, options = stencil.function, dict(stencil.options)
    code, arrays = function.__code__, sys.modules["numba"].types.Array
    source, lifted = find_source(code, function.__globals__), code.co_freevars * lifts
    names = code.co_varnames[: code.co_argcount]
    if len(types) != len(names) + len(lifted) or not isinstance(types[0], arrays):
        problem = f"the stencil {source.name} takes {len(names)} argument(s), an array first"
        raise _error(source, source.definition, problem, "pass them all, by position")
    relative = tuple(
        name
        for name, kind in zip(names, types, strict=False)
        if isinstance(kind, arrays) and name not in options.get("standard_indexing", ())
    )
    offsets = tuple(map(int, options.get("index_offsets", (0,) * types[0].ndim)))
    bounds = options.get("neighborhood") or _neighbourhood(function, source, relative, offsets)
    if relative[:1] != names[:1] or not len(bounds) == len(offsets) == types[0].ndim:
        problem = f"the stencil {source.name} does not fit an array with {types[0].ndim} axes"
        cure = "index its first array relatively, and give its neighborhood a pair for each axis"
        raise _error(source, source.definition, problem, cure)
    reach = tuple((max(-int(low), 0), max(int(high), 0)) for low, high in bounds)
    border = options.get("cval", None if has_out else 0)
    text = None if border is None else repr(np.asarray(border).item())
    form = _Form((*types,), relative, reach, offsets, text, not has_out, lifted)
    return _sweep(_Original(function, lifts), form)


def _error(source: Source, node: Any, problem: str, cure: str) -> CompileError:
    return located_error(source.filename, node.lineno, source.excerpt(node), problem, cure)


def _reads(definition: ast.AST, relative: Sequence[str]) -> list[ast.Subscript]:
    items = (node for node in ast.walk(definition) if isinstance(node, ast.Subscript))
    return [node for node in items if getattr(node.value, "id", "") in relative]


@functools.lru_cache(256)
def _indices(definition: Any, relative: tuple[str, ...]) -> list[tuple[ast.expr, CodeType | None]]:
    """Each relative one, and its code. That is None if the stencil's own variables decide it."""
    nodes = list(ast.walk(definition))
    own = [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    own += [each.arg for each in definition.args.args]
    settled = {
        node.targets[0].id: node.value
        for node in nodes
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
        if own.count(node.targets[0].id) == 1
    }

    class Inliner(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return copy.deepcopy(settled.get(node.id, node))

    found: list[tuple[ast.expr, CodeType | None]] = []
    for read in _reads(definition, relative):
        index = Inliner().visit(copy.deepcopy(read.slice))
        is_open = any(
            isinstance(part, ast.Slice | ast.Call) or getattr(part, "id", None) in own
            for part in ast.walk(index)
        )
        found.append((read, None if is_open else compile(ast.Expression(index), "", "eval")))
    return found


def _neighbourhood(
    function: FunctionType, source: Source, relative: tuple[str, ...], offsets: Sequence[int]
) -> list[tuple[int, int]]:
    rows, cells = [[0] * len(offsets)], closure_of(function)
    for read, code in _indices(source.definition, relative):
        try:
            index = eval(code, function.__globals__, cells) if code else None
            steps = map(operator.index, index if isinstance(index, tuple) else [index])  # type: ignore[arg-type]
            rows.append([step + offset for step, offset in zip(steps, offsets, strict=True)])
        except (TypeError, ValueError):
            problem = f"a stencil's index must be {len(offsets)} constant integer(s)"
            raise _error(source, read, problem, "or else give the stencil a neighborhood") from None
    return [(min(column), max(column)) for column in zip(*rows, strict=True)]


def closure_of(function: FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells}


class _Original:
    """A key. Closures of one code are alike once their variables are passed."""

    def __init__(self, function: FunctionType, lifts: bool) -> None:
        self.function = function
        self._key = (id(function.__code__), id(function.__globals__)) if lifts else function

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Original) and other._key == self._key

    def __hash__(self) -> int:
        return hash(self._key)


@functools.lru_cache(256)
def _sweep(original: _Original, form: _Form) -> Any:
    numba, function = sys.modules["numba"], original.function
    code = function.__code__
    source = find_source(code, function.__globals__)
    names = [*code.co_varnames[: code.co_argcount], *form.lifted]
    counters = [f"_ol_at{axis}" for axis in range(len(form.reach))]
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    cells = {name: cell for name, cell in cells.items() if name not in form.lifted}
    definition = _parsed(f"def f({', '.join([*names, *counters])}): pass", source)
    definition.body = _absolute(source, form, counters)
    point = _define(definition, source, function, cells)
    tools = {"_ol_point": numba.njit(point), "_ol_range": range, "_ol_max": max}
    tools |= {"nan": np.nan, "inf": np.inf} if "n" in (form.border or "") else {}
    if form.makes_out:
        dtype = _result_of(point, (*form.types, *[numba.intp] * len(counters)), source)
        tools |= {"_ol_empty": np.empty, "_ol_dtype": dtype}
    definition = _parsed(_text_of_sweep(names, counters, form), source)
    cells = {name: CellType(tool) for name, tool in tools.items()}
    return numba.njit(_define(definition, source, function, cells))


def _absolute(source: Source, form: _Form, counters: Sequence[str]) -> list[ast.stmt]:
    body = ast.Module(copy.deepcopy(source.body), [])
    for read in _reads(body, form.relative):
        if not isinstance(read.ctx, ast.Load):
            raise _error(source, read, "a stencil cannot assign its arrays", "return the value")
        index = read.slice
        parts: list[ast.expr] = index.elts if isinstance(index, ast.Tuple) else [index]
        if counters[1:] and not isinstance(index, ast.Tuple):  # a variable holds them all
            axes = map(ast.Constant, range(len(counters)))
            parts = [ast.Subscript(copy.deepcopy(index), axis, ast.Load()) for axis in axes]
        if len(parts) != len(counters):
            problem = f"a stencil's index must have {len(counters)} part(s)"
            raise _error(source, read, problem, "give one for each axis")
        moved = list(map(_moved, parts, counters, form.offsets))
        read.slice = ast.Tuple(moved, ast.Load()) if moved[1:] else moved[0]
    return ast.fix_missing_locations(body).body


def _moved(part: ast.expr, counter: str, offset: int) -> ast.expr:
    if isinstance(part, ast.Slice):
        lower, upper = (end and _moved(end, counter, offset) for end in (part.lower, part.upper))
        return ast.Slice(lower, upper, part.step)
    part = ast.BinOp(part, ast.Add(), ast.Constant(offset)) if offset else part
    return ast.BinOp(ast.Name(counter, ast.Load()), ast.Add(), part)


def _text_of_sweep(names: Sequence[str], counters: Sequence[str], form: _Form) -> str:
    first, given = names[0], ", ".join(names)
    lines = [f"_ol_out = _ol_empty({first}.shape, _ol_dtype)"] * form.makes_out
    loops = []
    for axis, (counter, (before, after)) in enumerate(zip(counters, form.reach, strict=True)):
        extent, ahead = f"{first}.shape[{axis}]", ":, " * axis
        for other in form.relative[1:]:
            problem = f"the stencil's array {other} is smaller than {first}"
            lines.append(f"if {other}.shape[{axis}] < {extent}: raise ValueError({problem!r})")
        if form.border is not None and before:
            lines.append(f"_ol_out[{ahead}:{before}] = {form.border}")
        if form.border is not None and (after or not form.makes_out):
            lines.append(f"_ol_out[{ahead}_ol_max({extent} - {after}, 0):] = {form.border}")
        loops.append(f"{' ' * axis}for {counter} in _ol_range({before}, {extent} - {after}):")
    at = ", ".join(counters)
    lines += [*loops, f"{' ' * len(loops)}_ol_out[{at}] = _ol_point({given}, {at})"]
    header = f"def f({given}{', _ol_out' * (not form.makes_out)}):"
    return "\n ".join([header, *lines, "return _ol_out"])


def _result_of(point: FunctionType, types: Sequence[Any], source: Source) -> type:
    """Numba's own inference says, since an array with no inner point has a dtype too."""
    numba = sys.modules["numba"]
    try:
        numba.njit(point).targetctx.refresh()
        return np.dtype(str(numba.stencil(point).get_return_type(types)[0].dtype)).type
    except (numba.NumbaError, TypeError) as error:
        problem = f"Numba finds no number that the stencil {source.name} returns"
        raise _error(source, source.definition, problem, str(error)) from None


def _parsed(text: str, source: Source) -> ast.FunctionDef:
    """As if all of it stood in the stencil's first line."""
    (definition,) = ast.parse(text).body
    assert isinstance(definition, ast.FunctionDef)
    for node in ast.walk(definition):
        ast.copy_location(node, source.definition)
    definition.name = "stencil" if source.name == "<lambda>" else source.name
    return definition


def _define(
    definition: ast.FunctionDef, source: Source, like: FunctionType, cells: Mapping[str, CellType]
) -> FunctionType:
    outer = _parsed(f"def f({', '.join(cells)}): pass", source)
    outer.body = [inner := copy.copy(definition)]
    inner.name = "<stencil>"  # under its own name it would hide a global
    module = compile(ast.Module([outer], []), source.filename, "exec", dont_inherit=True)
    code = next(each for each in nested_code(module) if each.co_name == inner.name)
    code = code.replace(co_name=definition.name, co_qualname=definition.name)
    give_syntax(code, definition, source.lines)
    closure = tuple(cells[name] for name in code.co_freevars)
    return FunctionType(code, like.__globals__, None, None, closure)
