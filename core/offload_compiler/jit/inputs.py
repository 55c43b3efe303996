"""Brings into a region what no kernel takes: the attributes of objects, and containers of numbers.

Each gives another outline, whose inputs are one step plainer, and the code around its run.
"""

import ast
import inspect
import operator
import sys
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from offload.errors import LaunchError
from offload.launch.arguments import Arguments
from offload.launch.signature import contents, field_names
from offload.remembering import remember
from offload.runtime.array import Array
from offload.runtime.host_arrays import is_writeable
from offload_compiler.api.callables import is_constant
from offload_compiler.api.numba_names import scalar_type
from offload_compiler.jit import flow
from offload_compiler.jit.loans import Loan, of_contents
from offload_compiler.jit.methods import with_methods
from offload_compiler.jit.numba_dialect import is_typed_container
from offload_compiler.jit.outlines import Outline
from offload_compiler.jit.results import KEPT
from offload_compiler.jit.syntax import (
    DOT,
    PREFIX,
    SCOPES,
    clone,
    expression,
    find,
    replaced,
    statements,
    walk,
)
from offload_compiler.stdlib.results import CLASSES, NONE

Values = tuple[Any, ...]
Run = Callable[[Any, Values], list[Any] | None]
"""Takes the place and the inputs. Gives the exit and the outputs, or None for Python to run it."""

UNBOUND: Any = type("Unbound", (), {})()
"""For an input that has no value yet."""
_NUMBERS = frozenset(CLASSES[1:NONE])
_MOST_ITEMS_AS_TUPLE = 64


def adapted(outline: Outline, values: Values, region_of: Callable[[Outline], Run]) -> Run | None:
    """None if there is nothing to adapt."""
    for position, (name, value) in enumerate(zip(outline.inputs, values, strict=True)):
        if value is UNBOUND:
            return _without(outline, position, region_of)
        if _is_taken(value) or name in flow.assigns(*outline.body):
            continue
        if (other := with_methods(outline, name, value)) is not None:
            return _by_methods(outline, position, value, *other, region_of)
        if (members := _members_used(outline, name, value)) is not None:
            return _unpacking(outline, position, members, region_of)
        if is_typed_container(value):
            return _untyping(outline, position, region_of)
        if type(value) in (list, set, dict):
            return _copying(outline, position, region_of)
    return None


def _is_taken(value: Any) -> bool:
    try:
        Arguments("", is_constant).add("", value)
    except LaunchError:
        return isinstance(value, np.ndarray | int)  # the launch will say what is wrong with it
    return True


def _others(items: Sequence[Any], position: int) -> tuple[Any, ...]:
    return (*items[:position], *items[position + 1 :])


def _without(outline: Outline, position: int, region_of: Callable[[Outline], Run]) -> Run:
    """The region may never read it, as where one test guards both its assignment and its use."""
    name, body = outline.inputs[position], outline.body
    outline = outline._replace(inputs=_others(outline.inputs, position))

    def change(node: Any) -> Any:
        is_it = isinstance(node, ast.Name) and node.id == name
        return expression(f"{PREFIX}lacking_{name}()", node) if is_it else None

    is_only_read = name not in flow.assigns(*body) and not any(
        isinstance(node, SCOPES) and name in ast.unparse(node) for node in walk(body)
    )
    if is_only_read and name in outline.around.locals:
        text = f"def {PREFIX}lacking_{name}(): raise UnboundLocalError('{name} has no value')"
        prologue = statements(text, outline.first) + outline.prologue
        outline = outline._replace(prologue=prologue, body=clone(body, change))
    run = region_of(outline)
    return lambda place, values: run(place, _others(values, position))


def _by_methods(
    outline: Outline,
    position: int,
    first: Any,
    nested: Outline,
    names: frozenset[str],
    region_of: Callable[[Outline], Run],
) -> Run:
    """Another instance may hide a method, and the class may get a new one."""
    methods_of = operator.attrgetter(*names)
    methods, run, others = methods_of(type(first)), region_of(nested), dict[Hashable, Run]()

    def checked(place: Any, values: Values) -> list[Any] | None:
        holder = values[position]
        found, own = methods_of(type(holder)), getattr(holder, "__dict__", ())
        if found == methods and names.isdisjoint(own):
            return run(place, values)
        key = found, names.intersection(own)
        return (others.get(key) or remember(others, key, region_of(outline)))(place, values)

    return checked


def _uses(outline: Outline, name: str) -> list[tuple[ast.AST, ast.Name]]:
    """Each mention, after the node that holds it."""
    return [
        (node, child)
        for node in walk([*outline.prologue, *outline.body])
        for child in ast.iter_child_nodes(node)
        if isinstance(child, ast.Name) and child.id == name
    ]


def _members_used(outline: Outline, name: str, value: Any) -> dict[ast.AST, str] | None:
    """If it is only ever `name.member`, or for a dict `name["member"]`."""
    found: dict[ast.AST, str] = {}
    for holder, mention in _uses(outline, name):
        if isinstance(getattr(holder, "ctx", None), ast.Del):
            return None
        if isinstance(holder, ast.Attribute) and _is_data(value, holder):
            found[holder] = holder.attr
        elif type(value) is dict and isinstance(holder, ast.Subscript) and holder.value is mention:
            key = getattr(holder.slice, "value", None)
            if not (isinstance(key, str) and f"_{key}".isidentifier() and key in value):
                return None
            found[holder] = key
        else:
            return None
    return found


def _is_data(holder: Any, node: ast.Attribute) -> bool:
    """Whether reading it once, and writing it at the end, runs none of the class's code."""
    exists = inspect.getattr_static(holder, node.attr, UNBOUND) is not UNBOUND
    is_stored = not isinstance(node.ctx, ast.Load)
    return exists and is_plain_attribute(type(holder), node.attr, is_stored=is_stored)


def is_plain_attribute(kind: Any, name: str, *, is_stored: bool) -> bool:
    if is_stored and kind.__setattr__ not in (
        object.__setattr__,
        types.SimpleNamespace.__setattr__,
    ):
        return False
    of_class = inspect.getattr_static(kind, name, None)
    is_field = isinstance(of_class, types.MemberDescriptorType) or (
        not is_stored and name in getattr(kind, "_fields", ())
    )
    return is_field or not hasattr(of_class, "__get__")


def _unpacking(
    outline: Outline,
    position: int,
    uses: dict[ast.AST, str],
    region_of: Callable[[Outline], Run],
) -> Run:
    root = outline.inputs[position]
    names = {member: f"{root}{DOT}{member}" for member in uses.values()}
    is_dict = any(isinstance(node, ast.Subscript) for node in uses)
    read, write = (dict.__getitem__, dict.__setitem__) if is_dict else (getattr, setattr)

    def change(node: Any) -> Any:
        return (
            ast.copy_location(ast.Name(names[uses[node]], node.ctx), node) if node in uses else None
        )

    body = clone(outline.body, change)
    stored = [member for member, name in names.items() if name in flow.assigns(*body)]
    new = frozenset(names[member] for member in stored)
    run = region_of(
        outline._replace(
            prologue=clone(outline.prologue, change),
            body=body,
            inputs=(*_others(outline.inputs, position), *names.values()),
            outputs=(*outline.outputs, *(names[member] for member in stored)),
            needed=tuple(each | new for each in outline.needed),
            eager=outline.eager | new,
        )
    )
    first, loan = 1 + len(outline.outputs), Loan(frozenset(names), frozenset(stored))
    loan = of_contents(is_changed=bool(stored)) if is_dict else loan

    def unpacked(place: Any, values: Values) -> list[Any] | None:
        holder, others = values[position], _others(values, position)
        try:
            members = [read(holder, member) for member in names]
        except (AttributeError, KeyError):
            return None
        if (taken := loan.run(holder, run, place, (*others, *members))) is not None and stored:
            for member, value in zip(stored, taken[first:], strict=False):
                if value is not KEPT:
                    write(holder, member, value)
            del taken[first : first + len(stored)]
        return taken

    return unpacked


def _is_read_only(holder: ast.AST, mention: ast.Name, outline: Outline) -> bool:
    if isinstance(holder, ast.Subscript):
        return isinstance(holder.ctx, ast.Load)
    if isinstance(holder, ast.Attribute):
        return holder.attr in ("get", "items", "keys", "values", "index", "count")
    is_loop = isinstance(holder, ast.For | ast.comprehension) and holder.iter is mention
    return (
        is_loop
        or isinstance(holder, ast.Compare)
        or bool(outline.around.builtin(holder).startswith(("builtins", "numpy", "math")))
    )


def _serves_as_tuple(outline: Outline, uses: Sequence[tuple[ast.AST, ast.Name]]) -> bool:
    """Not as an index or beside another list, nor where a slice of it may be kept."""
    nodes = list(walk([*outline.prologue, *outline.body]))
    consumed = {node.iter for node in nodes if isinstance(node, ast.For | ast.comprehension)}
    consumed |= {each for node in nodes if outline.around.builtin(node) for each in node.args}
    for holder, mention in uses:
        if isinstance(holder, ast.Subscript):
            if holder.slice is mention or (
                type(holder.slice) is ast.Slice and holder not in consumed
            ):
                return False
        elif isinstance(holder, ast.Compare):
            if any(isinstance(op, ast.Eq | ast.NotEq) for op in holder.ops):
                return False
        elif outline.around.callee(holder) in (isinstance, type):
            return False
    return True


def _copying(outline: Outline, position: int, region_of: Callable[[Outline], Run]) -> Run:
    """The kernel works on a copy of its own, which then replaces the contents."""
    name, runs = outline.inputs[position], dict[Hashable, Run]()
    uses = _uses(outline, name)
    calls = {call.func for call in find(ast.Call, outline.body)}
    rest = [use for use in uses if getattr(use[0], "attr", "") != "append" or use[0] not in calls]
    only_appends = not rest
    only_grows = all(
        outline.around.callee(node) in (len, sum, any, all, sorted)
        if isinstance(node, ast.Call)
        else _is_read_only(node, mention, outline)
        for node, mention in rest
    )
    is_changed = not all(_is_read_only(*use, outline) for use in uses)
    first, as_tuple = 1 + len(outline.outputs), region_of(outline)
    loan, may_be_tuple = of_contents(is_changed=is_changed), _serves_as_tuple(outline, uses)

    def is_by_item(use: tuple[Any, ast.Name]) -> bool:
        holder, mention = use
        if isinstance(holder, ast.Subscript) and holder.value is mention:
            return isinstance(holder.ctx, ast.Load) and not isinstance(holder.slice, ast.Slice)
        return outline.around.callee(holder) is len

    def region_for(kind: type, classes: Sequence[type]) -> Run:
        columns = [f"{name}{DOT}{number}" for number in range(len(classes))]
        items = [
            f"{each.__name__}({column}[k])" if each.__module__ == "builtins" else f"{column}[k]"
            for each, column in zip(classes, columns, strict=True)
        ]
        if kind is list and classes and all(map(is_by_item, uses)):
            return region_of(_by_item(outline, position, classes[0]))
        inside = f"{': '.join(items)} for k in range(len({columns[0]}))" if items else ""
        text = f"[{inside}]" if kind is list else f"{{{inside}}}" if items else f"{kind.__name__}()"
        changed = frozenset([name] * is_changed)
        return region_of(
            outline._replace(
                prologue=statements(f"{name} = {text}", outline.first) + outline.prologue,
                inputs=(*_others(outline.inputs, position), *columns),
                outputs=(*outline.outputs, *changed),
                needed=tuple(each | changed for each in outline.needed),
            )
        )

    def copied(place: Any, values: Values) -> list[Any] | None:
        container, others = values[position], _others(values, position)
        if is_changed and outline.is_in_try:
            return None
        parts = [container, container.values()] if type(container) is dict else [container]
        parts = [] if only_appends or not container else parts
        classes = [set(map(type, part)) for part in parts]
        if not all(len(each) == 1 and each <= _NUMBERS for each in classes):
            is_short = type(container) is list and len(container) <= _MOST_ITEMS_AS_TUPLE
            if is_changed or not (is_short and may_be_tuple):
                return None
            given = (*others[:position], tuple(container), *others[position:])
            return loan.run(container, as_tuple, place, given)
        kinds = tuple(each.pop() for each in classes)
        try:
            columns = [place.column(*each) for each in zip(parts, kinds, strict=True)]
        except OverflowError:
            return None
        if kinds not in runs:
            runs[kinds] = region_for(type(container), kinds)
        taken = loan.run(container, runs[kinds], place, (*others, *columns))
        if taken is not None and is_changed and (new := taken.pop(first)) is not KEPT:
            if only_grows:  # its own items keep their class, whatever they met in the copy
                container.extend(new if only_appends else new[len(container) :])
            else:
                container.clear()
                (container.extend if type(container) is list else container.update)(new)
            if not only_appends:
                taken[1:] = [_with_original(each, new, container) for each in taken[1:]]
        return taken

    return copied


def _with_original(value: Any, copy: Any, original: Any) -> Any:
    """An output may be the kernel's copy of a container, or hold it."""
    if value is copy:
        return original
    if type(value) is tuple:
        return tuple(_with_original(item, copy, original) for item in value)
    if type(value) in (list, dict):
        for key, item in list(value.items() if type(value) is dict else enumerate(value)):
            if type(item) not in _NUMBERS:
                value[key] = _with_original(item, copy, original)
    return value


def _untyping(outline: Outline, position: int, region_of: Callable[[Outline], Run]) -> Run:
    """One of Numba's typed containers goes in as Python's, with items of its types."""
    run, uses = region_of(outline), _uses(outline, outline.inputs[position])
    is_changed = not all(_is_read_only(*use, outline) for use in uses)
    loan = of_contents(is_changed=is_changed)

    def items_of(items: Any, kind: Any) -> list[Any]:
        return list(items if (number := scalar_type(kind)) is None else map(number, items))

    def untyped(place: Any, values: Values) -> list[Any] | None:
        typed = values[position]
        kind = sys.modules["numba"].typeof(typed) if len(typed) else None
        own: Any = items_of(typed, getattr(kind, "dtype", None)) if kind else []
        if hasattr(typed, "keys"):
            keys = items_of(typed, kind.key_type) if kind else []
            own = dict(
                zip(keys, items_of(typed.values(), kind.value_type) if kind else [], strict=True)
            )
        taken = loan.run(typed, run, place, (*values[:position], own, *values[position + 1 :]))
        if taken is not None and is_changed:
            if kind:
                typed.clear()
            for item in own.items() if type(own) is dict else own:
                typed.__setitem__(*item) if type(own) is dict else typed.append(item)
        return taken

    return untyped


def _by_item(outline: Outline, position: int, kind: type) -> Outline:
    """An array stands for a list that is only indexed, so the loop may still be parallel."""
    name = outline.inputs[position]

    def change(node: Any) -> Any:
        if not (isinstance(node, ast.Subscript) and getattr(node.value, "id", "") == name):
            return None
        item = replaced(node, value=clone(node.value), slice=clone(node.slice, change))
        is_pythons = kind.__module__ == "builtins"
        return expression(f"{kind.__name__}(X)", node, X=item) if is_pythons else item

    inputs = (*_others(outline.inputs, position), name)
    body, prologue = clone(outline.body, change), clone(outline.prologue, change)
    return outline._replace(prologue=prologue, body=body, inputs=inputs)


def types_of(values: Values) -> Hashable:
    """All that a kernel's code, or its refusal, may rest on."""
    return tuple(map(_type_of, values))


def _type_of(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, is_writeable(value)
    if isinstance(value, int):
        return type(value), value.bit_length() < 64
    if type(value) is Array:
        return value.dtype, value.ndim
    if isinstance(value, tuple) or field_names(type(value)) is not None:
        return type(value), types_of(contents(value))
    return value if is_constant(value) else type(value)
