"""Random kernels and launches, whose races are found by recording every access in plain Python.

python tests/support/racing.py FIRST_SEED COUNT [--on=FILTER]
"""

import collections
import importlib.util
import itertools
import random
import sys
import tempfile
import types
from pathlib import Path

import numpy as np

import offload as ol

LAUNCHES, GROUP, ROOM = 16, 4, 400
OWN = ["i", "i", "2 * i", "i + p", "i * q", "-1 - i", "i ^ 1", "(i + p) % 7", "i * 3 + q"]
OTHER = ["p", "0", "i // 2", "i % q", "i + 1", "2 * i + 1", "min(i, q)", "i >> 1 << 1", "i - q"]
IN_LOOPS = ["i * q + j", "i + j * size", "i + j", "j", "3 * i + j"]
IN_GROUPS = ["here", "here", "3 - here", "here ^ 1", "(here + p) % 4", "0", "here // 2"]
GUARDS = ["i % 2 == p % 2", "i == p", "i < q", "i > p", "i & 2", "i % 3 == 0 or i == q"]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.has_groups = self.random.random() < 0.35
        self.usual = self.random.choice(OWN)

    def element(self, in_loop):
        choice, chance = self.random.choice, self.random.random()
        if self.has_groups and self.random.random() < 0.6:
            return f"tile[{choice(IN_GROUPS)}]"
        index = self.usual if chance < 0.5 else choice(IN_LOOPS if in_loop else OWN + OTHER)
        return f"{choice('aab')}[{index}]"

    def statement(self, in_loop, may_wait):
        chance = self.random.random()
        if chance < 0.2:
            return [f"if {self.random.choice(GUARDS)}:", *self.body(in_loop, may_wait=False)]
        if chance < 0.35 and not in_loop:
            count = self.random.choice(["q", "2", "p"] + ["i % 3"] * (not may_wait))
            return [f"for j in range({count}):", *self.body(True, may_wait)]
        stored = f"{{}} = i + {1000 * self.random.randrange(1000)}"
        line = self.random.choice(["seen += {}", "seen += {}", "{} += i + 1", "{} += 2", stored])
        wait = ["ol.barrier()"] * (may_wait and self.random.random() < 0.75)
        return [line.format(self.element(in_loop)), *wait]

    def body(self, in_loop, may_wait, most=2):
        count = self.random.randint(1, most)
        return ["    " + line for _ in range(count) for line in self.statement(in_loop, may_wait)]

    def source(self):
        lines = ["def kernel(a, b, out, p, q):"]
        lines += ["    i, size, seen = ol.global_id(), ol.global_size(), 0.0"]
        if self.has_groups:
            lines += [f"    here, tile = ol.local_id(), ol.shared({GROUP}, float)"]
            lines += ["    tile[here] = -i", "    ol.barrier()"]
        return "\n".join([*lines, *self.body(False, self.has_groups, 3), "    out[i] = seen\n"])

    def launch(self):
        """The work-items, p and q; and where the two arrays start in one buffer, by what steps."""
        choice = self.random.choice
        size = GROUP * choice([1, 2, 5]) if self.has_groups else choice([1, 2, 3, 7, 20, 37])
        apart = (0, 1), (2 * ROOM, 1)
        others = [((0, 1), (0, 1)), ((0, 2), (1, 2)), ((0, 1), (choice([1, 3, 40]), 1))]
        others += [((ROOM - 1, -1), (0, 1)), ((0, 2), (0, 1))]
        return size, choice(range(5)), choice(range(1, 5)), choice([apart] * 5 + others)


def views(memory, places):
    return [memory[start::step][:ROOM] for start, step in places]


class Recorded:
    """An array that notes who touches which address. A store right after its load is an update."""

    def __init__(self, values, addresses, log):
        self.values, self.addresses, self.log = values, addresses, log

    def __getitem__(self, index):
        self.log.append(["read", self.addresses[index]])
        return Loaded(self.values[index])

    def __setitem__(self, index, value):
        if isinstance(value, Loaded):
            self.log[-1][0] = "update"
        else:
            self.log.append(["write", self.addresses[index]])
        self.values[index] = value


class Loaded(float):
    def __add__(self, other):
        return Loaded(float(self) + other)


def in_python(source, size, p, q, places, group):
    """Whether it races, and else the memory and the output that it leaves."""
    memory, out, touches = np.arange(4.0 * ROOM), np.zeros(size), collections.defaultdict(list)
    addresses, log = views(np.arange(4 * ROOM), places), []
    a, b = (Recorded(*pair, log) for pair in zip(views(memory, places), addresses, strict=True))
    for first in range(0, size, group):
        tile = Recorded(np.zeros(GROUP), [(first, n) for n in range(GROUP)], log)
        running = {
            i: work_item(source, i, size, tile)(a, b, out, p, q)
            for i in range(first, first + group)
        }
        for phase in itertools.count():
            for i, item in list(running.items()):
                if next(item, "end") == "end":
                    del running[i]
                for kind, address in log:
                    touches[address].append((kind, i, first, phase))
                log.clear()
            if not running:
                break
    pairs = (pair for each in touches.values() for pair in itertools.combinations(set(each), 2))
    return any(itertools.starmap(conflict, pairs)), memory, out


def conflict(one, other):
    (kind, i, group, phase), (other_kind, j, other_group, other_phase) = one, other
    are_ordered = i == j or (group == other_group and phase != other_phase)
    return not are_ordered and (kind != other_kind or kind == "write")


def work_item(source, i, size, tile):
    """As a generator, which yields at each barrier."""
    functions = {"global_id": i, "global_size": size, "local_id": i % GROUP, "shared": tile}
    names = {name: lambda *_, value=value: value for name, value in functions.items()}
    exec(
        source.replace("ol.barrier()", "yield") + "    yield",
        scope := {"ol": types.SimpleNamespace(**names)},
    )
    return scope["kernel"]


def compiled(source, path):
    path.write_text(f"import offload as ol\n@ol.kernel\n{source}")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.kernel


def outcomes(seed, folder, on=None):
    """For each launch: "refused" or "right" if offload agrees, and else what went wrong."""
    writer = Writer(seed)
    kernel = compiled(source := writer.source(), Path(folder, f"racing_{seed}.py"))
    group = GROUP if writer.has_groups else None
    for size, p, q, places in 2 * [writer.launch() for _ in range(LAUNCHES)]:
        races, *expected = in_python(source, size, p, q, places, group or 1)
        memory, out = np.arange(4.0 * ROOM), np.zeros(size)
        try:
            kernel.over(size, group=group, on=on)(*views(memory, places), out, p, q)
        except ol.LaunchError as error:
            problem = None if races and "has a race" in str(error) else str(error)
        else:
            is_right = all(map(np.array_equal, (memory, out), expected))
            problem = "a race ran" if races else None if is_right else "a wrong result"
        if problem:
            yield f"seed {seed}, {size=} {p=} {q=} {places}: {problem}\n{source}"
            return
        yield "refused" if races else "right"


def main(first, count, on="--on=host"):
    with tempfile.TemporaryDirectory() as folder:
        seeds = range(int(first), int(first) + int(count))
        tally = collections.Counter(
            outcome for seed in seeds for outcome in outcomes(seed, folder, on.split("=")[1])
        )
    print(f"{tally.pop('right', 0)} right, {tally.pop('refused', 0)} refused", *tally, sep="\n")
    return bool(tally)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
