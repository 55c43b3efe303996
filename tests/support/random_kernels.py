"""Writes random kernels that are valid and free of races, with inputs for them."""

import operator
import random
from typing import NamedTuple

import numpy as np

NUMPY_TYPES = [
    *[np.float32] * 4,
    *[np.int32] * 3,
    *[np.float64, np.int64] * 2,
    *[np.uint8, np.int8, np.int16, np.uint16, np.uint32, np.uint64, np.float16, np.bool_],
]
OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
SPECIAL_FLOATS = (0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 2.5, -0.5, 16777216.0, 3e9, -1e19)
PRIVATE_LENGTH = 3
LARGE_INTEGERS = (1000003, 2**31 - 1, 2**32 + 1, 2**61 + 5, 6364136223846793005)
OF_NARROW_FLOATS = (
    "(1 / (1 + math.exp(-{0})))",
    "(math.exp({0}) / (1 + math.exp({0})))",
    "math.log(1 + math.exp({0}))",
    "math.tanh(math.sinh({0}))",
)


class Expression(NamedTuple):
    text: str
    type: type
    is_small: bool = False
    """For a Python int: whether it fits every integer type."""


class Case(NamedTuple):
    source: str
    shape: tuple[int, ...]
    group: tuple[int, ...] | None
    arguments: list
    overflow: str


def is_integer(kind):
    return kind is int or issubclass(kind, np.integer)


def is_float(kind):
    return issubclass(kind, float | np.floating)


def spelling(kind):
    return kind.__name__ if kind in (int, float, bool) else f"np.{kind.__name__}"


def generate(seed: int, statements: int) -> Case:
    return _Writer(random.Random(seed), np.random.default_rng(seed)).case(statements)


class _Writer:
    def __init__(self, choices, numbers):
        self.random = choices
        self.numbers = numbers
        self.variables = {}
        self.helpers = []
        self.lines = []
        self.names = 0
        self.budget = 0
        self.may_return = True
        self.result_type = None
        """Set while a helper is being written."""

    def chance(self, probability):
        return self.random.random() < probability

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def emit(self, depth, line):
        self.lines.append("    " * (depth + 1) + line)

    # The launch

    def case(self, statements):
        pick = self.random.choice
        self.overflow = pick([*["default"] * 5, "wrap", "wrap", "raise"])
        # With extremes in most arrays, most kernels would end in a fault, and compare nothing else.
        self.share_of_extremes = 0.12 if self.overflow == "wrap" else pick([0, 0, 0.02, 0.12])
        rank = pick([1, 1, 1, 2])
        self.group = None
        self.shape = (
            *[pick([2, 3, 4, 9])] * (rank - 1),
            pick([1, 7, 19, 33, 37, 70][: 8 - 2 * rank]),
        )
        if self.chance(0.25):
            self.group = (*[pick([1, 2, 4])] * (rank - 1), pick([3, 8, 16, 20]))
            self.shape = tuple(size * pick([1, 2]) for size in self.group)
        self.count = int(np.prod(self.shape))
        self.arrays = {name: pick(NUMPY_TYPES) for name in ("a", "b")}
        self.outputs = {name: pick(NUMPY_TYPES) for name in ("out", "more")}
        self.uses_private = self.chance(0.1)

        self.emit(
            0,
            "i = ol.global_id()" if rank == 1 else "row, column = ol.global_id(0), ol.global_id(1)",
        )
        if rank == 2:
            self.emit(0, "i = row * ol.global_size(1) + column")
        self.place = "i" if rank == 1 else "row, column"
        if self.group:
            local = (
                f"ol.local_id(0) * {self.group[1]} + ol.local_id(1)"
                if rank == 2
                else "ol.local_id()"
            )
            self.emit(0, f"local = {local}")
        if self.uses_private:
            self.emit(0, f"mine = ol.private({PRIVATE_LENGTH}, np.int32)")
            self.emit(0, "mine[0], mine[1], mine[2] = i, 5, -7")
        self.declare(0, self.atom())
        self.budget = statements
        while self.budget > 0:
            self.statement(0, in_loop=False, is_uniform=bool(self.group))
        last = Expression(*pick(list(self.variables.items())))
        self.emit(0, f"out[{self.place}] = {self.stored(last, self.outputs['out'])}")
        header = "def kernel(a, b, out, more, tally, n, x):"
        source = "\n".join(
            [
                "import math",
                "import numpy as np",
                "import offload as ol",
                *self.helpers,
                header,
                *self.lines,
            ]
        )
        arguments = [
            *(self.array((self.count,), kind) for kind in self.arrays.values()),
            *(self.array(self.shape, kind) for kind in self.outputs.values()),
            np.zeros((3, 4), np.int32),
            pick([0, 1, 2, 3, 5, self.count // 2, self.count - 1]),
            pick([0.1, -2.5, 1e10]),
        ]
        return Case(source + "\n", self.shape, self.group, arguments, self.overflow)

    def array(self, shape, kind):
        step = self.random.choice([1, 1, 1, 2, -1, -3])
        padded = (*shape[:-1], shape[-1] * abs(step))
        with np.errstate(all="ignore"):
            if is_float(kind):
                usual = self.numbers.normal(0, 10, padded)
                unusual = self.numbers.choice(SPECIAL_FLOATS, padded).astype(kind)
            else:
                usual = self.numbers.integers(-9, 10, padded)
                edges = (
                    np.array([0, 1], kind)
                    if kind is np.bool_
                    else np.array([np.iinfo(kind).min, np.iinfo(kind).max], kind)
                )
                unusual = self.numbers.choice(edges, padded)
            usual = usual > 0 if kind is np.bool_ else usual.astype(kind)
            is_extreme = self.numbers.random(padded) < self.share_of_extremes
            return np.where(is_extreme, unusual, usual)[..., ::step]

    # Statements

    def declare(self, depth, value=None):
        value, name = value or self.expression(2), self.fresh("v")
        self.emit(depth, f"{name} = {value.text}")
        self.variables[name] = value.type

    def body(self, depth, **context):
        outer = dict(self.variables)
        for _ in range(self.random.choice([1, 1, 2, 3])):
            self.statement(depth + 1, **context)
            if self.budget <= 0:
                break
        self.variables = outer

    def statement(self, depth, in_loop, is_uniform):
        """`is_uniform`: the whole group gets here, and must get to what follows too."""
        self.budget -= 1
        in_kernel, nests = self.result_type is None, depth < 3
        choices = [
            (3, self.assign),
            (1, self.declare),
            (2 * in_kernel, self.store),
            (2 * nests, lambda depth: self.branch(depth, in_loop, is_uniform)),
            (3 * nests, lambda depth: self.loop(depth, is_uniform)),
            ((4 if in_loop else 0.7) * (not is_uniform), lambda depth: self.leave(depth, in_loop)),
            (5 * is_uniform, self.cooperate),
        ]
        weights, actions = zip(*choices, strict=True)
        self.random.choices(actions, weights)[0](depth)

    def assign(self, depth):
        name = self.random.choice([name for name in self.variables if name.startswith("v")])
        kind = self.variables[name]
        if kind not in (int, float, bool, np.bool_) and self.chance(0.15):
            # A weak number, which converts where the paths meet.
            self.emit(depth, f"if {self.condition()}:")
            self.emit(depth + 1, f"{name} = {0.1 if is_float(kind) else 3}")
        else:
            value = (
                self.binary(1, Expression(name, kind)) if self.chance(0.6) else self.expression(2)
            )
            self.emit(depth, f"{name} = {self.converted(value, kind)}")

    def store(self, depth):
        value, roll = self.expression(2), self.random.random()
        if roll < 0.15:
            row, kind = self.random.choice(list(enumerate(["add", "max", "xor"])))
            column = self.random.choice(["1", "i % 4", self.index(4)])
            operand = self.stored(value, np.int32) if kind == "max" else value.text
            self.emit(depth, f"ol.atomic_{kind}(tally, ({row}, {column}), {operand})")
        elif roll < 0.25:  # stored at once: the interpreter tells more exactly where it matters
            narrow = self.converted(value, self.random.choice([np.float32, np.float32, np.float16]))
            self.emit(
                depth, f"more[{self.place}] = {self.random.choice(OF_NARROW_FLOATS).format(narrow)}"
            )
        elif roll < 0.6 and self.uses_private:
            self.emit(depth, f"mine[{self.index(PRIVATE_LENGTH)}] = {self.stored(value, np.int32)}")
        else:
            name = self.random.choice(["more", "more", "out"])
            self.emit(depth, f"{name}[{self.place}] = {self.stored(value, self.outputs[name])}")

    def branch(self, depth, in_loop, is_uniform):
        stays_uniform = is_uniform and self.chance(0.5)
        in_loop = in_loop and not is_uniform
        self.emit(
            depth, f"if {f'n > {self.random.randrange(4)}' if stays_uniform else self.condition()}:"
        )
        self.guarded(depth, in_loop, is_uniform, stays_uniform)
        if self.chance(0.4):
            self.emit(depth, "else:")
            self.guarded(depth, in_loop, is_uniform, stays_uniform)

    def guarded(self, depth, in_loop, was_uniform, is_uniform):
        """A body. If a barrier may follow, it cannot return."""
        may_return = self.may_return
        self.may_return = may_return and not was_uniform
        self.body(depth, in_loop=in_loop, is_uniform=is_uniform)
        self.may_return = may_return

    def loop(self, depth, is_uniform):
        counter, outer = self.fresh("k"), dict(self.variables)
        stays_uniform = is_uniform and self.chance(0.6)
        bound = self.random.choice(["2", "n % 4"]) if stays_uniform else self.index(5, wraps=False)
        bound = "n % 4" if self.chance(0.2) else bound
        if stays_uniform or self.chance(0.7):
            arguments = self.random.choice([bound, bound, f"1, {bound} + 3, 2", f"{bound}, -1, -1"])
            if not stays_uniform and self.chance(0.3):  # a window, as in a search for neighbours
                start = self.random.choice(["i // 3", self.index(self.count, wraps=False)])
                arguments = f"{start}, min({start} + {bound}, len(a))"
            self.emit(depth, f"for {counter} in range({arguments}):")
        else:
            self.emit(depth, f"{counter} = 0")
            self.emit(depth, f"while {counter} < 4 and {self.condition()}:")
            self.emit(depth + 1, f"{counter} += 1")
        self.variables[counter] = int
        self.guarded(depth, True, is_uniform, stays_uniform)
        self.variables = outer
        if not stays_uniform and self.chance(0.1):
            self.emit(depth, "else:")
            self.assign(depth + 1)

    def leave(self, depth, in_loop):
        ways = ["break", "break", "continue"] * in_loop
        if self.may_return:
            result = self.result_type and self.converted(self.expression(1), self.result_type)
            ways.append(f"return {result or ''}")
        if not ways:
            self.assign(depth)
            return
        self.emit(depth, f"if {self.condition()}:")
        if self.chance(0.4):
            self.assign(depth + 1)
        self.emit(depth + 1, self.random.choice(ways))

    def cooperate(self, depth):
        value, name = self.expression(1), self.fresh("v")
        kind = value.type if value.type not in (bool, np.bool_) else np.int16
        if self.chance(0.4):
            operation = self.random.choice(["sum", "min", "max", "scan"])
            self.emit(depth, f"{name} = ol.group_{operation}({self.converted(value, kind)})")
        else:
            kind, size, tile = np.dtype(kind).type, int(np.prod(self.group)), self.fresh("tile")
            other = self.random.choice([f"{size - 1} - local", "local - 1", self.index(size)])
            self.emit(depth, f"{tile} = ol.shared({size}, {spelling(kind)})")
            self.emit(depth, f"{tile}[local] = {value.text}")
            self.emit(depth, "ol.barrier()")
            self.emit(depth, f"{name} = {tile}[{other}]")
            self.emit(depth, "ol.barrier()")
        self.variables[name] = kind

    # Expressions

    def converted(self, value, kind):
        if value.type is kind:
            return value.text
        text = value.text
        if is_integer(kind) and self.chance(0.85):  # so that it cannot be refused
            if is_float(value.type):
                text = f"abs(max(-120.0, min(120.0, float({text}))))"
            elif value.type is int:
                text = f"np.int64({text})"
        return f"{spelling(kind)}({text})"

    def stored(self, value, kind):
        return self.converted(value, kind) if is_integer(kind) and self.chance(0.8) else value.text

    def hazard(self, value):
        """Integers that may overflow, and perhaps a mask that makes it harmless."""
        pick = self.random.choice
        if issubclass(value.type, np.integer) and self.chance(0.6):
            grown = f"{value.text} {pick('+-*')} {self.converted(self.atom(), value.type)}"
            forms = [f"{spelling(value.type)}({grown})", f"(({grown}) & 15)", f"(({grown}) % 8)"]
            return Expression(pick(forms), value.type)
        whole = self.converted(value, int)
        grown = pick([f"{whole} * {pick(LARGE_INTEGERS)} + i", f"{whole} << {pick([9, 40, 62])}"])
        ending = pick(["& 0xFFFFFFFF", "% 2**32", ">> 20 & 255", "& (n + 7)", "% 1009", "// 3"])
        return Expression(f"(({grown}) {ending})", int)

    def index(self, length, wraps=True):
        value = self.atom() if self.chance(0.6) else Expression("i", int)
        text = f"{self.converted(value, int)} % {length}"
        return f"{text} - {length // 2}" if wraps and self.chance(0.2) else text

    def condition(self):
        roll = self.random.random()
        if roll < 0.2:
            return f"i {self.random.choice(COMPARISONS)} {self.random.choice(['n', 'n + 9', '17'])}"
        if roll < 0.28 and self.group and self.result_type is None:
            return f"ol.local_id({len(self.group) - 1}) == {self.random.choice([0, 0, 0, 1])}"
        if roll < 0.35:
            joint = self.random.choice(["and", "or", "and not"])
            return f"({self.comparison(0).text} {joint} {self.expression(0).text})"
        return self.comparison(self.random.choice([0, 0, 1])).text

    def comparison(self, depth):
        left, right = self.varying(depth), self.expression(0)
        kind = bool if {left.type, right.type} <= {int, float, bool} else np.bool_
        return Expression(f"({left.text} {self.random.choice(COMPARISONS)} {right.text})", kind)

    def varying(self, depth):
        """Not a literal, so that the compiler cannot decide it."""
        return self.binary(depth - 1, self.atom()) if depth else self.atom()

    def atom(self):
        pick, roll = self.random.choice, self.random.random()
        if roll < 0.72 and self.variables:
            name = pick(list(self.variables)[-5:])
            return Expression(name, self.variables[name], is_small=False)
        if roll < 0.82 and self.variables:
            return pick([Expression("i", int), Expression("n", int), Expression("x", float)])
        if roll < 0.92 and self.uses_private and self.result_type is None:
            return Expression(f"mine[{pick(['0', '-1', 'i % 3'])}]", np.int32)
        name = pick(list(self.arrays))
        counters = [f"{k} % len({name})" for k in self.variables if k.startswith("k")] * 4
        last = f"len({name}) - 1"
        for k in (k for k in self.variables if k.startswith("k")):  # checks that can be hoisted
            counters += [k, k, f"{k} - 1", f"{last} - {k}", f"min(i + {k}, {last})", f"{k} // 2"]
            counters += (
                [f"min(column + {k}, {last})"] * 6 * (self.place != "i" and not self.result_type)
            )
        indices = ["i", "i", "i", "i - 1", "-1", f"{last} - i", f"min(i + 1, {last})", *counters]
        indices += [f"(i + n) % len({name})", f"i * 7 % len({name})", "i // (n + 1)"]
        return Expression(f"{name}[{pick(indices)}]", self.arrays[name])

    def expression(self, depth):
        pick, roll = self.random.choice, self.random.random()
        if depth == 0 or roll < 0.15:
            literal = pick(
                [
                    Expression(str(pick([0, 1, 2, 3, 7, 100])), int, True),
                    Expression(pick(["0.5", "0.1", "-3.0"]), float),
                ]
            )
            return literal if self.chance(0.25) and depth < 2 else self.atom()
        if roll < 0.52:
            return self.binary(depth - 1, self.varying(depth - 1))
        value = self.varying(depth - 1)
        if roll < 0.6:
            return self.hazard(value)
        if roll < 0.68:
            kind = pick([*NUMPY_TYPES, int, float])
            return Expression(self.converted(value, kind), kind)
        if roll < 0.74:
            return self.comparison(depth - 1)
        if roll < 0.86:
            other = self.converted(self.expression(0), value.type)
            forms = [
                "min({}, {})",
                "max({}, {})",
                "({} or {})",
                f"({{}} if {self.condition()} else {{}})",
            ]
            return Expression(pick(forms).format(value.text, other), value.type)
        if roll < 0.92 and self.result_type is None and len(self.helpers) < 2:
            return self.call(value)
        if value.type in (bool, np.bool_):
            return Expression(f"(not {value.text})", bool)
        forms = [
            ("(-{})", value.type),
            ("abs({})", value.type),
            ("round({})", int),
            ("({} ** 2)", value.type),
        ]
        forms += (
            [("(~{})", value.type)]
            if is_integer(value.type)
            else [("math.sqrt({})", value.type), ("math.floor({})", int)]
        )
        form, kind = pick(forms)
        return Expression(form.format(value.text), kind)

    def binary(self, depth, left):
        while True:
            right = self.expression(depth)
            symbol = self.random.choice([*OPERATORS, *"+-*+-*"])
            sides = [left, right] if self.chance(0.7) else [right, left]
            try:
                kind = type(OPERATORS[symbol](sides[0].type(1), sides[1].type(1)))
            except TypeError:
                continue
            # The remainder of floats is long code, and has tests of its own.
            if not (symbol in ("//", "%") and is_float(kind) and self.chance(0.9)):
                break
        texts = [side.text for side in sides]
        for position, side in enumerate(sides):
            is_count = kind is int and position == 1 and symbol in ("<<", ">>")
            meets_numpy = kind is not int and is_integer(sides[1 - position].type)
            if (
                side.type is int
                and not side.is_small
                and (is_count or meets_numpy)
                and self.chance(0.98)
            ):
                texts[position] = f"({side.text} & 127)"
        if symbol in ("//", "%") and is_integer(kind) and self.chance(0.98):
            texts[1] = f"({texts[1]} or {'True' if sides[1].type in (bool, np.bool_) else 3})"
        return Expression(f"({texts[0]} {symbol} {texts[1]})", kind)

    def call(self, argument):
        name, kind = self.fresh("helper"), self.random.choice(NUMPY_TYPES)
        saved = self.variables, self.lines, self.may_return
        self.variables, self.lines, self.may_return = {"v": argument.type}, [], True
        self.result_type = kind
        self.statement(0, in_loop=False, is_uniform=False)
        self.emit(0, f"return {self.converted(self.expression(1), kind)}")
        self.helpers.append("\n".join([f"def {name}(v, a, b, i, n, x):", *self.lines]))
        self.variables, self.lines, self.may_return = saved
        self.result_type = None
        return Expression(f"{name}({argument.text}, a, b, i, n, x)", kind)
