"""An argument with no axes, such as a reduction's result, stands for the number that it holds.

It stays an array where it is indexed, as in `total[()] = 0`, or given to an atomic or a helper.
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
    body = frame.source.body
    nodes = (node for statement in body for node in ast.walk(statement))
    updates = [n for n in nodes if isinstance(n, ast.AugAssign) and ast.unparse(n.target) == name]
    if (stores := Counter(scopes.assigned(body))[name]) and stores == len(updates):
        raise frame.error(
            updates[0],
            f"{name!r} is an array with no axes, which this would change in Python",
            f"write {name} = {name} + ... for a new number, or {name}[()] += ... for the array",
        )
    return as_number(frame, value) if stores else value
