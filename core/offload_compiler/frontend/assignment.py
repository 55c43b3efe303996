"""Assigning a value to a name, an item, an attribute or several of those."""

import ast

from offload_compiler.frontend import axisless, fitting, members, numba_rules, overflow
from offload_compiler.frontend.expressions import evaluate, item_at
from offload_compiler.frontend.frame import Binding, Frame
from offload_compiler.frontend.kinds import closures, lists
from offload_compiler.frontend.list_types import List, known_items
from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.values import AnyValue, integer
from offload_compiler.stdlib import sequences


def store(frame: Frame, target: ast.expr, value: AnyValue) -> None:
    with frame.at(target):
        if not isinstance(target, ast.Name):  # an earlier target may have been one
            frame.prepare_to_catch()
        if isinstance(target, ast.Name):
            value = numba_rules.assigned(frame, target.id, value) if frame.numba else value
            value = axisless.as_variable(frame, target.id, value)
            value = overflow.assigned(frame, target.id, value)
            frame.variables[target.id] = Binding(closures.on_store(frame, value), target)
        elif isinstance(target, ast.Subscript):
            item_at(frame, target).set(value)
        elif isinstance(target, ast.Attribute):
            holder = evaluate(frame, target.value)
            with fitting.storing(frame, value):
                members.set_attribute(frame, holder, target.attr, value)
        elif isinstance(target, ast.Tuple | ast.List):
            _unpack(frame, target.elts, value)


def _unpack(frame: Frame, targets: list[ast.expr], value: AnyValue) -> None:
    star = next((n for n, t in enumerate(targets) if isinstance(t, ast.Starred)), None)
    if star is not None and isinstance(value, List) and known_items(value) is None:
        after = len(targets) - star - 1
        items = list(
            members.unpack(
                frame, frame.call_unnoted(sequences.starred, value, integer(star), integer(after))
            )
        )
        star = None
    else:
        items = list(members.unpack(frame, value, len(targets) if star is None else None))
    if star is not None and len(items) >= len(targets) - 1:
        rest = slice(star, star + len(items) - len(targets) + 1)
        items[rest] = [lists.make(frame, items[rest])]
    if len(items) != len(targets):
        raise Refusal(f"cannot unpack {len(items)} values into {len(targets)} names")
    for target, item in zip(targets, items, strict=True):
        store(frame, target.value if isinstance(target, ast.Starred) else target, item)
