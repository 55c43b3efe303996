"""Statements that may overflow, raise, cancel, leave float32's range or share an element."""

import numpy as np

from plain_python.expressions import WIDTH, Expression, Row, is_float, spelling

UPDATES = ("+", "min", "max", "|", "&", "^")
"""Each has a row of `counts`, so that the order of the work-items makes no difference."""
_LARGE = ["2**31", "10**9", "10**15", "6364136223846793005", "(2**62 + 3)"]
_OF_FLOAT32 = [
    *("math.exp({})", "math.log(math.exp({}))", "1 / (1 + math.exp({}))", "math.sinh({})"),
    *("math.exp({0}) / (1 + math.exp({0}))", "math.log(math.cosh({}))", "math.expm1({})"),
    *("math.pow(abs({}), 20)", "math.sqrt(math.exp({}))", "math.exp2({})", "math.tanh({})"),
    *("math.hypot({0} * 1e35, 3e38)", "math.ldexp({}, 130)", "math.gamma(abs({}) % 60 + 1)"),
    *("math.atan({})", "math.log1p(abs({}))", "math.erfc({} / 20)", "math.sqrt(abs({}))"),
]


class Hazards:
    """A part of Body."""

    def overflow(self):
        self.pick([self._long_integer, self._long_integer, self._loud, self._masked])()

    def _long_integer(self):
        name, large = self.module.fresh("long"), self.pick(_LARGE)
        self.emit(f"{name} = {self.of_type(int, 0)}")
        step = self.pick(
            [
                f"{name} * {large} + 1",
                f"({name} * {large} + 1) {self.pick(['& 0xFFFFFFFF', '% 2**32', '% 1000003'])}",
                f"({name} << {self.pick([20, 40, 62])}) ^ {name}",
                f"({name} + 2) ** {self.pick([2, 5, 7])}",
                f"-{name} - {large} - {large}",
            ]
        )
        self.emit(f"for _ in range({self.of_type(int, 0)} % 3):", f"    {name} = {step}")
        forms = [f"{name} % 1009", f"{name} & 1023", f"{name} >> 40 & 1023", f"int({name} > 5)"]
        self.report(Expression(f"({self.pick(forms)})", int))

    def _loud(self):
        """The oracle insists on an error where a variable with this name has wrapped."""
        name, kind = self.module.fresh("loud"), self.pick([np.int8, np.int16, np.int32, np.int64])
        edge = f"{spelling(kind)}({np.iinfo(kind).max - self.pick([0, 30, 126])})"
        left, right = self.of_type(kind, 0), self.of_type(kind, 0)
        forms = [f"{left} * {right}", f"{edge} + {right}", f"-{edge} - {right}", f"{edge} * {left}"]
        self.emit(f"{name} = {self.pick(forms)}", f"seen[i] += int({name} > 3)")

    def _masked(self):
        kind = self.pick([np.uint8, np.int16, np.int32, np.uint32])
        left, right, last = (self.of_type(kind, 0) for _ in range(3))
        value = f"{left} * {right} {self.pick('+-')} {last}"
        self.report(Expression(self.pick([f"np.uint8({value})", f"(({value}) & 127)"]), np.uint8))

    def convert(self):
        """With no guard, so that Python may raise."""
        value = self.number(self.pick([0, 1]), literal=False)
        rows = self.named(lambda kind: isinstance(kind, Row))
        if value.type is int:  # and not a constant, which would be refused
            value = Expression(f"({value.text} + i % 2)", int)
        if rows and self.chance(0.5):
            name = self.pick(rows)
            if is_float(value.type) and np.dtype(self.variables[name].dtype).kind == "u":
                value = Expression(f"float({value.text})", float)  # NumPy leaves the others to C
            self.emit(f"{name}[{self.index()}] = {value.text}")
        elif is_float(value.type):
            function = self.pick(["int", "round", "math.floor", "math.ceil", "math.trunc"])
            number = f"float({value.text})" if function == "math.trunc" else value.text
            self.report(Expression(f"({function}({number}) % 1009)", int))
        else:
            kind = self.pick([np.uint8, np.int16, np.uint32])
            self.report(Expression(f"{spelling(kind)}({value.text})", kind))

    def cancel(self):
        """Two equal products, whose equality the compiler cannot see."""
        first, second = map(self.module.fresh, ("equal", "equal"))
        kind = self.pick([np.float32, np.float64, float])
        self.emit(
            f"{first} = {self.of_type(kind, 0)} / 7", f"{second} = {first} if n < 9 else -{first}"
        )
        forms = [
            f"{first} * {first} - {second} * {second}",
            f"{first} * 0.3 + {second} * -0.3",
            f"np.sqrt({first} * {first} - {second} * {second})",
            f"np.cross(np.array([{first}, {second}, 1]), np.array([{second}, {first}, 2]))[2]",
        ]
        self.report(Expression(f"float({self.pick(forms)})", float))

    def leave_range(self):
        """The results are only as accurate as float32's functions, so nothing else reads them."""
        name, scale = self.module.fresh("x"), self.pick([1, 5, 12])
        value = f"np.float32(whole({self.of_type(np.float32, 0)} * 4) % 97 - 48) * {scale} / 4"
        self.emit(f"{name} = {value}", f"rough[i] = {self.pick(_OF_FLOAT32).format(name)}")

    def update(self):
        """Of an element that other work-items update too."""
        kind = self.module.counted
        symbol = self.pick(["+", "+", *UPDATES[: 3 if is_float(kind) else None]])
        row, value = UPDATES.index(symbol), f"({self.of_type(int, 0)} % 7)"
        value = self.pick([value, f"{spelling(kind)}({value})"])
        key = self.module.fresh("key")
        self.emit(f"{key} = {self.pick([self.index(), self.index(), f'i % {WIDTH}'])}")
        place = self.pick([f"counts[{row}, {key}]", f"counts[{row}][{key}]"])
        if symbol in ("min", "max"):
            order = self.pick([f"{place}, {value}", f"{value}, {place}"])
            test = f"if {value} {'<' if symbol == 'min' else '>'} {place}:"
            self.emit(
                *self.pick([[f"{place} = {symbol}({order})"], [test, f"    {place} = {value}"]])
            )
            return
        forms = [f"{place} {symbol}= {value}", f"{place} = {place} {symbol} {value}"]
        if symbol == "+":
            forms += [f"count(counts[0], {key}, {value})", f"counts[0] += {value}"]
            forms += [f"{place} -= {value}"] * (np.dtype(kind).kind != "u")
        self.emit(self.pick(forms))
