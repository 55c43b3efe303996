"""`match` statements, as the `if` statements that they amount to.

match hit:                      @1 = hit
    case (0, e) if e > 1:       if is_sequence(@1) and len(@1) == 2 and @1[0] == 0 and ...:
        ...                         e = @1[1]
"""

import ast
import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from offload_compiler.api.intrinsics import matched_argument, matched_items

_Capture = tuple[str, ast.expr]


def without_match(body: list[ast.stmt]) -> list[ast.stmt]:
    if not any(isinstance(node, ast.Match) for statement in body for node in ast.walk(statement)):
        return body
    module: ast.Module = _Lowering(body).visit(ast.Module(copy.deepcopy(body), []))
    return ast.fix_missing_locations(module).body


def _object(item: Any) -> ast.expr:
    """Its name may mean something else here."""
    return ast.Constant(item)


def _call(function: Any, *args: ast.expr) -> ast.expr:
    return ast.Call(_object(function), list(args), [])


def _joined(joint: ast.boolop, tests: Sequence[ast.expr]) -> ast.expr:
    return (
        ast.BoolOp(joint, list(tests)) if tests[1:] else tests[0] if tests else ast.Constant(True)
    )


def _mentions(*nodes: ast.AST) -> Counter[str]:
    return Counter(n.id for node in nodes for n in ast.walk(node) if isinstance(n, ast.Name))


def _load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _bindings(captures: Sequence[_Capture]) -> list[ast.stmt]:
    return [ast.Assign([ast.Name(n, ast.Store())], _unshared(value)) for n, value in captures]


class _Lowering(ast.NodeTransformer):
    """The interpreter's notes go by node, so none may stand in two places."""

    def __init__(self, body: list[ast.stmt]) -> None:
        self._mentions = _mentions(*body)

    def visit_Match(self, node: ast.Match) -> list[ast.stmt]:
        name, outside = f"@{node.lineno}", self._mentions.copy()
        patterns = []
        for case in node.cases:
            captures: list[_Capture] = []
            patterns.append((case, list(_tests(case.pattern, _load(name), captures)), captures))
            within = _mentions(case)
            outside.subtract({n: within[n] for n, _ in captures})
        self.generic_visit(node)
        rest: list[ast.stmt] = []
        for case, tests, captures in reversed(patterns):
            ahead: list[ast.stmt] = []
            if case.guard is not None and any(outside[n] > 0 for n, _ in captures):
                # A guard that fails leaves the captures bound, and other code may read these.
                flag = f"@{case.pattern.lineno}.matches"
                ahead = _bindings([(flag, _call(bool, _joined(ast.And(), tests)))])
                held = [(f"{flag}.{n}", value) for n, value in captures]
                ahead.append(ast.If(_load(flag), _bindings(held), []))
                tests, captures = [_load(flag)], [(n, _load(f"{flag}.{n}")) for n, _ in captures]
                rest = [ast.If(_load(flag), _bindings(captures), []), *rest]
                ast.copy_location(rest[0], case.pattern)
            if case.guard is not None:
                parameters = ast.arguments(
                    [], [ast.arg(n) for n, _ in captures], None, [], [], None, []
                )
                guard = ast.Lambda(parameters, case.guard)
                tests.append(ast.Call(guard, [value for _, value in captures], []))
            test = _unshared(_joined(ast.And(), tests))
            branch = ast.If(test, [*_bindings(captures), *case.body], rest)
            rest = [ast.copy_location(each, case.pattern) for each in (*ahead, branch)]
        subject = ast.Assign([ast.Name(name, ast.Store())], node.subject)
        return [ast.copy_location(subject, node), *rest]


def _unshared(node: Any) -> Any:
    if isinstance(node, list):
        return [_unshared(item) for item in node]
    if not isinstance(node, ast.AST):
        return node
    fields = {name: _unshared(value) for name, value in ast.iter_fields(node)}
    return ast.copy_location(type(node)(**fields), node)


def _tests(pattern: ast.pattern, subject: ast.expr, captures: list[_Capture]) -> Iterator[ast.expr]:
    match pattern:
        case ast.MatchValue():
            yield ast.Compare(subject, [ast.Eq()], [pattern.value])
        case ast.MatchSingleton(value=None):
            yield ast.Compare(subject, [ast.Is()], [ast.Constant(None)])
        case ast.MatchSingleton():
            yield _call(isinstance, subject, _object(bool))
            yield ast.Compare(subject, [ast.Eq()], [ast.Constant(pattern.value)])
        case ast.MatchAs():
            yield from _tests(pattern.pattern, subject, captures) if pattern.pattern else ()
            captures += [(pattern.name, subject)] if pattern.name else []
        case ast.MatchOr():
            yield _either(pattern.patterns, subject, captures)
        case ast.MatchSequence():
            yield from _sequence(pattern.patterns, subject, captures)
        case ast.MatchClass():
            yield _call(isinstance, subject, pattern.cls)
            for position, inner in enumerate(pattern.patterns):
                part = _call(matched_argument, subject, pattern.cls, ast.Constant(position))
                yield from _tests(inner, part, captures)
            for name, inner in zip(pattern.kwd_attrs, pattern.kwd_patterns, strict=True):
                yield from _tests(inner, ast.Attribute(subject, name, ast.Load()), captures)
        case ast.MatchMapping():
            yield _call(isinstance, subject, _object(dict))
            for key, inner in zip(pattern.keys, pattern.patterns, strict=True):
                yield ast.Compare(key, [ast.In()], [subject])
                yield from _tests(inner, ast.Subscript(subject, key, ast.Load()), captures)
            if pattern.rest:  # which is refused if it is reached
                yield ast.copy_location(ast.Dict([None], [subject]), pattern)


def _either(patterns: list[ast.pattern], subject: ast.expr, captures: list[_Capture]) -> ast.expr:
    tests, found = [], []
    for pattern in patterns:
        own: list[_Capture] = []
        tests.append(_joined(ast.And(), list(_tests(pattern, subject, own))))
        found.append(dict(own))
    for name, value in found[-1].items():
        for test, values in zip(tests[-2::-1], found[-2::-1], strict=True):
            value = ast.IfExp(test, values[name], value)
        captures.append((name, value))
    return _joined(ast.Or(), tests)


def _sequence(
    patterns: list[ast.pattern], subject: ast.expr, captures: list[_Capture]
) -> Iterator[ast.expr]:
    count = len(patterns)
    star = next((n for n, p in enumerate(patterns) if isinstance(p, ast.MatchStar)), count)
    yield _call(isinstance, subject, ast.Tuple([_object(tuple), _object(list)], ast.Load()))
    enough, least = (ast.GtE(), count - 1) if star < count else (ast.Eq(), count)
    yield ast.Compare(_call(len, subject), [enough], [ast.Constant(least)])
    items = _call(matched_items, subject)
    for position, inner in enumerate(patterns):
        if not isinstance(inner, ast.MatchStar):
            index = ast.Constant(position if position < star else position - count)
            yield from _tests(inner, ast.Subscript(items, index, ast.Load()), captures)
        elif inner.name:
            span = ast.Slice(ast.Constant(star), ast.Constant(star + 1 - count or None))
            captures.append((inner.name, _call(list, ast.Subscript(items, span, ast.Load()))))
