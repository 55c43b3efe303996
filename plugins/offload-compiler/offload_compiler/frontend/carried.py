"""The variables that a loop carries from round to round. Their types settle by iteration."""

from collections.abc import Iterable

from offload_compiler import ir
from offload_compiler.frontend.convert import adopt
from offload_compiler.frontend.frame import Binding, Frame
from offload_compiler.frontend.merge import align, common_types, conflict, is_same
from offload_compiler.frontend.values import AnyValue, View, leaves, rebuild, skeleton


class Carried:
    """`_shapes` has a sample of each variable. A Const leaf in one is the same in every round."""

    def __init__(self, frame: Frame, names: Iterable[str]) -> None:
        self._frame = frame
        self._names = sorted(names)
        self._entry = dict(frame.variables)
        self._shapes = {
            name: Binding(_sample(self._entry[name].value), self._entry[name].origin)
            for name in self._names
            if name in self._entry
        }

    def inits(self) -> list[ir.Value]:
        self._frame.variables = dict(self._entry)
        return self.flatten()

    def bind(self, params: Iterable[ir.Value]) -> None:
        fresh = iter(params)
        for name, (shape, origin) in self._shapes.items():
            parts = (leaf if isinstance(leaf, ir.Const) else next(fresh) for leaf in leaves(shape))
            self._frame.variables[name] = Binding(rebuild(shape, parts), origin)

    def flatten(self) -> list[ir.Value]:
        """The variables as they are now, converted to the loop's parameters."""
        frame, values = self._frame, []
        for name, shape in self._shapes.items():
            binding = frame.variables.get(name)
            _, value = align([shape, binding])
            with frame.at((binding or shape).origin):
                pairs = zip(leaves(value), leaves(shape.value), strict=True)
                values += [
                    adopt(frame, v, to.type) for v, to in pairs if not isinstance(to, ir.Const)
                ]
        return values

    def widen(self) -> bool:
        """Take in the variables at the end of a round. If that changes any, translate again."""
        changed, failure = False, None
        for name in self._names:
            old, new = self._shapes.get(name), self._frame.variables.get(name)
            if new is None:
                continue
            before, after = align([old, new])
            if (types := common_types([before, after])) is None:
                failure = failure or conflict(self._frame, name, [old or new, new])
                continue
            triples = zip(leaves(before), leaves(after), types, strict=True)
            parts = (
                a if isinstance(a, ir.Const) and is_same(a, b) else ir.Value(t)
                for a, b, t in triples
            )
            shape = rebuild(before, parts)
            if old is None or _outline(shape) != _outline(old.value):
                self._shapes[name], changed = Binding(shape, new.origin), True
        if failure is not None and not changed:  # else it may go away as other types settle
            raise failure
        return changed


def _sample(value: AnyValue) -> AnyValue:
    """Numbers are expected to change. An array's constant strides are worth hoping to keep."""
    if isinstance(value, View):
        return rebuild(
            value, (v if isinstance(v, ir.Const) else ir.Value(v.type) for v in leaves(value))
        )
    return rebuild(value, (ir.Value(leaf.type) for leaf in leaves(value)))


def _outline(shape: AnyValue) -> object:
    return skeleton(shape), [(leaf.type, isinstance(leaf, ir.Const)) for leaf in leaves(shape)]
