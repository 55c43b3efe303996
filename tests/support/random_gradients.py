"""Gradients of random programs: `random_gradients.py FIRST COUNT [--on=FILTER] [--jax]`.

Each is judged by differences of the untouched Python, by forward mode, and its product with the
Hessian by differences of gradients. With `--jax`, the same source also runs on JAX's numbers.
"""

import argparse
import linecache
import math
import operator
import random
import traceback
import types

import numpy as np

VECTORS = ["a", "b", "c"]
PRELUDE = """
def soft(x, y):
    return math.sin(x) * y / (1 + y * y) if x > y else math.tanh(x * y)


def halved(x, depth):
    return x if depth == 0 else 0.5 * halved(math.cos(x), depth - 1) + 0.1 * x


def bump(x, by):
    x[1:] += 0.2 * by
    return x[0]


class Box:
    def __init__(self, u, x):
        self.u, self.x = u, x

    def relax(self, rate):
        self.u = self.u * np.cos(self.u * rate) + 0.1 * self.x


@ol.kernel
def blend(x, y, weight):
    i = ol.global_id()
    x[i] = math.sin(x[i] * y[i]) + weight * y[i] / 4


@ol.kernel
def deposit(total, x, where):
    i = ol.global_id()
    total[where[i]] += 0.3 * x[i] * x[i - 1]


@ol.kernel
def settle(out, x):
    i = ol.global_id()
    v, rounds = x[i], 0
    while v * v > 0.05 and rounds < 9:
        v, rounds = 0.6 * math.sin(v) * math.cos(x[i - 1]), rounds + 1
    out[i] = v


def function(a, b, m, s, k):
    n, c, t, log = len(a), np.cos(a), 0.5, []
    box = Box(b * 0.5, s)
"""
EPILOGUE = """\
    weights = np.cos(np.arange(n) * 1.7)
    total = np.sum(weights * a) + np.sum(b * c) + np.sum(box.u * weights[::-1]) + np.sum(m * m[0])
    return total + s * t + box.x + sum(log)
"""


def indented(lines):
    return [f"    {line}" for line in lines]


class Writer:
    def __init__(self, seed, is_elementary):
        self.random, self.depth = random.Random(seed), 0
        self.is_elementary = is_elementary
        """Then it uses only what an array of objects can do."""

    def pick(self, *choices):
        return self.random.choice(choices)

    def vector(self):
        return self.pick(*VECTORS)

    def number(self, *terms):
        terms = (*terms, *terms, "s", "t", "0.7", "box.x", "m[1, 2]")
        x, y, z = (self.pick(*terms) for _ in range(3))
        return self.pick(
            f"math.sin({x} + {y} * {z})",
            f"{x} * {y} / (1 + {z} ** 2 + {x} * {x})",
            f"soft({x}, {y} - 0.1)",
            f"max({x}, 0.3 * {y} + 0.1) - 0.5 * abs({z} - 0.2)",
            f"math.sqrt(1 + {x} * {x}) * math.exp(-{y} * {y})",
        )

    def part(self):
        return self.vector() + self.pick("[1:-1]", "[2:]", "[:-2]", "[-2:0:-1]")

    def arrays(self, leaf):
        x, y, z = leaf(), leaf(), self.pick(leaf(), "s", "t")
        return self.pick(
            f"np.sin({x} + {y} * {z})",
            f"np.where({x} > 0.1, {x} * 0.5, np.tanh({y} * {z}))",
            f"{x} * {y} / (1 + {z} ** 2 + {y} * {y})",
            f"np.exp(-{x} * {x}) * np.maximum({y}, 0.15) - 0.3 * {z}",
        )

    def whole_arrays(self):
        x, y = self.vector(), self.vector()
        return self.pick(
            [f"{self.part()} = {self.arrays(self.part)}"],
            [f"{self.part()} += {self.arrays(self.part)}"],
            [f"{self.part()} *= {self.part()}"],
            [f"{self.part()} = {self.part()}"],
            [f"{x} = {self.arrays(self.vector)}"],
            [f"w = {x} * {y}", f"{x}[0] = s", f"{y} = np.sin(w - {x})"],
            [f"{x}, {y} = {y}, {x}"],
            [f"{x} = {y}{self.pick('[::-1]', '[:]', '')}"],
            [f"{x}[{y} > 0.2] *= 0.5 * s"],
            [f"{x} = {y}[k] * {x}"],
            [f"{x}[k[:5]] = {y}[:5] * t"],
            [f"np.add.at({x}, k, 0.2 * {y})"],
            [f"{x}[0] = {x}[0] * {x}[0]"],
            [f"s = math.sin(np.sum({x} * {y}) / n) ** 2 + 0.3"],
            [f"t = bump({x}, {y}[2]) * 0.5"],
            [f"m[:] = np.tanh(m @ m.T + np.outer({x}[:3], {y}[-3:]))"],
            [f"{x}[:3] = np.sin(m @ {y}[:3])"],
            [f"{x} = np.sin(np.cumsum({y}) / n) + np.roll({x}, 2)"],
            [f"{x} = np.concatenate([{y}[3:], m[1] * s])"],
            [f"box.u, {x} = {x}, box.u"],
            ["box.relax(t)"],
            [f"log.append({self.number(f'{x}[1]')})"],
            [f"t = 0.2 * sum(v * v for v in {x}[:4])"],
            [f"repr({x}[:2])"],
        )

    def libraries(self):
        x, y = self.vector(), self.vector()
        return self.pick(
            [f"{x} = np.sort({y} + 0.01 * np.cos(np.arange(n)))"],
            [f"{x}[:3] = np.linalg.solve(m @ m.T + np.eye(3), {y}[:3])"],
            ["t = math.tanh(np.linalg.det(m) + np.linalg.eigvalsh(m + m.T)[-1])"],
            [f"{x} = np.sin(np.fft.ifft(np.fft.fft({y}) * np.exp(1j * {x})).real)"],
            [f"z = {x} + 1j * {y}", f"{x} = np.tanh((z * np.exp(1j * z) * z.conj()).imag)"],
            [f"s = float(np.std({x})) + 0.1 * math.tanh(np.linalg.norm({y}) / n)"],
            [f"t = math.sin(ol.sum({x} * {y}) / n)"],
            [f"w = {y}.copy()", f"np.multiply(w, {x}, out=w)", f"{x} = np.pad(w[1:-1], 1)"],
            [
                "w = np.zeros(n)",
                "for i in ol.prange(n):",
                f"    p = np.array([[2 + {x}[i] ** 2, {y}[i - 1] / 9], [0.1, 2.0]])",
                f"    w[i] = np.sort(np.linalg.solve(p, np.array([s, {y}[i]])))[0]",
                f"{y} = w",
            ],
        )

    def launches(self):
        x, y = self.vector(), self.vector()
        return self.pick(
            [f"blend.over(n)({x}, {y}.copy(), s)"],
            [f"blend.over(n)({x}, {x}, t)"],
            ["w = np.zeros(n)", f"deposit.over(n)(w, {x}, k)", f"{y} = np.sin(w)"],
            ["w = np.zeros(n)", f"settle.over(n)(w, {x})", f"{y} = w + {y} / 2"],
        )

    def promised(self):
        x, y = self.vector(), self.vector()
        body = self.pick(
            [f"w[i] = {self.number(f'{x}[i]', f'{y}[i - 1]', f'{x}[i + 1]')}"],
            [f"total += {self.number(f'{x}[i]')}", f"w[i] = {y}[k[i]]"],
            [f"if {x}[i] > 0.3:", "    continue", f"total -= {y}[i] * t"],
            [f"total = max(total, {x}[i] + i / n)"],
            [f"w[k[i]] += {x}[i] * s / 4"],
            [
                "p = 1.0",
                "for j in range(k[i] % 4):",
                f"    p *= math.cos({x}[j] * {y}[i])",
                "w[i] = p",
            ],
            ["p = 0.0", "for j in range(5):", f"    p += {x}[i] * {y}[j] / 5", "w[i] = p * p"],
            [f"w[i] = halved({x}[i], k[i] % 3)"],
            [f"kept = [v for v in {y}[:4] if v > {x}[i] - 0.05]", "w[i] = math.sin(sum(kept))"],
        )
        head = [
            "w, total = np.zeros(n), s",
            f"for i in ol.prange({self.pick('n - 1', '1, n - 1, 2')}):",
        ]
        return [*head, *indented(body), f"{self.vector()} = w", "t = math.sin(total / n)"]

    def plain(self):
        x, y = self.vector(), self.vector()
        index = self.pick("i", "i", "i - 1", "n - 1 - i", "k[i]", "0")
        value = f"0.6 * ({self.number(f'{x}[i]', f'{y}[{index}]')})"
        steps = [
            [f"{x}[i] = {value}"],
            [f"{x}[{index}] = {value}"],
            [f"box.u[i] += 0.2 * {y}[i] * s"],
            [f"s = {value}"],
            [f"box.x = {value}"],
            [f"t += {x}[i] * t / (4 * n)"],
            [f"if {x}[i] > 0.8:", "    " + self.pick("break", "continue")],
            [f"{x}[i], {y}[{index}] = {y}[{index}], {x}[i]"],
            ["if i % 1000 == 3:", f"    log.append({x}[i] * t)"],
        ]
        body = [line for step in self.random.sample(steps, self.pick(1, 2, 2)) for line in step]
        return [f"for i in range({self.pick('n', '1, n', 'n - 1, 0, -1')}):", *indented(body)]

    def nest(self):
        self.depth += 1
        body = indented(self.statements(2))
        self.depth -= 1
        return [self.pick("for _ in range(3):", "for _ in range(5):", "if s > t - 0.01:"), *body]

    def statements(self, count):
        kinds = [self.whole_arrays] * 3 + [self.launches, self.promised, self.plain]
        kinds += [self.libraries] * (not self.is_elementary) + [self.nest] * (self.depth < 2)
        return [line for _ in range(count) for line in self.pick(*kinds)()]

    def source(self):
        return PRELUDE + "".join(f"{line}\n" for line in indented(self.statements(4))) + EPILOGUE


class PlainKernel:
    current = 0

    def __init__(self, body):
        self.body = body

    def over(self, count):
        def launch(*args):
            for PlainKernel.current in range(count):
                self.body(*args)

        return launch


PLAIN = types.SimpleNamespace(
    kernel=PlainKernel, global_id=lambda: PlainKernel.current, prange=range, sum=np.sum
)


def loaded(source, name, ol=PLAIN, np=np, math=math):
    linecache.cache[name] = (len(source), None, source.splitlines(True), name)
    exec(compile(source, name, "exec"), scope := {"ol": ol, "np": np, "math": math})
    return scope["function"]


def point(seed, n):
    generator = np.random.default_rng(seed)
    return [generator.uniform(-1, 1, shape) for shape in (n, n, (3, 3))] + [generator.uniform()]


def moved(values, direction, step):
    return [value + step * each for value, each in zip(values, direction, strict=True)]


def inner(first, second):
    return sum(np.vdot(x, y) for x, y in zip(first, second, strict=True))


def by_differences(function, values, direction):
    """None where two steps disagree: a branch changes sides between, or the program is chaotic."""
    slopes = []
    for step in (1e-6, 1.7e-7):
        high, low = (function(moved(values, direction, sign * step)) for sign in (1, -1))
        slopes.append((high - low) / (2 * step))
    return slopes[0] if np.isclose(*slopes, rtol=1e-5, atol=1e-5) else None


def by_jax(source, values, k):
    """NumPy's arrays of objects hold JAX's numbers, so views and updates mean what they did."""
    import jax
    import jax.numpy as jnp

    class Number:
        def __init__(self, value):
            self.value = value

    def lifted(function, wrap=Number):
        def method(*args):
            if any(isinstance(arg, np.ndarray) for arg in args):
                return NotImplemented
            return wrap(function(*(getattr(arg, "value", arg) for arg in args)))

        return method

    for name in ("add", "sub", "mul", "truediv", "pow", "neg", "abs"):
        setattr(Number, f"__{name}__", method := lifted(getattr(operator, name)))
        setattr(Number, f"__r{name}__", lambda x, y, method=method: method(y, x))
    for name in ("lt", "le", "gt", "ge"):
        setattr(Number, f"__{name}__", lifted(getattr(operator, name), bool))
    scalar = {name: lifted(getattr(jnp, name)) for name in ("sin", "cos", "tanh", "exp", "sqrt")}
    own = {name: np.frompyfunc(function, 1, 1) for name, function in scalar.items()}
    own["zeros"] = lambda n: np.zeros(n).astype(object)
    arrays, numbers = types.SimpleNamespace(**vars(np) | own), types.SimpleNamespace(**scalar)
    function = loaded(source, "in_jax.py", np=arrays, math=numbers)

    def objects(array):
        return np.reshape([Number(item) for item in array.ravel()], array.shape)[()]

    with jax.enable_x64():
        return jax.grad(lambda given: function(*map(objects, given), k).value)(
            [*map(jnp.asarray, values)]
        )


def check(seed, on=None, with_jax=False):
    """Returns whether differences could judge it."""
    import offload as ol

    source, name = Writer(seed, with_jax).source(), f"gradient_{seed}.py"
    n = 7 if with_jax or seed % 4 else 5000
    values, direction = point(seed, n), point(seed + 1, n)
    k = np.random.default_rng(seed).integers(0, n, n)
    plain, ours = loaded(source, name), ol.jit(loaded(source, name, ol), on=on)
    both = ol.value_and_grad(ours, wrt=(0, 1, 2, 3))

    def agree(found, expected, what, tolerance=1e-9):
        np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=what)

    def fresh():
        return moved(values, direction, 0)

    slope = by_differences(lambda given: plain(*given, k), values, direction)
    if slope is None:
        return False
    expected = plain(*(after := fresh()), k)
    value, gradient = both(*(given := fresh()), k)
    agree(value, expected, "the value")
    for found, own in zip(given, after, strict=True):
        agree(found, own, "an argument afterwards")
    agree(inner(gradient, direction), slope, "differences", 1e-4)
    if with_jax:
        for found, theirs in zip(gradient, by_jax(source, values, k), strict=True):
            agree(found, theirs, "JAX")
    if seed % 3 == 0:
        _, tangent = ol.jvp(lambda *given: ours(*given, k), tuple(fresh()), tuple(direction))
        agree(inner(gradient, direction), tangent, "forward mode")
    if seed % 6 == 1:
        bend = by_differences(lambda given: inner(both(*given, k)[1], direction), values, direction)
        _, product = ol.jvp(lambda *given: both(*given, k)[1], tuple(fresh()), tuple(direction))
        if bend is not None:
            agree(inner(product, direction), bend, "forward over reverse", 1e-4)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--on", help="a filter, such as opencl")
    parser.add_argument("--jax", action="store_true")
    options, judged, failed = parser.parse_args(), 0, []
    for seed in range(options.first, options.first + options.count):
        try:
            judged += check(seed, options.on, options.jax)
        except Exception:
            failed.append(seed)
            body = Writer(seed, options.jax).source()[len(PRELUDE) : -len(EPILOGUE)]
            print(f"seed {seed}:\n{body}{traceback.format_exc(-3)}", flush=True)
    print(f"of {options.count}, {judged} agree and {len(failed)} differ: {failed}")
    return bool(failed)


if __name__ == "__main__":
    raise SystemExit(main())
