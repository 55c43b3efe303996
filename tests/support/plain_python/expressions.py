"""Expressions, with their types found by asking NumPy."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

WIDTH = 4
"""The length of every array that a variable holds."""
INTEGERS = [int, int, np.int32, np.int32, np.int64, np.uint8, np.int16, np.uint32]
FLOATS = [float, np.float32, np.float32, np.float64]
_KEPT_BITS = 10


class Expression(NamedTuple):
    text: str
    type: object
    bits: int = _KEPT_BITS
    """For a Python int: a bound on its magnitude."""


class Row(NamedTuple):
    """The type of an array."""

    is_private: bool
    dtype: type


class Function(NamedTuple):
    name: str
    parameters: list
    result: object


@dataclass(eq=False)
class Record:
    """The type of a NamedTuple or a dataclass."""

    name: str
    is_tuple: bool
    fields: dict
    positional: list
    required: list
    readings: list = field(default_factory=list)
    """Ways to get a number from one: a format of it, of another and of an int; and the type."""
    makings: list = field(default_factory=list)
    """Formats that give a new one."""


def is_number(kind):
    return isinstance(kind, type)


def is_float(kind):
    return kind in FLOATS or kind is np.float16


def spelling(kind):
    return kind.__name__ if kind in (int, float, bool) else f"np.{kind.__name__}"


class Expressions:
    def __init__(self, module, variables):
        self.module = module
        self.pick, self.chance = module.random.choice, module.chance
        self.variables = dict(variables)
        self.is_repeated = "i" not in variables
        """Whether a loop may run this."""

    def may_multiply(self, *kinds):
        """With default math, a product may be fused into a loop's running sum."""
        return self.module.is_strict or not (self.is_repeated and any(map(is_float, kinds)))

    def named(self, test):
        return [name for name, kind in self.variables.items() if test(kind)]

    def named_functions(self):
        return [kind for kind in self.variables.values() if isinstance(kind, Function)]

    def of_type(self, kind, depth=1):
        if isinstance(kind, Row):
            return self.row(kind, depth)
        if isinstance(kind, Record):
            return self.record(kind, depth)
        return self.converted(self.number(depth), kind)

    def converted(self, value, kind):
        if is_float(value.type) and not is_float(kind):
            value = Expression(f"whole({value.text})", int)
        if value.type is kind is int:
            return value.text if value.bits <= _KEPT_BITS else f"({value.text} % 1009)"
        if value.type is kind:
            return value.text
        if kind is int:
            return f"(int({value.text}) % 1009)"
        if value.type is int and not is_float(kind):
            return f"{spelling(kind)}({value.text} & 127)"
        return f"{spelling(kind)}({value.text})"

    def index(self, length=WIDTH):
        counters = [name for name in self.variables if name.startswith("c")]  # below WIDTH
        if counters and self.chance(0.6):
            return self.pick(["{}", "{}", "-1 - {}", f"{WIDTH - 1} - {{}}"]).format(
                self.pick(counters)
            )
        if self.chance(0.5):
            return str(self.pick(range(-WIDTH, WIDTH)))
        text = f"{self.of_type(int, 0)} % {length}"
        if self.chance(0.004):
            return f"{text} + 1"  # perhaps an IndexError
        return f"{text} - 2" if self.chance(0.2) else text

    def row(self, kind, depth):
        names = self.named(lambda other: other == kind)
        if kind.is_private and (not names or self.chance(0.4)):
            return f"fresh({self.of_type(kind.dtype, 0)}, {spelling(kind.dtype)})"
        first, second = self.pick(names), self.pick(names)
        forms = [first, first, first + self.pick(["[::-1]", "[slice(None, None, -1)]"])]
        if kind.is_private and self.chance(0.3):
            return self.array_expression(first, second, kind)
        if depth:
            forms += [f"({first} if {self.condition(0)} else {second})"]
            forms += [f"({first}, {second})[{self.of_type(int, 0)} % 2]"]
        return self.pick(forms)

    def array_expression(self, first, second, kind):
        """Sums of floats may come in any order, so those are left out."""
        number, dtype = self.of_type(kind.dtype, 0), spelling(kind.dtype)
        times = "*" * self.may_multiply(kind.dtype)
        forms = [
            f"({first} {self.pick('+-' + times)} {second}[::-1])",
            f"({first} {times or '+'} {number})",
            f"np.where({first} > {second}, {first}, {number})",
            f"np.full({WIDTH}, {number})",
            f"{first}.copy()",
            f"np.array([{first}[1], {number}, *{second}[:{WIDTH - 2}]])",
            f"np.outer({first}, {second})[[0, 3, -1, 1], TABLE[2] - 2]",
            f"np.insert({first}[::-1].ravel(), {self.index()}, {number})[1:]",
            f"np.pad({first}[1:-1], 1, {self.pick(['constant', 'edge', 'reflect', 'wrap'])!r})",
            f"((TABLE, OTHER)[{self.of_type(int, 0)} % 2][1].astype({dtype}) - {first})",
            f"(TABLE[{self.of_type(int, 0)} % 3].astype({dtype}) + {first})",
        ]
        if not is_float(kind.dtype):
            forms += [f"(np.outer({first}, {second}) @ {first})", f"np.sort({first})"]
        return self.pick(forms)

    def aggregate(self, depth):
        counter = self.module.fresh("c")
        inner = Expressions(self.module, {**self.variables, counter: int})
        clauses = f"for {counter} in range({self.of_type(int, 0)} % {WIDTH} + 1)"
        kept = f"{clauses} if {inner.condition(0)}"
        forms = [
            f"sum({inner.of_type(int, 0)} {kept})",
            f"{self.pick(['min', 'max'])}({inner.of_type(int, 0)} {clauses})",
            f"int({self.pick(['any', 'all'])}({inner.condition(0)} {clauses}))",
            f"[{inner.of_type(int, 0)} for {counter} in range({WIDTH})][{self.index()}]",
            f"sorted([{self.of_type(int, 0)}, 3, {self.of_type(int, 0)}])[{self.pick(range(3))}]",
            f"({self.of_type(int, 0)} % 3, 1).count({self.of_type(int, 0)} % 2)",
            f"np.array([1 + {inner.of_type(int, 0)} {clauses}])[-1].item()",
            f"(lambda **named: named['t'] + len(named))(t={self.of_type(int, 0)}, u=0)",
            f"LOOKUP.get({self.of_type(int, 0)} % 7, ord('a'))",
            f"int(((np.datetime64(7, 'm') + np.timedelta64({self.of_type(int, 0)}, 's'))"
            f".astype('M8[2m]') - np.datetime64(1, 'm')) // np.timedelta64(45, 's'))",
        ]
        for name in self.named(lambda kind: isinstance(kind, Row) and not is_float(kind.dtype)):
            part = f"{name}[{self.of_type(int, 0)} % {WIDTH} :]"
            reduced = [f"({part} * 3).sum()", f"{part}.argmax()", f"np.sum({name}[{name} > 2])"]
            reduced += [f"np.delete({name}, {self.index()})[1]", f"np.array_split({name}, 3)[1][0]"]
            forms += [f"int({self.pick(reduced)}) % 1009"]
        if self.module.has_floats and self.module.is_strict and self.chance(0.15):
            z = f"complex({self.of_type(float, 0)}, {self.of_type(int, 0)})"
            return Expression(f"({z} * (2 - 1j) + 0.5).{self.pick(['real', 'imag'])}", float)
        return Expression(f"({self.pick(forms)})", int, _KEPT_BITS + 2)

    def record(self, kind, depth):
        names = self.named(lambda other: other is kind)
        if names and self.chance(0.7 if depth else 0.9):
            form = self.pick(["{0}", *kind.makings * depth])
            return form.format(self.pick(names), self.pick(names), self.of_type(int, 0))
        count = self.pick(range(len(kind.positional) + 1))
        others = [name for name in kind.fields if name not in kind.positional[:count]]
        given = [self.of_type(kind.fields[name], 0) for name in kind.positional[:count]]
        for name in others[:: self.pick([1, -1])]:
            if name in kind.required or (name != "tag" and self.chance(0.4)):
                given.append(f"{name}={self.of_type(kind.fields[name], 0)}")
        return f"{kind.name}({', '.join(given)})"

    def condition(self, depth=1):
        if depth and self.chance(0.2):
            return (
                f"({self.condition(0)} {self.pick(['and', 'or', 'and not'])} {self.condition(0)})"
            )
        if "i" in self.variables and self.chance(0.2):
            forms = ["i < n", "i % 3 == 1", "n > 2", "i >= 9", "n in (1, 5, i)"]
            return self.pick([*forms, "(i > n) is False", "i in set([2, n, 2 * n])"])
        order = self.pick(["<", "<=", ">", ">=", "==", "!="])
        return f"{self.number(depth, literal=False).text} {order} {self.number(0).text}"

    def number(self, depth, literal=True):
        if literal and self.chance(0.15):
            if self.module.has_floats and self.chance(0.4):
                return Expression(self.pick(["0.5", "0.1", "(-3.0)"]), float)
            return Expression(self.pick(["0", "1", "2", "3", "7", "100"]), int, 7)
        if depth == 0:
            return self.atom()
        ways = [self.binary] * 6 + [self.choice, self.unary, self.reading, self.reading, self.call]
        return self.pick([*ways, self.call, self.aggregate])(depth - 1) or self.binary(depth - 1)

    def atom(self):
        rows, roll = self.named(lambda kind: isinstance(kind, Row)), self.module.random.random()
        if rows and roll < 0.3:
            name = self.pick(rows)
            return Expression(f"{name}[{self.index()}]", self.variables[name].dtype)
        if "i" in self.variables and roll < 0.5:
            name = self.pick(["a", "b"])
            places = ["i", "i", "i - 1", "(i + n) % len(a)", "min(i + 1, len(a) - 1)", "i // 3"]
            places += [counter for counter in self.variables if counter.startswith("j")] * 8
            return Expression(f"{name}[{self.pick(places)}]", self.module.inputs[name])
        if roll > 0.6 and (lists := self.named(lambda kind: kind == "list")) and self.chance(0.5):
            return Expression(f"{self.pick(lists)}[{self.index()}]", int)
        if roll > 0.5 and (counters := self.named(lambda kind: kind == "counter")):
            return Expression(f"{self.pick(counters)}.{self.pick(['total', 'last'])}", int)
        if roll > 0.9:
            return Expression(self.pick(["SETTINGS.size", f"WEIGHTS[{self.index()}]"]), int)
        if roll > 0.75 and (found := self.reading(0)):
            return found
        if names := self.named(is_number)[-6:]:
            return Expression(name := self.pick(names), self.variables[name])
        return Expression("SETTINGS.size", int)

    def binary(self, depth, left=None):
        left, right = left or self.number(depth, literal=False), self.number(depth)
        are_integers = not (is_float(left.type) or is_float(right.type))
        symbols = [*"++--", *"**" * self.may_multiply(left.type, right.type)]
        symbols += ["/"] * self.module.has_floats
        symbol = self.pick(symbols + ["//", "%", "&", "|", "^", "<<", ">>"] * are_integers)
        if are_integers and (left.type is int) != (right.type is int):
            left, right = (
                Expression(f"({side.text} & 63)", int)
                if side.type is int and side.bits > 7
                else side
                for side in (left, right)
            )
        if symbol in ("<<", ">>"):
            right = Expression(f"({right.text} & 7)", right.type, 7)
        elif symbol in ("/", "//", "%"):
            right = right._replace(text=f"({right.text} or {spelling(right.type)}(3))")
        kind = type(eval(f"a {symbol} b", {"a": left.type(1), "b": right.type(1)}))
        bits = left.bits + right.bits if symbol in ("*", "<<") else max(left.bits, right.bits) + 1
        result = Expression(f"({left.text} {symbol} {right.text})", kind, bits)
        return Expression(self.converted(result, int), int) if kind is int and bits > 25 else result

    def choice(self, depth):
        first = self.number(depth, literal=False)
        forms = ["min({}, {})", "max({}, {})", f"({{}} if {self.condition(0)} else {{}})"]
        text = self.pick(forms).format(first.text, self.of_type(first.type, 0))
        return Expression(text, first.type, max(first.bits, _KEPT_BITS))

    def unary(self, depth):
        value = self.number(depth, literal=False)
        if self.chance(0.3):
            return Expression(f"int({self.condition(0)})", int, 1)
        forms = ["(-{})", "abs({})"]
        if value.type is float:
            forms += ["math.sqrt(abs({}))"]
        else:
            forms += ["np.sqrt({})", "np.floor({})"] if is_float(value.type) else ["(~{})"]
        return Expression(self.pick(forms).format(value.text), value.type, value.bits + 1)

    def reading(self, depth):
        if not (names := self.named(lambda kind: isinstance(kind, Record))):
            return None
        kind = self.variables[name := self.pick(names)]
        form, result = self.pick(kind.readings)
        other = self.record(kind, depth) if "{1}" in form else ""
        return Expression(
            form.format(name, other, self.of_type(int, 0) if "{2}" in form else ""), result
        )

    def call(self, depth):
        def is_at_hand(kind):
            return not isinstance(kind, Row) or kind.is_private or kind in self.variables.values()

        usable = [
            f
            for f in (*self.module.functions, *self.named_functions())
            if all(map(is_at_hand, f.parameters))
        ]
        if not usable:
            return None
        function = self.pick(usable)
        given = ", ".join(self.of_type(kind, 0) for kind in function.parameters)
        return Expression(f"{function.name}({given})", function.result)
