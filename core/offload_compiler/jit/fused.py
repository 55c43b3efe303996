"""Runs a formula: in one sweep if its operands are large arrays, and else as Python would."""

import ast
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from offload.races.placement import Footing
from offload.runtime.host_arrays import HostArray
from offload_compiler.algorithms import views
from offload_compiler.algorithms.elementwise.expressions import WEAK
from offload_compiler.jit import sweeps
from offload_compiler.jit.formulas import CONSTANT, LEAF, MASKED, Formula, name_of
from offload_compiler.jit.numba_arithmetic import agrees_with_numpy
from offload_compiler.jit.places import Place, broadcast_size
from offload_compiler.jit.plans import Plan, Repeat, kind_of, overlapping_among, written_out
from offload_compiler.jit.report import PARALLEL, PYTHON, Report
from offload_compiler.jit.sweeps import Shape, Step
from offload_compiler.jit.syntax import PREFIX, clone, literal, replaced, statements

_NUMBERS = (*WEAK, np.number, np.bool_)
_BASIC = frozenset([slice, int, type(None), type(...), np.int64])
_MOST_PLANS, _REPEATS_WORTH_SAVING = 64, 4
_WORTH_A_PLAN = 1 << 18
"""So many operations on elements repay a plan that serves once."""
_ndarray = np.ndarray
HOLDER, KEY = f"{PREFIX}holder", f"{PREFIX}key"


class Fused:
    """`statement` is the one that stores the result, on the names HOLDER, KEY and VALUE."""

    def __init__(
        self, formula: Formula, statement: ast.stmt, math_mode: str, report: Report | None
    ) -> None:
        self._formula, self._statement = formula, statement
        self._math, self._report = math_mode, report
        self._leaves = formula.leaves
        self._is_update = isinstance(statement, ast.AugAssign)
        self._steps = sum(node.operation not in (LEAF, CONSTANT, MASKED) for node in formula.nodes)
        self._steps += not isinstance(statement, ast.Return | ast.AugAssign)
        self.place_of_target: int | None = None
        """Among the leaves, if one is spelled as the target is."""
        self._plans: dict[Any, Plan | None] = {}
        self._splits: dict[tuple[int, ...], Callable[..., tuple[Any, ...]]] = {}
        self._unplanned: Any = None
        """The last key that came when there was no room for its plan."""
        self._runs = 0
        self._repeat: Repeat | None = None

    def value(self, place: Place, *leaves: Any) -> Any:
        if self._repeat and (result := self._repeat(place, leaves, None)) is not None:
            return result
        if place.may_sweep(leaves, self._steps):
            result = self._sweep(place, leaves, None)
            if result is not None:
                return result
        return self._plain(*place.seen(leaves))

    def update(self, place: Place, holder: Any, *leaves: Any) -> Any:
        """For `holder += ...`."""
        if self._repeat and self._repeat(place, (*leaves, holder), holder) is not None:
            return holder
        is_done = (
            type(holder) is _ndarray
            and place.may_sweep((holder, *leaves), self._steps)
            and self._sweep(place, (*leaves, holder), holder) is not None
        )
        return holder if is_done else self._plain(*place.seen(leaves), place.changed(holder))

    def store(self, place: Place, *leaves: Any) -> None:
        """The last two are what is stored in, and the key."""
        holder, key, given = leaves[-2], leaves[-1], leaves[:-2]
        if type(holder) is _ndarray and (target := basic_view(holder, key)) is not None:
            operands = (*given, target) if self._is_update else given
            if (at := self.place_of_target) is not None:  # which spares a test of overlap
                operands = (*operands[:at], target, *operands[at + 1 :])
            if self._repeat and self._repeat(place, operands, target) is not None:
                return
            is_large = place.may_sweep((target, *given), self._steps)
            if is_large and self._sweep(place, operands, target) is not None:
                return
        if (nodes := self._formula.nodes)[1:]:
            self._plain(*place.seen(given), place.changed(holder), *place.seen((key,)))
        else:
            place.at(holder)[key] = given[0] if given else literal(nodes[0].syntax)

    def store_where(self, place: Place, *leaves: Any) -> None:
        """For `holder[mask] = ...`. The last is the holder."""
        holder, given = leaves[-1], leaves[:-1]
        if self._repeat and self._repeat(place, given, holder) is not None:
            return
        is_large = type(holder) is _ndarray and place.may_sweep((holder,), self._steps + 1)
        if not (is_large and self._sweep(place, given, holder) is not None):
            self._plain(*place.seen(given), place.changed(holder))

    def _sweep(
        self,
        place: Place,
        leaves: Sequence[Any],
        target: HostArray | None,
        *,
        is_apart: bool = False,
        originals: Sequence[Any] | None = None,
    ) -> Any:
        """None if there is no kernel for these. Then nothing has been written.

        `originals` are the leaves, where some of these are copies.
        """
        key = tuple(
            [
                (v.shape, v.strides, v.dtype) if type(v) is _ndarray else type(v)
                for v in (*leaves, target)
            ]
        )
        try:
            plan = self._plans[key]
        except KeyError:
            if len(self._plans) >= _MOST_PLANS:  # as where arrays shrink from round to round
                is_new, self._unplanned = key != self._unplanned, key
                is_small = broadcast_size(leaves) * self._steps < _WORTH_A_PLAN
                if is_new and is_small and type(place) is Place:
                    return None
                self._plans.clear()
            plan = self._plans[key] = self._plan(place, leaves, target)
            self._note(plan)
        if plan is None or not (target is None or target.flags.writeable):
            return None
        operands = list(leaves if plan.operands is None else plan.operands(*leaves))
        if plan.operands is not None and tuple(map(kind_of, operands)) != plan.kinds:
            return None  # as a power of integers may be
        for position, allowed in plan.ranges:
            if operands[position] not in allowed:
                return None
        if target is None:
            shape, dtype, order = plan.new
            result = place.empty(shape, dtype)
            result = result if order is None else result.transpose(order)
        elif not is_apart and plan.may_fail:
            return self._sweep_aside(place, leaves, target)
        elif not is_apart and (overlapping := overlapping_among(operands, plan.arrays, target)):
            return self._sweep_apart(place, leaves, [operands[n] for n in overlapping], target)
        else:
            result = target
        operands.append(result)
        for position, order, merged in plan.reshaped:
            view = operands[position] if order is None else operands[position].transpose(order)
            operands[position] = view if merged is None else view.reshape(merged)
        place.run_in_parallel(plan.kernel, plan.grid, (), operands)
        if (type(place) is Place or place.records) and (originals or not is_apart):
            self._runs += 1
            if self._runs > 1 and not self._runs & self._runs - 1:  # ever more seldom
                given = originals or leaves
                copied = [at for at, leaf in enumerate(leaves) if leaf is not given[at]]
                self._repeat = written_out(plan, place, given, target, copied)
        return result

    def _sweep_apart(
        self, place: Place, leaves: Sequence[Any], overlapping: Sequence[Any], target: HostArray
    ) -> Any:
        """Where the sweep would change what it has yet to read."""
        are_leaves = {*map(id, overlapping)} <= {*map(id, leaves)}
        if are_leaves and sum(each.size for each in overlapping) <= target.size:
            copies = {id(each): place.copy(each) for each in overlapping}
            apart = [copies.get(id(leaf), leaf) for leaf in leaves]
            return self._sweep(place, apart, target, is_apart=True, originals=leaves)
        return self._sweep_aside(place, leaves, target)

    def _sweep_aside(self, place: Place, leaves: Sequence[Any], target: HostArray) -> Any:
        """Into a new array, so that the target stays as it is until all is computed."""
        is_whole = self._formula.mask is None
        result = place.empty(target.shape, target.dtype) if is_whole else place.copy(target)
        if self._sweep(place, leaves, result, is_apart=True) is None:
            return None
        place.at(target)[...] = result
        return target

    def _plan(self, place: Place, leaves: Sequence[Any], target: HostArray | None) -> Plan | None:
        nodes, mask = self._formula.nodes, self._formula.mask
        if (shapes := self._shapes(leaves, target)) is None:
            return None
        shape = shapes[-1] if target is None else target.shape
        size, is_late = math.prod(shape), list[bool]()
        for node, own in zip(nodes, shapes, strict=True):
            is_large = place.keeps_arrays or math.prod(own) * _REPEATS_WORTH_SAVING > size
            is_late.append(bool(node.operands and own and is_large))
        used = {len(nodes) - 1, *(() if mask is None else (mask,))}
        used.update(
            n for node, late in zip(nodes, is_late, strict=True) if late for n in node.operands
        )
        kept = [n for n in range(len(nodes)) if is_late[n] or n in used]
        given = tuple(n for n in kept if not is_late[n] and nodes[n].operation is not CONSTANT)
        split = None if list(given) == self._leaves else self._split(given)
        operands = leaves if split is None else split(*leaves)
        values, steps = dict(zip(given, operands, strict=True)), list[Step]()
        for number in kept:
            node = nodes[number]
            if is_late[number]:
                steps.append(Step(node.operation, tuple(map(kept.index, node.operands))))
            elif number not in values:
                steps.append(Step(CONSTANT, (), repr(literal(node.syntax)).replace("inf", "1e999")))
            elif type(value := values[number]) is _ndarray and value.ndim:
                steps.append(Step(LEAF, (0,), value.dtype))
            elif isinstance(value, _NUMBERS) and not isinstance(value, np.timedelta64):
                steps.append(
                    Step(LEAF, (), type(value) if type(value) in WEAK else np.result_type(value))
                )
            else:
                return None
        if self._formula.around.dialect is not None:
            kinds = [step[2] for step in steps if step.operation is LEAF]
            kinds += [
                type(literal(nodes[n].syntax)) for n in kept if nodes[n].operation is CONSTANT
            ]
            if not agrees_with_numpy(kinds):
                return None
        if not size or (formula := sweeps.typed(tuple(steps))) is None:
            return None
        at_mask, stored = None if mask is None else kept.index(mask), formula.kinds[-1]
        if at_mask is not None and formula.kinds[at_mask] != np.dtype(bool):
            return None
        if (may_fail := sweeps.may_fail(steps, formula.kinds)) and mask is not None:
            return None  # it would, for elements that the mask leaves out
        arrays = [n for n, value in enumerate(operands) if type(value) is _ndarray]
        order = self._order_of(values, shapes) if target is None else [*range(len(shape))]
        new = (
            tuple(shape[axis] for axis in order),
            stored,
            tuple(map(order.index, range(len(shape)))),
        )
        if target is None:
            target = np.empty(new[0], stored).transpose(new[2])
        elif not self._fits(steps[-1], stored, target):
            return None
        layout = sweeps.lay_out([*(operands[n] for n in arrays), target])
        places = [kept.index(number) for number in given]
        name = f"{self._formula.around.function.__name__}:{self._statement.lineno}"
        name = name if nodes[1:] else "assignment"  # so that all lines share one
        changes = zip([*arrays, len(operands)], layout.orders, layout.shapes, strict=True)
        return Plan(
            split,
            tuple(map(kind_of, operands)),
            [(places.index(at), allowed) for at, allowed in formula.ranges.items()],
            arrays,
            [change for change in changes if change[1:] != (None, None)],
            sweeps.sweep(name, tuple(steps), layout.axes, target.dtype, at_mask, self._math),
            sweeps.grid_of(layout.extents),
            (new[0], stored, None if order == sorted(order) else new[2]),
            may_fail,
        )

    def _shapes(self, leaves: Sequence[Any], target: HostArray | None) -> list[Shape] | None:
        """Of the nodes. What a mask selects from counts whole. None if NumPy must judge them."""
        nodes, mask = self._formula.nodes, self._formula.mask
        if not all(type(v) is _ndarray or isinstance(v, _NUMBERS) for v in leaves):
            return None
        given = {n: getattr(v, "shape", ()) for n, v in zip(self._leaves, leaves, strict=True)}
        shapes: list[Shape] = []
        is_whole: list[bool] = []  # whether it is an array that no mask has selected from
        for number, node in enumerate(nodes):
            own = {given.get(number, ()), *(shapes[each] for each in node.operands)} - {()}
            is_masked = node.operation is MASKED
            if is_masked and (
                target is None or [shapes[n] for n in node.operands] != [target.shape] * 2
            ):
                return None
            try:
                shapes.append(own.pop() if len(own) == 1 else np.broadcast_shapes(*own))
            except ValueError:
                return None
            is_whole.append(
                not is_masked and any([given.get(number), *(is_whole[n] for n in node.operands)])
            )
        if target is None:
            return shapes if shapes[-1] else None
        if mask is not None and (shapes[mask] != target.shape or is_whole[-1]):
            return None
        pairs = zip(shapes[-1][::-1], target.shape[::-1], strict=False)
        fits = len(shapes[-1]) <= target.ndim and all(own in (1, n) for own, n in pairs)
        return shapes if fits and target.ndim else None

    def _order_of(self, values: dict[int, Any], shapes: Sequence[Shape]) -> list[int]:
        """The result's axes from the slowest to the fastest: each step's are its operands'."""
        usual, orders = tuple(range(len(shapes[-1]))), list[Shape | None]()
        for number, node in enumerate(self._formula.nodes):
            found = {orders[each] for each in node.operands} - {None}
            if type(array := values.get(number)) is _ndarray and array.shape == shapes[-1]:
                is_dense = 0 not in array.strides
                found = {tuple(views.axes_by_stride(array))} if is_dense else set()
            is_whole = shapes[number] == shapes[-1] and bool(found or node.operands)
            orders.append((found.pop() if len(found) == 1 else usual) if is_whole else None)
        return list(orders[-1] or usual)

    def _fits(self, last: Step, kind: Any, target: HostArray) -> bool:
        """Whether NumPy stores it with no error and no warning, in elements that are apart."""
        dtype = target.dtype
        if (
            dtype.kind not in "biufc"
            or dtype.char in "gG"
            or not Footing.of(target).has_elements_apart()
        ):
            return False
        if last.operation in (LEAF, CONSTANT) and not last.operands:  # a number, which may not fit
            is_exact = np.dtype(kind) == dtype and kind is not int
            return (
                is_exact
                or (dtype.kind in "fc" and np.dtype(kind).kind != "c")
                or (kind is int and dtype == np.int64)
            )
        if self._is_update:
            return bool(np.can_cast(kind, dtype, "same_kind"))
        return bool(kind.kind != "c" or dtype.kind == "c")

    def _split(self, wanted: tuple[int, ...]) -> Callable[..., tuple[Any, ...]]:
        if wanted not in self._splits:
            result = f"return ({''.join(f'{name_of(number)}, ' for number in wanted)})"
            self._splits[wanted] = self._function(statements(result, self._statement), self._leaves)
        return self._splits[wanted]

    @functools.cached_property
    def _plain(self) -> Callable[..., Any]:
        """What the user wrote."""
        statement, nodes, leaves = self._statement, self._formula.nodes, self._leaves
        root, more = len(nodes) - 1, [HOLDER] * (not isinstance(statement, ast.Return))
        if self._is_update:  # its last leaf is the old value, and its last step the update
            root, leaves = nodes[-1].operands[1], leaves[:-1]
        value = ast.copy_location(ast.Name(name_of(root), ast.Load()), statement)
        body = [replaced(statement, value=value)]
        if isinstance(getattr(statement, "target", None), ast.Name):
            body += statements(f"return {HOLDER}", statement)
        elif more and self._formula.mask is None:
            more.append(KEY)
        return self._function(body, leaves, more)

    def _function(
        self, body: list[ast.stmt], leaves: Sequence[int], more: Sequence[str] = ()
    ) -> Callable[..., Any]:
        """Each node's name stands for its syntax. One that is used again gets a variable."""
        nodes, seen = self._formula.nodes, set[int]()
        numbers = {name_of(number): number for number in range(len(nodes))}
        uses = [each for node in nodes for each in node.operands] + [self._formula.mask]

        def fill(name: Any) -> Any:
            number = numbers.get(name.id) if isinstance(name, ast.Name) else None
            if number is None or nodes[number].operation is LEAF or number in seen:
                return None
            syntax = clone(nodes[number].syntax, fill)
            if uses.count(number) < 2 or nodes[number].operation is CONSTANT:
                return syntax
            seen.add(number)
            named = ast.NamedExpr(replaced(name, ctx=ast.Store()), syntax)
            return ast.copy_location(named, syntax)

        def in_order(node: Any) -> Any:  # Python evaluates an assignment's value first
            if not isinstance(node, ast.Assign):
                return fill(node)
            value = clone(node.value, fill)
            return replaced(node, value=value, targets=clone(node.targets, fill))

        around, parameters = self._formula.around, [*map(name_of, leaves), *more]
        return around.make(around.define(parameters, clone(body, in_order), self._statement), {})

    def _note(self, plan: Plan | None) -> None:
        if self._report is not None:
            lines = self._formula.first_line, self._statement.end_lineno or 0
            if plan is None:
                self._report.note_lines(*lines, PYTHON, "NumPy computes it: no kernel takes these")
            else:
                self._report.note_lines(*lines, PARALLEL, "one sweep over the arrays")


def _is_basic(index: Any) -> bool:
    is_integer = isinstance(index, int | np.integer) and type(index) is not bool
    return is_integer or type(index) in _BASIC


def basic_view(array: HostArray, key: Any) -> HostArray | None:
    """If the key selects a view. One element gets an axis."""
    parts = key if type(key) is tuple else (key,)
    if not (_BASIC.issuperset(map(type, parts)) or all(map(_is_basic, parts))):
        return None
    view = array[key]
    return view if type(view) is _ndarray and view.ndim else array[(*parts, None)]
