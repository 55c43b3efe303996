"""An argument with no axes, such as a reduction's result, stands for the number that it holds.

It stays an array where it is indexed, as in `total[()] = 0`, or given to an atomic or a helper.
`x[i, ...]` of a vector is such an array too, there and in a variable that is assigned only once.
"""

import ast
from collections import Counter

from offload_compiler.frontend import arrays, scopes
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.values import AnyValue, View


def as_number(frame: Frame, value: AnyValue) -> AnyValue:
    return arrays.read(frame, value) if isinstance(value, View) else value


def may_write(builtin: str | None) -> bool:
    """Whether the function of that name, or with None the user's own, takes the array itself."""
    return builtin is None or "atomic" in builtin


def as_parameter(frame: Frame, name: str, value: AnyValue) -> AnyValue:
    """A parameter that is assigned starts as a number, since it meets others where paths merge."""
    if not isinstance(value, View) or value.shape or value.dtype.names:
        return value
    stores, updates = _changes(frame, name)
    if stores and stores == len(updates):
        raise _cannot_update(frame, name, updates[0])
    return as_number(frame, value) if stores else value


def has_ellipsis(node: ast.expr) -> bool:
    parts = getattr(node.slice, "elts", [node.slice]) if isinstance(node, ast.Subscript) else []
    return any(isinstance(part, ast.Constant) and part.value is ... for part in parts)


def keep_views(frame: Frame, target: ast.expr, value: ast.expr) -> None:
    """For an assignment that is about to be evaluated."""
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        if not any(isinstance(part, ast.Starred) for part in (*target.elts, *value.elts)):
            for pair in zip(target.elts, value.elts, strict=False):
                keep_views(frame, *pair)
    elif isinstance(target, ast.Name) and has_ellipsis(value):
        frame.kept_as_arrays.add(value)


def as_variable(frame: Frame, name: str, value: AnyValue) -> AnyValue:
    """As for a parameter, but that this assignment is one of the variable's own."""
    if not isinstance(value, View) or value.shape or value.dtype.names:
        return value
    stores, updates = _changes(frame, name)
    if updates:
        raise _cannot_update(frame, name, updates[0])
    stores += name in scopes.parameters(frame.source.definition.args)
    return as_number(frame, value) if stores > 1 else value


def _changes(frame: Frame, name: str) -> tuple[int, list[ast.AugAssign]]:
    """How many statements assign it, and those of them that are as `+=`."""
    body = frame.source.body
    nodes = (node for statement in body for node in ast.walk(statement))
    updates = [n for n in nodes if isinstance(n, ast.AugAssign) and ast.unparse(n.target) == name]
    return Counter(scopes.assigned(body))[name], updates


def _cannot_update(frame: Frame, name: str, update: ast.AugAssign) -> Exception:
    return frame.error(
        update,
        f"{name!r} is an array with no axes, which this would change in Python",
        f"write {name} = {name} + ... for a new number, or {name}[()] += ... for the array",
    )
