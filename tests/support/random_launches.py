"""Random kernels of branches, loops and stores, whose derivatives are judged by differences.

python tests/support/random_launches.py FIRST_SEED COUNT [FILTER]
"""

import linecache
import math
import random
import sys

import numpy as np

import offload as ol
from launch_gradients import check
from offload_compiler.gradients.adjoint import segments

ITEMS, ROW = 8, 5


class Writer:
    """Decisions come from integers alone, so the function is smooth."""

    def __init__(self, seed, kind):
        self.random, self.kind, self.lines, self.names = random.Random(seed), kind, [], 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def integer(self, counters):
        own = self.pick(*counters, "i", "m", str(self.random.randrange(4)))
        return self.pick(own, f"k[({own}) % {ITEMS}]", f"({own} + m)", f"slots[({own}) % 3]")

    def place(self, counters):
        at = f"{self.integer(counters)} % {ROW}"
        arrays = ["a", "b", "own", "other"] + ["y"] * (self.kind == "alone")
        return self.pick(f"{self.pick(*arrays)}[{at}]", f"rows[i, {at}]", "u", "v", "w", "u", "v")

    def value(self, counters, depth=2):
        if not depth or self.random.random() < 0.25:
            outside = f"x[{self.integer(counters)} % {ITEMS}]"
            return self.pick(self.place(counters), self.place(counters), outside, "s")
        one, other = (self.value(counters, depth - 1) for _ in range(2))
        return self.pick(
            f"math.sin({one} + {other})",
            f"math.tanh({one} * {other})",
            f"0.5 * ({one} - {other})",
            f"{one} / (2 + math.cos({other}))",
            f"({one} if {self.test(counters)} else {other})",
        )

    def test(self, counters):
        return f"{self.integer(counters)} % {self.pick(2, 3)} == {self.pick(0, 1)}"

    def block(self, depth, counters, is_together):
        for _ in range(self.random.randint(1, 3) + 2 * (depth == 1)):
            self.statement(depth, counters, is_together)

    def statement(self, depth, counters, is_together):
        """`is_together`: every work-item of the group gets here."""

        def add(*lines):
            self.lines += ["    " * depth + line for line in lines]

        kind, value = self.random.randrange(14 if depth < 4 else 9), self.value(counters)
        self.names += 1
        name = f"n{self.names}"
        if kind < 3:
            add(f"{self.place(counters)} = {value}")
        elif kind == 3:
            add(f"{self.place(counters)} += 0.3 * {value}")
        elif kind == 4:
            add(f"y[{self.integer(counters)} % {ROW}] += 0.3 * {value}")
        elif kind == 5:
            number = f"({self.integer(counters)} + 1) % 7"
            add(self.pick(f"m = {number}", f"slots[{self.integer(counters)} % 3] = {number}"))
        elif kind == 6:
            fresh = f"a = np.sin(b * {value})"
            add(self.pick("a, b = b, a", "own, other = other, own", fresh, "b = rows[i]"))
        elif kind in (7, 8) and is_together:
            read = f"tile[{self.integer(counters)} % 4]"
            exchange = [
                "ol.barrier()",
                f"tile[ol.local_id()] = {value}",
                "ol.barrier()",
                f"u = {read}",
            ]
            add(*self.pick(exchange, [f"v = 0.2 * ol.group_sum({value})"]))
        elif kind in (7, 8):
            exits = ["break", "continue"] * 2 * bool(counters) + ["return"]
            if self.kind != "groups":
                add(
                    f"if {self.test(counters)}:",
                    f"    out[i] += {value}",
                    f"    {self.pick(*exits)}",
                )
            else:
                add(f"w = {value}")
        elif kind < 11:
            add(f"if {self.test(counters)}:")
            self.block(depth + 1, counters, is_together=False)
            if self.pick(True, False):
                add("else:")
                self.block(depth + 1, counters, is_together=False)
        else:
            is_even = is_together and self.pick(True, True, False)
            count = f"k[{self.pick(0, 1)}] % 3 + 1" if is_even else f"{self.integer(counters)} % 4"
            counted = [f"for {name} in range({self.pick(count, f'{count}, -1, -2')}):"]
            add(
                *self.pick(counted, [f"{name} = {count}", f"while {name} > 0:", f"    {name} -= 1"])
            )
            self.block(depth + 1, [*counters, name], is_even)

    def kernel(self):
        self.block(1, [], is_together=self.kind == "groups")
        size = self.pick(ROW, 100)  # in registers, or in storage
        return [
            "def kernel(x, y, rows, out, k, s):",
            "    i, m, slots = ol.global_id(), 1, np.zeros(3, np.int64)",
            f"    u, v, w, own, other = x[i], s, 0.5, np.ones({size}), np.zeros({size})",
            "    a, b = rows[i] * s, np.cos(rows[i])",
            *["    tile = ol.shared(4, np.float64)"] * (self.kind == "groups"),
            *self.lines,
            "    out[i] = u * v + w * own[m % 5] + a[m % 5] * b[0] + other[1]",
        ]


def check_seed(seed, on="host"):
    kind = ("parallel", "alone", "groups")[seed % 3]
    lines, filename = [f"{line}\n" for line in Writer(seed, kind).kernel()], f"<seed {seed}>"
    linecache.cache[filename] = (0, None, lines, filename)
    namespace = {"ol": ol, "np": np, "math": math}
    exec(compile("".join(lines), filename, "exec"), namespace)
    rng = np.random.default_rng(seed)
    arrays = [rng.normal(size=shape) for shape in (ITEMS, ROW, (ITEMS, ROW), ITEMS)]
    shape, group = (1 if kind == "alone" else ITEMS), (4 if kind == "groups" else None)
    launcher = ol.kernel(namespace["kernel"], options={"host": {"lanes": 1}}).over(
        shape, group=group, on=on
    )
    try:
        check(launcher, *arrays, rng.integers(0, 9, ITEMS), 0.7, tolerance=1e-5)
    except Exception as error:
        error.add_note("".join(lines))
        raise


if __name__ == "__main__":
    segments.LEAST_WORK = 1  # so that short loops too have several
    first, count = map(int, sys.argv[1:3])
    for seed in range(first, first + count):
        check_seed(seed, *sys.argv[3:])
        print(seed, end=" ", flush=True)
