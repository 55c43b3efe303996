"""Expressions."""

import ast
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from offload_compiler import ir
from offload_compiler.api.callables import builtin_name
from offload_compiler.api.freezing import Unreadable
from offload_compiler.frontend import (
    arrays,
    axisless,
    calls,
    classes,
    dispatch,
    fitting,
    members,
    mixed,
    numba_rules,
    overflow,
    scopes,
)
from offload_compiler.frontend.constants import from_python
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Binding, Frame, Unreachable
from offload_compiler.frontend.kinds import closures, dicts, lists, sets, tables
from offload_compiler.frontend.kinds.protocol import kind_of
from offload_compiler.frontend.list_types import List, as_it_stands, known_items
from offload_compiler.frontend.loops import Generator
from offload_compiler.frontend.merge import all_or_any, choose, present
from offload_compiler.frontend.messages import Text, parts_of
from offload_compiler.frontend.ndarrays import indexing, memory_order
from offload_compiler.frontend.operator_names import BINARY_NAMES, COMPARISON_NAMES, UNARY_NAMES
from offload_compiler.frontend.refusals import Refusal, unusable
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Bounds,
    Flat,
    Key,
    Lookup,
    MaybeBound,
    Slice,
    Static,
    Struct,
    View,
    as_tuple,
    is_none,
    shape_of,
)
from offload_compiler.ir.types import WEAK_BOOL
from offload_compiler.stdlib import sequences

_UNSUPPORTED: dict[type, tuple[str, str]] = {
    ast.Yield: ("yield", "write results to an array"),
    ast.YieldFrom: ("yield", "write results to an array"),
    ast.Await: ("await", "a kernel and its helpers are plain functions"),
}
_CONSUMERS = (
    *(
        f"builtins.{name}"
        for name in ("sum", "min", "max", "any", "all", "tuple", "list", "set", "dict", "sorted")
    ),
    "math.prod",
)


ITERATORS: dict[str, Callable[[Frame, ast.Call], Generator]] = {}
"""`zip` and its like, for the calls that take their items at once."""


def evaluate(frame: Frame, node: ast.expr) -> AnyValue:
    with frame.at(node):
        if (translate := TRANSLATORS.get(type(node))) is None:
            what, cure = _UNSUPPORTED.get(type(node), ("this expression", "simplify it"))
            raise Refusal(f"{what} cannot be used in a kernel", cure)
        value = translate(frame, node)
        if node not in frame.kept_as_arrays:
            value = axisless.as_number(frame, value)
        if frame.numba:
            value = numba_rules.typed(frame, value)
        if frame.unit.interpreted:
            frame.note(value=as_it_stands(value))
        return value


def test(frame: Frame, node: ast.expr) -> ir.Value:
    """Evaluate a condition. Unlike values, the operands of `and` and `or` may differ in type."""
    with frame.at(node):
        if isinstance(node, ast.BoolOp):
            operands = [lambda n=operand: test(frame, n) for operand in node.values]
            result = all_or_any(frame, operands, is_and=isinstance(node.op, ast.And))
        else:
            result = truth(frame, evaluate(frame, node))
        return frame.builder.cast(result, WEAK_BOOL)


def is_literal(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return is_literal(node.right) and is_literal(node.left)
    return (
        is_literal(node.operand)
        if isinstance(node, ast.UnaryOp)
        else isinstance(node, ast.Constant)
    )


def _constant(frame: Frame, node: ast.Constant) -> AnyValue:
    if isinstance(node.value, bytes) or node.value is ...:
        raise Refusal(f"{node.value!r} cannot be used in a kernel", "use numbers and : for slices")
    return from_python(node.value)


def captured(frame: Frame, node: ast.expr) -> AnyValue | None:
    """The value of a name from outside, or of attributes of one, if the snapshot has it."""
    chain: tuple[str, ...] = ()
    while isinstance(node, ast.Attribute):
        chain, node = (node.attr, *chain), node.value
    if not isinstance(node, ast.Name) or node.id in frame.local_names:
        return None
    if (chain := (node.id, *chain)) not in frame.scope.values:
        return None
    item = frame.scope.values[chain]
    is_other_array = hasattr(item, "__dlpack__") and not isinstance(item, type)
    is_undefined = isinstance(item, Unreadable) and not item.cure
    if is_undefined or (is_other_array and type(item) is not np.ndarray):
        raise unusable(Static(item), "")
    return from_python(item)


def _name(frame: Frame, node: ast.Name) -> AnyValue:
    if node.id not in frame.local_names:
        if (value := captured(frame, node)) is None:
            raise Refusal(f"cannot read {node.id!r} here", "assign it to a local name first")
        return value
    if (binding := frame.variables.get(node.id)) is None:
        # A loop's first translation gets here before it has seen what later rounds assign.
        frame.unbound_reads.append(node)
        frame.builder.reachable = False
        raise Unreachable
    if isinstance(binding.value, MaybeBound):
        is_unbound = frame.builder.op("not", binding.value.is_bound)
        frame.fail_if(is_unbound, "UnboundLocalError", f"{node.id!r} has no value on this path")
        return closures.on_read(frame, binding.value.value)
    return closures.on_read(frame, binding.value)


def _attribute(frame: Frame, node: ast.Attribute) -> AnyValue:
    if (value := captured(frame, node)) is not None:
        return value
    found = members.get_attribute(frame, evaluate(frame, node.value), node.attr)
    if isinstance(found, Flat) and node not in frame.consumed:  # it would remember its place
        raise Refusal(".flat can only be indexed or looped over", "keep .ravel() instead")
    return found


def evaluate_for_items(frame: Frame, node: ast.expr) -> AnyValue:
    """What is about to be indexed or looped over."""
    if isinstance(node, ast.Attribute):
        frame.consumed.add(node)
    frame.kept_as_arrays.add(node)
    return present(frame, evaluate(frame, node))


def keys(frame: Frame, node: ast.expr, holder: AnyValue) -> Sequence[Key]:
    """What stands between square brackets. A dict's is one value, whatever it is."""
    if kind_of(holder).takes_one_key:
        return [evaluate(frame, node)]
    found: list[Key] = []
    gap, rank = None, len(shape_of(holder))
    for part in node.elts if isinstance(node, ast.Tuple) else [node]:
        if isinstance(part, ast.Constant) and part.value is ... and rank and gap is None:
            gap = len(found)
            continue
        if isinstance(part, ast.Slice):
            written = (part.lower, part.upper, part.step)
            found.append(Bounds(items=tuple(evaluate(frame, b) if b else NONE for b in written)))
            continue
        for value in sequence(frame, [part]):
            value = present(frame, value)
            if isinstance(value, ir.Value) and value.type.is_float:
                name = ir.types.plain(value.type)
                problem = f"an index must be an integer, not {name}"
                raise frame.error(part, problem, "use // to divide integers, or convert with int()")
            is_tuple = isinstance(value, Struct) and issubclass(value.kind, tuple) and part is node
            found += members.unpack(frame, value) if is_tuple else [value]
    found = [
        Slice(*(None if is_none(b) else b for b in key.items)) if isinstance(key, Bounds) else key
        for key in found
    ]
    return found if gap is None else indexing.with_an_ellipsis(found, gap, rank)


class Item(NamedTuple):
    """A subscript whose parts have been evaluated."""

    get: Callable[[], AnyValue]
    set: Callable[[AnyValue], None]
    is_view: Callable[[AnyValue], bool] = lambda _: False
    """Whether what `get` gave is the holder's own memory, so that there is nothing to set."""


def item_at(frame: Frame, node: ast.Subscript) -> Item:
    holder = evaluate_for_items(frame, node.value)
    own = [n for n in ("__getitem__", "__setitem__") if classes.special(frame, holder, n)]
    if not (own and isinstance(holder, Struct)):
        place = keys(frame, node.slice, holder)

        def store(value: AnyValue) -> None:
            with fitting.storing(frame, value):
                members.set_item(frame, holder, place, value)

        def load() -> AnyValue:
            is_kept = node in frame.kept_as_arrays and axisless.has_ellipsis(node)
            if is_kept and not frame.numba and indexing.takes_one_element(holder, place):
                return arrays.subview(frame, holder, place)
            got = members.get_item(frame, holder, place)
            if not isinstance(holder, View):
                return got
            indices = [key for key in place if isinstance(key, View)]
            return memory_order.of_operator(frame, got, [holder, *indices])

        return Item(load, store, lambda got: kind_of(holder).is_part_of(holder, got))
    if any(isinstance(part, ast.Slice) for part in getattr(node.slice, "elts", [node.slice])):
        raise classes.unmodelled(holder.kind, f"{own[0]} with a slice", "pass it numbers")
    key = evaluate(frame, node.slice)

    def get() -> AnyValue:
        found = classes.call_special(frame, "__getitem__", holder, key)
        return found or members.get_item(frame, holder, [key])

    def set(value: AnyValue) -> None:
        if classes.call_special(frame, "__setitem__", holder, key, value) is None:
            members.set_item(frame, holder, [key], value)

    return Item(get, set)


def _subscript(frame: Frame, node: ast.Subscript) -> AnyValue:
    return item_at(frame, node).get()


def sequence(frame: Frame, nodes: Sequence[ast.expr]) -> list[AnyValue]:
    values: list[AnyValue] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            frame.consumed.add(node.value)
            values += members.unpack(frame, evaluate(frame, node.value))
        else:
            values.append(evaluate(frame, node))
    return values


def _tuple(frame: Frame, node: ast.Tuple) -> AnyValue:
    return as_tuple(*sequence(frame, node.elts))


def _list(frame: Frame, node: ast.List) -> AnyValue:
    items: list[AnyValue] = []
    for at, part in enumerate(node.elts):
        if not isinstance(part, ast.Starred):
            items.append(evaluate(frame, part))
            continue
        frame.consumed.add(part.value)
        value = evaluate(frame, part.value)
        if isinstance(value, List) and known_items(value) is None:
            return _grown(frame, lists.make(frame, items), value, node.elts[at + 1 :])
        items += members.unpack(frame, value)
    return lists.make(frame, items)


def _grown(frame: Frame, made: List, first: AnyValue, rest: Sequence[ast.expr]) -> AnyValue:
    """A list display, from the first part whose length is known only at run time."""
    frame.call_unnoted(sequences.OF_LISTS["extend"], made, first)
    for part in rest:
        if isinstance(part, ast.Starred):
            frame.call_unnoted(sequences.OF_LISTS["extend"], made, evaluate(frame, part.value))
        else:
            lists.append(frame, made, evaluate(frame, part))
    return made


def _set(frame: Frame, node: ast.Set) -> AnyValue:
    return sets.make(frame, sequence(frame, node.elts))


def _dict(frame: Frame, node: ast.Dict) -> AnyValue:
    pairs = []
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            raise Refusal("** cannot make a new dict in a kernel", "name each key")
        pairs.append((evaluate(frame, key), evaluate(frame, value)))
    return dicts.make(frame, pairs)


def _lambda(frame: Frame, node: ast.Lambda) -> AnyValue:
    return closures.define(frame, node, lambda default: evaluate(frame, default))


def _binary(frame: Frame, node: ast.BinOp) -> AnyValue:
    left, right = evaluate(frame, node.left), evaluate(frame, node.right)
    name, literal = BINARY_NAMES[type(node.op)], isinstance(left, ir.Const) and is_literal(node)
    if frame.numba:
        if name == "pow" and (power := numba_rules.whole_power(frame, left, right)) is not None:
            return power
        left, right = numba_rules.operands(frame, name, left, right)
    with overflow.as_python_does(frame, left, right):
        return dispatch.binary(frame, name, left, right, is_literal=literal)


def _unary(frame: Frame, node: ast.UnaryOp) -> AnyValue:
    if isinstance(node.op, ast.Not):
        return frame.builder.op("not", test(frame, node.operand))
    name, operand = UNARY_NAMES[type(node.op)], evaluate(frame, node.operand)
    if frame.numba:
        (operand,) = numba_rules.operands(frame, name, operand)
        return numba_rules.widened(frame, dispatch.unary(frame, name, operand))
    with overflow.as_python_does(frame, operand):
        return dispatch.unary(frame, name, operand, is_literal=is_literal(node))


def _boolean(frame: Frame, node: ast.BoolOp) -> AnyValue:
    is_and = isinstance(node.op, ast.And)

    def from_operand(position: int) -> AnyValue:
        value = evaluate(frame, node.values[position])
        if position == len(node.values) - 1:
            return value
        return _short_circuit(frame, value, lambda: from_operand(position + 1), is_and)

    return from_operand(0)


def _short_circuit(
    frame: Frame, value: AnyValue, rest: Callable[[], AnyValue], is_and: bool
) -> AnyValue:
    condition = truth(frame, value)
    if condition is value:  # then its value is known on the path that skips the rest
        value = ir.Const(condition.type, not is_and)
    arms = (rest, lambda: value)
    return choose(frame, condition, *(arms if is_and else arms[::-1]))


def _compare(frame: Frame, node: ast.Compare) -> AnyValue:
    def from_operator(position: int, left: AnyValue) -> AnyValue:
        operator, operand = node.ops[position], node.comparators[position]
        is_last = position == len(node.ops) - 1
        if is_last and isinstance(operand, ast.Set) and isinstance(operator, ast.In | ast.NotIn):
            is_in = tables.is_among(frame, left, sequence(frame, operand.elts))
            return is_in if isinstance(operator, ast.In) else frame.builder.op("not", is_in)
        right = evaluate(frame, operand)
        result = _compare_pair(frame, operator, left, right)
        if is_last:
            return result
        return _short_circuit(frame, result, lambda: from_operator(position + 1, right), True)

    return from_operator(0, evaluate(frame, node.left))


def _compare_pair(frame: Frame, operator: ast.cmpop, left: AnyValue, right: AnyValue) -> AnyValue:
    if type(operator) in COMPARISON_NAMES:
        return dispatch.compare(frame, COMPARISON_NAMES[type(operator)], left, right)
    if isinstance(operator, ast.In | ast.NotIn):
        result = dispatch.contains(frame, right, left)
    else:
        result = dispatch.is_identical(frame, left, right)
    return result if isinstance(operator, ast.In | ast.Is) else frame.builder.op("not", result)


def _conditional(frame: Frame, node: ast.IfExp) -> AnyValue:
    first, second = (lambda n=arm: evaluate(frame, n) for arm in (node.body, node.orelse))
    return choose(frame, test(frame, node.test), first, second)


def _named(frame: Frame, node: ast.NamedExpr) -> AnyValue:
    value = evaluate(frame, node.value)
    if frame.syntax.defines_functions and node.target.id in scopes.cells(frame.source.body):
        problem = f":= cannot assign to {node.target.id!r}, which a nested function reads"
        raise Refusal(problem, "use an assignment statement")
    frame.variables[node.target.id] = Binding(closures.on_store(frame, value), node)
    frame.prepare_to_catch()
    return value


def arguments(frame: Frame, node: ast.Call) -> tuple[list[AnyValue], dict[str, AnyValue]]:
    args = sequence(frame, node.args)
    kwargs: dict[str, AnyValue] = {}
    for keyword in node.keywords:
        value = evaluate(frame, keyword.value)
        given = Lookup((keyword.arg,), (value,)) if keyword.arg else value
        if not (isinstance(given, Lookup) and all(type(key) is str for key in given.kind)):
            raise Refusal("** takes a dict whose keys are text", "name each argument")
        if repeated := kwargs.keys() & given.kind:
            raise Refusal(f"the argument {repeated.pop()!r} is given twice")
        kwargs.update(zip(given.kind, given.items, strict=True))
    return args, kwargs


def _is_made_ahead(call: ast.Call) -> bool:
    """Whether its first argument is a list that a later one could see, or spoil, being made."""
    later = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
    return any(isinstance(first, ast.ListComp) for first in call.args[:1]) and any(
        isinstance(node, ast.Call | ast.NamedExpr | ast.Subscript)
        for argument in later
        for node in ast.walk(argument)
    )


def _call(frame: Frame, node: ast.Call) -> AnyValue:
    callee = node.func
    with frame.at(callee):
        is_method = isinstance(callee, ast.Attribute) and captured(frame, callee) is None
    if is_method and isinstance(callee, ast.Attribute):
        receiver = present(frame, evaluate(frame, callee.value))
        if callee.attr in ("extend", "update") and not isinstance(receiver, Struct | Static):
            # A list is whole before the receiver changes, whereas a generator sees each change.
            frame.consumed.update(arg for arg in node.args if not isinstance(arg, ast.ListComp))
        args, kwargs = arguments(frame, node)
        result = calls.call_method(frame, receiver, callee.attr, args, kwargs)
        if not isinstance(receiver, View):
            return result
        return memory_order.of_call(frame, callee.attr, result, [receiver, *args], callee.value)
    function = evaluate(frame, callee)
    name = builtin_name(function.item) if isinstance(function, Static) else None
    if name in ITERATORS and node in frame.consumed:
        return Static(ITERATORS[name](frame, node))
    if axisless.may_write(name):
        frame.kept_as_arrays.update(node.args, (keyword.value for keyword in node.keywords))
    if name in _CONSUMERS and not _is_made_ahead(node):
        frame.consumed.update(node.args[:1])
    args, kwargs = arguments(frame, node)
    if not (name and isinstance(function, Static)):
        return calls.call_value(frame, function, args, kwargs)
    if frame.numba:
        args = numba_rules.arguments(frame, function.item, name, args)
    result = calls.call_value(frame, function, args, kwargs)
    if name.startswith("numpy.") or name in ("builtins.abs", "builtins.sum", "builtins.pow"):
        first = next(iter(node.args), None)
        memory_order.of_call(frame, name, result, [*args, *kwargs.values()], first)
    return numba_rules.result(frame, name, args, result) if frame.numba else result


def _f_string(frame: Frame, node: ast.JoinedStr) -> AnyValue:
    parts: list[Any] = []
    for piece in node.values:
        if not isinstance(piece, ast.FormattedValue):
            parts += parts_of(evaluate(frame, piece))
            continue
        spec = parts_of(evaluate(frame, piece.format_spec)) if piece.format_spec else []
        if not all(isinstance(part, str) for part in spec):
            raise Refusal("a format must be known at compile time")
        conversion = chr(piece.conversion) if piece.conversion >= 0 else ""
        parts += parts_of(
            mixed.plain(frame, evaluate(frame, piece.value)), conversion, "".join(spec)
        )
    return Static(Text(parts))


TRANSLATORS: dict[type, Callable[[Frame, Any], AnyValue]] = {
    ast.Constant: _constant,
    ast.Name: _name,
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Tuple: _tuple,
    ast.List: _list,
    ast.Set: _set,
    ast.Dict: _dict,
    ast.Lambda: _lambda,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.NamedExpr: _named,
    ast.Call: _call,
    ast.JoinedStr: _f_string,
}
