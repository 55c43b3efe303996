"""How an element's new value follows from its old one, and whether such changes commute."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from offload.races.footprint import BITS, EXTREME, PRODUCT, SUM
from offload_compiler import ir
from offload_compiler.analysis.reachability import reachable

_QUOTIENT, _REMAINDER = "quotient", "remainder"
_FAMILIES = {"add": SUM, "sub": SUM, "fma": SUM, "min": EXTREME, "max": EXTREME}
_FAMILIES |= {"mul": PRODUCT, "div": PRODUCT, "neg": PRODUCT, "floordiv": _QUOTIENT}
_FAMILIES |= dict.fromkeys(("and", "or", "xor", "not", "shl", "shr"), BITS) | {"mod": _REMAINDER}
_PLACES_OF_OLD = dict.fromkeys(("sub", "div", "shl", "shr", "floordiv", "mod"), 0) | {"fma": 2}
_CONVERSIONS = ("cast", "truncate", "assume", "trunc")


class Recurrence:
    def __init__(self, old: ir.Value, steps: Sequence[ir.Statement]) -> None:
        """`steps`: the statements that depend on `old`."""
        self._old, self._statements = old, list(ir.walk(steps))
        self._sources: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
        for statement in self._statements:
            for source, value in ir.transfers(statement):
                self._sources[value].append(source)
            if isinstance(statement, ir.Op):
                self._sources.update(dict.fromkeys(statement.results, _operands(statement)))
        made_of: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
        for value, sources in self._sources.items():
            for source in sources:
                made_of[source].append(value)
        self._carriers = set(reachable([old], made_of.__getitem__))
        """The values that are made of `old`, and not just chosen by it."""
        self._influenced = set(self._carriers)
        for statement in self._statements:
            if isinstance(statement, ir.Op) and not self._influenced.isdisjoint(statement.args):
                self._influenced.update(statement.results)

    def family(self, new: ir.Value) -> str | None:
        """None unless changes like this one give the same in any order, but for rounding."""
        if self._old.type.is_bool and new in self._sources:
            is_flip = new.source is not None and new.source.name in ("not", "xor")
            return BITS if is_flip else EXTREME
        if new not in self._carriers:
            return None
        found = {
            family
            for value in reachable([new], self._carried)
            for family in self._families_of(value)
        }
        if len(found) > 1 and not found.isdisjoint((SUM, PRODUCT)):  # it saturates, or wraps
            found -= {EXTREME, _REMAINDER}
        if len(found) > 1:
            return None
        family = found.pop() if found else EXTREME
        return EXTREME if family == _REMAINDER else family

    def _carried(self, value: ir.Value) -> list[ir.Value]:
        return [source for source in self._sources[value] if source in self._carriers]

    def _families_of(self, value: ir.Value) -> Iterator[str | None]:
        op, carried = value.source, self._carried(value)
        if value is self._old or (op is not None and op.name in _CONVERSIONS):
            return
        if op is None or op.name == "select":
            if len(carried) < len(self._sources[value]):
                yield EXTREME if self._is_chosen_by_old(op) else None
        elif carried != [op.args[_PLACES_OF_OLD.get(op.name, op.args.index(carried[0]))]]:
            yield None
        elif op.name == "and" and any(map(_is_low_mask, op.args)):
            yield _REMAINDER
        else:
            yield _FAMILIES.get(op.name)

    def _is_chosen_by_old(self, select: ir.Op | None) -> bool:
        """With no `select`, the choice is that of a block's jumps."""
        jumps = (s.when for s in self._statements if isinstance(s, ir.Jump))
        return not self._influenced.isdisjoint([select.args[0]] if select else jumps)

    def is_added_to(self, new: ir.Value) -> bool:
        """Whether it is `old + v` or `old - v`, whatever `v` is made of."""
        match unconverted(new).source:
            case ir.Op(name="add", args=args):
                return self._old in map(unconverted, args)
            case ir.Op(name="sub", args=[term, _]) | ir.Op(name="fma", args=[_, _, term]):
                return unconverted(term) is self._old
        return False

    def rivals(self) -> Iterator[ir.Value]:
        """What `old` is found to be below or above."""
        for op in self._statements:
            if isinstance(op, ir.Op) and op.name in ir.ORDERINGS:
                first, second = map(unconverted, op.args)
                if self._old in (first, second):
                    yield second if first is self._old else first


def absorbing_value(old: ir.Value, new: ir.Value) -> int | None:
    """The integer that stays as it is, whatever the other operand."""
    op, type = unconverted(new).source, old.type
    if op is None or type.is_float or old not in map(unconverted, op.args):
        return None
    name, least, greatest = op.name, *((0, 1) if type.is_bool else (type.min, type.max))
    if name == "select" and (test := op.args[0].source) and test.name in ir.ORDERINGS:
        is_kept_if_less = test.name.startswith("l") == (unconverted(test.args[0]) is old)
        name = "min" if is_kept_if_less == (unconverted(op.args[1]) is old) else "max"
    return {"and": 0, "or": -1 if least else greatest, "min": least, "max": greatest}.get(name)


def unconverted(value: ir.Value) -> ir.Value:
    while value.source is not None and value.source.name in _CONVERSIONS:
        value = value.source.args[0]
    return value


def _operands(op: ir.Op) -> list[ir.Value]:
    is_test = op.name in ir.COMPARISONS or op.name in ir.OVERFLOW_TESTS
    return [] if is_test else list(op.args[op.name == "select" :])


def _is_low_mask(value: ir.Value) -> bool:
    return isinstance(value, ir.Const) and not int(value.value) & int(value.value) + 1
