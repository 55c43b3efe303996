"""Arrays of any length, their views, and assignments that overlap. All hold int64, which wraps."""

from typing import NamedTuple

from plain_python.expressions import Expression

HELPERS = """\
def doubled(x):
    return x + x
def bumped(x):
    x[0] += 1
    return x
def ramp(size, first):
    made = np.empty(size, np.int64)
    for k in range(size):
        made[k] = (first + k * k) % 37
    return made
def digest(x):
    return int((x.ravel() % 1009 * (np.arange(x.size) % 13 + 1)).sum()) % 1009"""
_CONSTANT_LENGTHS = (3, 5, 17, 20, 70, 300)
_LONGEST_SIDE = 20


class Long(NamedTuple):
    """The type of the vectors, or the square matrices, that have one length, of at least 3."""

    size: str
    is_matrix: bool = False


class LongArrays:
    """A part of Body."""

    def long_arrays(self):
        kinds = [kind for kind in self.variables.values() if isinstance(kind, Long)]
        size = self.pick(kinds).size if kinds and self.chance(0.8) else self._new_family()
        for _ in range(self.pick([1, 2, 3, 4])):
            self._array_statement(size)
        names = self.named(lambda kind: isinstance(kind, Long) and kind.size == size)
        for name in self.module.random.sample(names, min(len(names), self.pick([1, 2]))):
            self.report(Expression(f"digest({name})", int))

    def _new_family(self):
        size = self.module.fresh("size")
        lengths = [self.pick(_CONSTANT_LENGTHS), f"{self.of_type(int, 0)} % 18 + 3"]
        lengths += ["n + 3", "i % 18 + 3", "len(a) + 2", 9000] * ("i" in self.variables)
        self.emit(f"{size} = {(length := self.pick(lengths))}")
        self._declare_array(Long(size), f"ramp({size}, {self.of_type(int, 0)})")
        is_short = length != "len(a) + 2" and (isinstance(length, str) or length <= _LONGEST_SIDE)
        if is_short and self.chance(0.4):
            made = f"np.outer({self._vector(size, 0)}, np.arange({size})) + {self._vector(size, 0)}"
            self._declare_array(Long(size, is_matrix=True), made)
        return size

    def _declare_array(self, kind, text):
        name = self.module.fresh("array")
        self.emit(f"{name} = {text}")
        self.variables[name] = kind

    def _held(self, size, *, is_matrix=False):
        names = self.named(lambda kind: kind == Long(size, is_matrix))
        return names and self.pick(names)

    def _place(self, size):
        """A vector that can be written."""
        name, at = self._held(size), f"{self.of_type(int, 0)} % {size}"
        forms = [name, name, name, f"{name}[::-1]"]
        if matrix := self._held(size, is_matrix=True):
            forms += [f"{matrix}[{at}]", f"{matrix}[:, {at}]", f"{matrix}.T[-1]"]
        return self.pick(forms)

    def _matrix(self, size, depth):
        name = self._held(size, is_matrix=True)
        forms = [name, f"{name}.T", f"{name}[::-1]"]
        if depth:
            first, second = (self._matrix(size, depth - 1) for _ in "ab")
            vector = self._vector(size, 0)
            forms += [f"({first} - {second})", f"({first} @ {second})", f"({first} * {vector})"]
            forms += [
                f"({first} + {vector}[:, None])",
                f"({first} - {first}.max(1, keepdims=True))",
            ]
        return self.pick(forms)

    def _vector(self, size, depth):
        if depth == 0:
            return self._place(size)
        x, y, number = self._vector(size, depth - 1), self._vector(size, 0), self.of_type(int, 0)
        forms = [
            *(f"({x} {symbol} {y})" for symbol in "++-*^"),
            *(f"({x} * 3 + {number})", f"({x} % 7)", f"(-{x})[::-1]", f"({x} - {y}[0])"),
            *(f"np.where({x} > {y}, {y}, {number})", f"np.minimum({x}, {y})", f"{x}.copy()"),
            *(f"np.cumsum({x})", f"np.sort({x})", f"np.roll({x}, {number})", f"{x}[{y} % {size}]"),
            *(f"({x} - {y}.sum())", f"({x} + {y}[{y} % 2 == 0].sum())", f"doubled({x})"),
            *(f"(bumped({y}) + {x})", f"({x} + bumped({y}))", f"np.full({size}, {number})"),
            f"np.concatenate(({x}[2:], {y}[:2]))",
        ]
        if self._held(size, is_matrix=True):
            matrix = self._matrix(size, self.pick([0, 0, 1]))
            forms += [f"({matrix} @ {x})", f"{matrix}.sum({self.pick([0, 1])})"] * 3
            forms += [f"(np.diagonal({matrix}) + {x})"] * 2
        return self.pick(forms)

    def _array_statement(self, size):
        name, place, other = self._held(size), self._place(size), self._place(size)
        value, number = self._vector(size, self.pick([1, 1, 2])), self.of_type(int, 0)
        update = self.pick(["=", "=", "+=", "-="])
        if self.chance(0.25):
            return self._declare_array(Long(size), self.pick([value, value, place]))
        spans = [("1:", ":-1"), (":-1", "1:"), ("2:", "-3::-1"), ("::2", "::-2"), (":", "::-1")]
        to, of = self.pick(spans)
        forms = [
            [f"{name} = {value}"],
            [f"{place}[:] {update} {value}"],
            [f"{place}[{to}] {update} {self.pick([place, other])}[{of}]"],
            [f"{place}[{to}] {update} {value}[{of}]"],
            [f"{place}[{number} % {size}] {update} {self.of_type(int, 0)}"],
            [f"{place}[{other} % 3 == 1] {update} {number}"],
            [f"{place}[{other} % {size}] {update} {value}"],
            [f"for _ in range({number} % 3):", f"    {name} = {value}"],
            [f"for _ in range({number} % 3):", f"    {name} += {value}"],
            [f"if {self.condition(0)}:", f"    {name} = {self.pick([value, other])}"],
        ]
        if matrix := self._held(size, is_matrix=True):
            forms += [[f"{matrix}[:] {update} {self._matrix(size, self.pick([0, 1]))}"]] * 2
            forms += [[f"{matrix} = {self._matrix(size, 1)}"]]
        return self.emit(*self.pick(forms))
