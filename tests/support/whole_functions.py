"""Random whole functions, run by CPython and through `ol.jit`: `whole_functions.py FIRST COUNT`.

Their numbers are small whole ones, so that no order of a sum changes a bit. Compared are the
results and their classes, the arguments afterwards, which arrays are one or share memory, and an
exception's class and line. With `--in-tiles` each is a time loop, whose arrays count as large.
"""

import argparse
import inspect
import itertools
import linecache
import random
import traceback

import numpy as np

VECTORS, SCALARS = ["a", "b", "c"], ["s", "t"]
PRELUDE = """import math
import numpy as np


class Stop(Exception):
    pass


def bump(x, by):
    x[1:] += by
    return x[0]


def mixed(x, y):
    return (x + 2 * y) % 7


def either(x, y, is_first):
    return x if is_first else y[:]


def peeked():
    return the_box.x


def smoothed(x):
    out = x.copy()
    for i in prange(1, len(x) - 1):
        out[i] = (x[i - 1] + x[i + 1]) % 13
    return out


def function(a, b, m, k, n, s, box):
    c, t, count, level, log = np.ones(n), 1.0, 0, 0, []
"""


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.depth = 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def vector(self):
        return self.pick(*VECTORS)

    def number(self, *terms):
        terms = (*terms, *terms, "s", "t", "3.0", "box.x", "m[1, 2]")
        one, other, third = (self.pick(*terms) for _ in range(3))
        return self.pick(
            f"({one} + {other}) % 11",
            f"({one} * {other} - {third}) % 13",
            f"mixed({one}, {other})",
            f"abs({one} - {other})",
        )

    def part(self):
        return self.vector() + self.pick("[1:-1]", "[2:]", "[:-2]", "[-2:0:-1]")

    def arrays(self, leaf):
        x, y, z = leaf(), leaf(), self.pick(leaf(), "s", "2")
        return self.pick(
            f"({x} + {y} * {z}) % 11",
            f"np.where({x} > {y}, {x} - {y}, {z})",
            f"np.minimum({x} ** 2, abs({y} - {z}) + 1)",
            f"np.floor({x} / 2) + (t + 1) * {y} % 5",
        )

    def whole_arrays(self):
        x, y = self.vector(), self.vector()
        return self.pick(
            [f"{self.part()} = {self.arrays(self.part)}"],
            [f"{self.part()} += {self.arrays(self.part)}"],
            [f"{x} = {self.arrays(self.vector)}"],
            [f"{x} -= {self.arrays(self.vector)}"],
            [f"w = {self.arrays(self.vector)}", f"{x} = (w * w + {y}) % 17"],
            [f"w = {x} * 2 + 1", f"{x}[0] = 5", f"{y} = w - {x}"],
            [f"w = {x} - {y}", "z = w * w + s", f"{x} = {y} + 1", f"{y} = (z + w * {x}) % 7"],
            [f"{x}, {y} = {y}, {x}"],
            [f"{x} = {y}{self.pick('[::-1]', '[:]', '[...]', '.T', '.reshape(-1)', '')}"],
            [f"{x} = either({x}, {y}, s > 4)"],
            [f"{x}[{x} > 4] = {y}[{x} > 4] * 2 % 5"],
            [f"w = {y} < 3", f"{x}[w] = s"],
            [f"{x}[k[:3]] = {y}[:3]"],
            [f"{x}[2] += {y}[3]"],
            ["m[:] = (m + np.add.outer(m[:, 1], m[2])) % 9"],
            ["m[1:, ::2] = (m[:-1, 1::2] * 2 + m[0, :3]) % 7"],
            [f"s = ({x} * {y}).sum() % 5"],
            [f"t = bump({x}, 2) + {x}[1]"],
            [f"{x} = {y} * 2 + bump({y}, 1)"],
            [f"{x} = smoothed({y})"],
            [f"box.u, {x} = {x}, box.u"],
            [f"log.append(repr({x}[:2].tolist()))"],
            [f"{x}.sort()"],
            [f"w = {x} * 2", f"z = np.round({y}, 0, {x})", f"{y} = (w + z) % 7"],
            [f"{x} = np.r_[1, ({y}[1:] * 2 + 1) % 5]"],
            [f"{x} = np.transpose([({x} + {y}) % 3, {y}])[:, 0]"],
        )

    def promised(self):
        x, y = self.vector(), self.vector()
        body = self.pick(
            [f"w[i] = {self.number(f'{x}[i]', f'{y}[i - 1]')}"],
            [f"total += {x}[i] % 3", f"w[i] = {y}[k[i]]"],
            [f"if {x}[i] > 3:", "    count += 1", "    continue", f"total = total - {y}[i]"],
            [f"total = max(total, {x}[i] - i % 3)"],
            [f"w[k[i]] += {x}[i]"],
            [f"last = {x}[i] * 2", "w[i] = last"],
        )
        head = ["w, total, last = np.zeros(n), s, 0.0", f"for i in prange({self.bounds()}):"]
        return [*head, *indented(body), f"{self.vector()} = w", "t = (total + last) % 9"]

    def bounds(self):
        return self.pick("n", "1, n", "n - 1, 0, -1", "1, n, 2", "int(k[0]), len(a)", "0")

    def plain(self):
        x, y = self.vector(), self.vector()
        index = self.pick("i", "i", "i - 1", "n - 1 - i", "k[i]", "i // 2", "0")
        value = self.number(f"{x}[i]", f"{y}[{index}]")
        steps = [
            [f"{x}[i] = {value}"],
            [f"{x}[{index}] = {value}"],
            [f"box.u[i] += {y}[i] % 2"],
            ["j = k[i]", f"{x}[j] {self.pick('=', '+=')} {y}[i] % 3"],
            [f"if {y}[i] > 2:", f"    {x}[i // 2] += {x}[i] % 3"],
            [f"s = {value}"],
            [f"box.x = {value}"],
            [f"box.x = {value}", f"{x}[i] = {self.pick('peeked()', 'box.itself.x')}"],
            [f"count += int({x}[i] > 2)"],
            [f"t = max(t, {x}[i])"],
            [f"level = {self.pick('i', 'k[i]', 'level + 1', '0')} if {x}[i] > 4 else {y}[i] / 2"],
            [f"level = max(level, {x}[i] - 8) * 2 % 7"],
            [f"if {x}[i] > 9:", "    " + self.pick("break", "continue", "return i, s, a")],
            [f"if {x}[i] > 11:", "    " + self.pick("raise Stop(i)", "assert i < 5, f'at {i}'")],
            ["if i % 1000 == 3:", f"    log.append({x}[i])"],
        ]
        body = [line for step in self.random.sample(steps, self.pick(1, 1, 2)) for line in step]
        if self.pick(0, 0, 0, 1):
            return [
                f"for i, (v, z) in enumerate(zip({x}, {y})):",
                *indented(body),
                "count += int(v)",
            ]
        ending = self.pick([], [], [], ["else:", "    t = 2.0"], ["count += i"])
        return ["i = -1", f"for i in range({self.bounds()}):", *indented(body), *ending]

    def nest(self):
        other = self.pick("m[i, j]", "m[i - 1, j]", "m[i, j - 1]", "m[0, j]", "a[i + j]")
        return [
            f"for i in range({self.pick('', '1, ')}len(m)):",
            *self.pick([], ["    r = b[i] % 3"]),
            "    for j in range(m.shape[1]):",
            f"        m[i, j] = {self.number(other)}",
        ]

    def compound(self):
        self.depth += 1
        body, step = indented(self.block(self.pick(1, 2, 3))), f"step{self.depth}"
        self.depth -= 1
        return self.pick(
            [f"for {step} in range(3):", *body],
            [f"{step} = 0", f"while {step} < 2:", f"    {step} += 1", *body],
            ["if a[1] > b[2]:", *body],
            ["try:", *body, "except (Stop, AssertionError):", "    count += 100"],
        )

    def block(self, length):
        kinds = [self.whole_arrays] * 3 + [self.promised, self.plain, self.plain, self.nest]
        kinds += [self.compound] * 2 * (self.depth < 2)
        return [line for _ in range(length) for line in self.pick(*kinds)()]

    def time_loop(self):
        """Steps that may wait for each other, around statements of any kind."""
        x, y = self.vector(), self.vector()
        steps = [
            [f"{x}[1:-1] = ({y}[2:] + {y}[:-2] * 2) % 11"],
            [f"{y}[1:] += {x}[:-1] % 3 - 1"],
            [f"{x} *= -1"],
            ["for i in range(1, n - 1):", f"    c[i] = ({x}[i - 1] + {y}[i + 1]) % 7"],
        ]
        body = [*self.pick(*steps), *self.pick(*steps), *self.block(1), *self.pick(*steps)]
        return ["for time in range(4):", *indented(body)]

    def source(self, in_tiles=False):
        steps = self.time_loop() if in_tiles else self.block(self.pick(2, 3, 4))
        body = [*steps, "return a, b, c, c[1:], s, t, count, level, log"]
        return PRELUDE + "\n".join(indented(body)) + "\n"


def indented(lines):
    return [f"    {line}" for line in lines]


class Box:
    pass


def arguments(seed, in_tiles=False):
    generator, pick = np.random.default_rng(seed), random.Random(seed).choice
    n = 17_000 if in_tiles else pick([12, 12, 17_000])
    pool = generator.integers(0, 10, 3 * n).astype(float)
    a, b = pick(
        [
            (pool[:n].copy(), pool[n : 2 * n].copy()),
            (pool[:n], pool[n : 2 * n]),
            (pool[:n], pool[1 : n + 1]),
            (pool[:n],) * 2,
            (pool[: 2 * n : 2], pool[1 : 2 * n : 2]),
            (pool[::3], pool[1 : 2 * n : 2]),
        ]
    )
    m = generator.integers(0, 10, (n // 3, 6)).astype(float, order=pick("CCF"))
    box = Box()
    box.x, box.u, box.itself = np.float64(2), np.ones(n), box
    return a, b, m, generator.integers(0, n, n), n, np.float64(2), box


def outcome(function, seed, filename, in_tiles=False):
    """All that a caller can see, as plain values."""
    given, raised = arguments(seed, in_tiles), None
    inspect.unwrap(function).__globals__["the_box"] = given[-1]
    try:
        result = function(*given)
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == filename
        ]
        if type(error).__name__ not in ("Stop", "AssertionError"):
            raise
        result, raised = (), (type(error).__name__, error.args, lines[-1])
    values = [*result, *given[:4], given[-1].x, given[-1].u]
    arrays = [value for value in values if isinstance(value, np.ndarray)]
    pairs = list(itertools.combinations(arrays, 2))
    sharing = [
        (np.shares_memory(x, y), x.__array_interface__ == y.__array_interface__) for x, y in pairs
    ]
    identical = {number for number, (x, y) in enumerate(pairs) if x is y}
    return {
        "raised": raised,
        "sharing": sharing,
        "identical": identical,
        **dict(enumerate(map(described, values))),
    }


def described(value):
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tolist()
    if isinstance(value, list):
        return [described(item) for item in value]
    # Where a Python number and NumPy's of the same type meet, a kernel has the latter.
    return np.result_type(value) if isinstance(value, int | float | np.number) else None, value


def loaded(source, filename, prange):
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    namespace = {"prange": prange, "__name__": "whole"}
    exec(compile(source, filename, "exec"), namespace)
    return namespace["function"]


def shrink_caches():
    from offload_compiler.jit import deferral
    from offload_host import skewing

    deferral.LARGE_BYTES, skewing._LEAST_BYTES = 100_000, 1000
    skewing._TILE = skewing._ELEMENTWISE_TILE = 4000


def difference(seed, on=None, in_tiles=False):
    """None if there is none."""
    import offload as ol

    source, filename = Writer(seed).source(in_tiles), f"whole_{seed}.py"
    expected = outcome(loaded(source, filename, range), seed, filename, in_tiles)
    try:
        found = outcome(
            ol.jit(loaded(source, filename, ol.prange), on=on), seed, filename, in_tiles
        )
    except Exception:
        return f"seed {seed}:\n{source[len(PRELUDE) :]}{traceback.format_exc(-3)}"
    if wrong := [key for key in expected if expected[key] != found.get(key)]:
        shown = [str(each.get(wrong[0]))[:300] for each in (expected, found)]
        body = source[len(PRELUDE) :]
        return f"seed {seed}: {wrong} differ\n{body}Python: {shown[0]}\nol.jit: {shown[1]}"
    return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--on", help="a filter, such as opencl")
    parser.add_argument("--in-tiles", action="store_true")
    options = parser.parse_args()
    if options.in_tiles:
        shrink_caches()
    seeds = range(options.first, options.first + options.count)
    texts = (difference(seed, options.on, options.in_tiles) for seed in seeds)
    failures = [print(text, flush=True) for text in texts if text]
    print(f"{len(failures)} of {options.count} differ")
    raise SystemExit(bool(failures))
