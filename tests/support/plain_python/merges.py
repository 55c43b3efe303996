"""Statements in which a Python number meets a narrower NumPy type, at each kind of merge.

Two of NumPy's types merge to their result type, so no variable has more than one of those.
"""

from typing import NamedTuple

import numpy as np

from plain_python.expressions import WIDTH, Expression, is_float, spelling

_NARROW_INTEGERS = (np.int8, np.uint8, np.int16, np.uint16, np.int32, np.int32, np.uint32)
_CONSTANTS = {
    int: ["0", "0", "1", "2", "100", "(-1)", "200", "1000", "(2**24 + 1)", "(2**31 - 1)"],
    float: ["0.0", "0.0", "1.0", "0.1", "(-0.0)", "2.5", "1e-50", "1e30", "1e50", "math.inf"],
}
_CONSTANTS[float].append("1_700_000_001.5")


class Either(NamedTuple):
    """The type of a number that is Python's on some paths."""

    python: type
    narrow: type


class Merges:
    """A part of Body."""

    def merge(self):
        names = self.named(lambda kind: isinstance(kind, Either))
        if names and self.chance(0.7):
            kind = self.variables[name := self.pick(names)]
            self.pick([self._assign_either, self._assign_either, self._accumulate])(name, kind)
        else:
            kinds = [Either(int, n) for n in _NARROW_INTEGERS]
            floats = [Either(float, np.float32)] * 7 + [Either(int, np.float32)] * 3
            floats.append(Either(float, np.float16))
            kind = self.pick(kinds + floats * self.module.has_floats)
            name = self.module.fresh("m")
            self.pick([self._start, self._start, self._start, self._in_a_container])(name, kind)
            self.variables[name] = kind
        self.report(self._reading(name, kind))

    def _start(self, name, kind):
        if self.chance(0.3):
            self.emit(f"{name} = {self._python(kind)}")
            self.variables[name] = kind
            self._accumulate(name, kind)
        else:
            self.emit(f"{name} = {self._merged(kind)}")

    def _assign_either(self, name, kind):
        value = self.pick([self._arithmetic, self._arithmetic, self._merged, self._side])(kind)
        if self.chance(0.5):
            self.emit(f"{name} = {value}")
        else:
            self.emit(f"if {self.condition(0)}:", f"    {name} = {value}")

    def _accumulate(self, name, kind):
        counter = self.module.fresh("c")
        self.emit(f"for {counter} in range({self.of_type(int, 0)} % {WIDTH + 1}):")
        self.variables[counter], was_repeated, self.is_repeated = int, self.is_repeated, True
        item, step = self.of_type(kind.narrow, 0), self._arithmetic(kind, name)
        forms = [
            [f"{name} += {item}"],
            [f"{name} = {self.pick(['min', 'max'])}({name}, {item})"],
            [f"{name} = {self.pick(['min', 'max'])}({self._python(kind)}, {item}, {step})"],
            [f"if {item} < {name}:", f"    {name} = {item}"],
            [f"{name} = {item} if {self.condition(0)} else {step}"],
        ]
        self.emit(*(f"    {line}" for line in self.pick(forms)))
        self.is_repeated = was_repeated
        del self.variables[counter]

    def _in_a_container(self, name, kind):
        held, key = self.module.fresh("kept"), f"{self.of_type(int, 0)} % 3"
        first, second, item = self._python(kind), self._python(kind), self._side(kind)
        other, test = f"{self.of_type(int, 0)} % 3", self.condition(0)
        narrow = self.of_type(kind.narrow, 0)
        made, change, read = self.pick(
            [
                (f"[{first}, {second}, {first}]", f"{held}[{key}] = {item}", f"{held}[{other}]"),
                (f"[{first}] * 3", f"{held}[{key}] += {narrow}", f"{held}[{other}]"),
                (f"[{first}]", f"{held}.append({narrow})", f"{held}[{other} % len({held})]"),
                (f"[({first}, 1)]", f"{held}.append(({item}, 2))", f"max({held}, key=last)[0]"),
                (f"{{1: {first}}}", f"{held}[{key}] = {narrow}", f"{held}.get({other}, {second})"),
                (f"Counter({first})", f"{held}.total = {narrow}", f"{held}.total"),
            ]
        )
        self.emit(f"{held} = {made}", f"if {test}:", f"    {change}", f"{name} = {read}")

    def _python(self, kind):
        return self.pick(_CONSTANTS[kind.python]) if self.chance(0.7) else self.of_type(kind[0], 0)

    def _side(self, kind):
        if (names := self.named(lambda other: other == kind)) and self.chance(0.5):
            return self.pick(names)
        return self._python(kind) if self.chance(0.4) else self.of_type(kind.narrow, 0)

    def _merged(self, kind):
        sides = [self._python(kind), self.of_type(kind.narrow, 0)]
        first, second = sides[:: self.pick([1, -1])]
        forms = [
            f"({first} if {self.condition(0)} else {second})",
            f"{self.pick(['min', 'max'])}({first}, {second})",
            f"min(max({sides[1]}, {sides[0]}), {self._python(kind)})",
            f"({first} {self.pick(['and', 'or'])} {second})",
            f"({first}, {second}, {self._side(kind)})[{self.of_type(int, 0)} % 3]",
            f"pick({self.condition(0)}, {first}, {second})",
        ]
        return self.pick(forms)

    def _arithmetic(self, kind, left=None):
        """Of the same type. A plain Python int must fit, or the kernel is refused."""
        left = left or self.pick([*self.named(lambda other: other == kind), self._merged(kind)])
        small = self.pick(["1", "2", "3", "60", f"({self.of_type(int, 0)} & 63)"])
        plain = self._python(kind) if is_float(kind.narrow) else small
        others = [plain, plain, plain, *self.named(lambda other: other == kind)]
        right = self.pick([*others, self.of_type(kind.narrow, 0)])
        symbols = ["+", "-", *["*"] * self.may_multiply(kind.narrow)] * 3 + ["//", "%"]
        symbols += ["/"] * 3 * (kind.python is float) + ["&", "^"] * (not is_float(kind.narrow))
        if (symbol := self.pick(symbols)) in ("/", "//", "%"):
            return f"({left} {symbol} ({right} or {kind.python(3)}))"
        if self.chance(0.1):
            return self.pick([f"abs({left})", f"(-{left})"])
        return f"({left} {symbol} {right})" if self.chance(0.7) else f"({right} {symbol} {left})"

    def _reading(self, name, kind):
        """Whatever its types are, they meet nothing more before it is converted."""
        value = self.pick([name, self._arithmetic(kind, name), self._arithmetic(kind, name)])
        if self.chance(0.3):
            value = self._arithmetic(kind, value)
        other = self.atom()
        if other.type is int:
            other = Expression(f"({other.text} & 63)", int)
        order = self.pick(["<", "<=", "==", ">"])
        forms = [(value, kind.narrow)] * 4 + [
            (f"({value} {self.pick('+-')} {other.text})", np.result_type(kind.narrow, other.type)),
            (f"({value} {order} {self.pick([other.text, self._python(kind)])})", int),
            (f"(3 if {value} else 4)", int),
            (f"isinstance({value}, {kind.python.__name__})", int),
        ]
        if is_float(kind.narrow):
            forms += [(f"{f}({value})", float) for f in ("np.float32", "np.floor", "math.isinf")]
            forms += [(f"np.sqrt(abs({value}))", float)]
        else:
            forms += [(f"WEIGHTS[{value} % 5]", int), (f"len(range({value} % 7))", int)]
            forms += [(f"kept_in({value}, {spelling(kind.narrow)})", int)]
        text, result = self.pick(forms)
        if np.dtype(result).kind == "f":
            return Expression(f"float({text})", float)
        return Expression(f"(int({text}) % 1009)", int)
