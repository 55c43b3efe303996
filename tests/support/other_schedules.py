"""Random loops that invite the host's transformations, under schedules drawn at random.

    python tests/support/other_schedules.py FIRST_SEED COUNT

CPython judges each, bit for bit, and a bad index must raise in both or in neither.
"""

import itertools
import random
import sys
import types
from unittest import mock

import numpy as np

import offload as ol
from differential import define
from offload_host.scheduling import choice

_STATEMENTS = (
    "total += {value} * {value}",
    "if {value} > {limit}:\n    found = k\n    break",
    "if {value} < best:\n    best, found = {value}, k",
    "if {value} > 2 or k == j:\n    continue",
    "if k + 2 < n and a[i, k + 2] > {limit}:\n    total += k",
    "if {value} > {limit} and {value} < 0:\n    return",
    "best = min(best, {value})",
    "if {value} > {limit}:\n    counts[at[j]] += 1",
)
_VALUES = (
    "a[i, k]",
    "b[k, j]",
    "b[k - 1, j]",
    "a[i, k + 1]",
    "b[j, k]",
    "b[at[j], k]",
    "a[at[i], 0]",
)


def source(rng):
    def drawn(text):
        while "{value}" in text:
            text = text.replace("{value}", rng.choice(_VALUES), 1)
        return text.format(limit=rng.choice((90, 97, 99)))

    body = "\n".join(
        map(drawn, rng.choices(_STATEMENTS, (3, *[1] * 7), k=rng.choice((1, 1, 2, 3))))
    )
    return (
        "def kernel(a, b, at, n, out, counts):\n"
        "    i, j, total, best, found = ol.global_id(0), ol.global_id(1), 0, 99, -1\n"
        f"    for k in range({rng.choice(('n', '1, n - 1', 'n - 1', 'j, n - 1'))}):\n"
        + "".join(f"        {line}\n" for line in body.splitlines())
        + f"    out[{rng.choice(('i, j', 'j, i'))}] = total + 7 * best + 1000 * found\n"
        + "    counts[at[j] - 1] += 2\n" * (rng.random() < 0.3)
    )


def schedule(rng, first):
    lanes = rng.choice((1, 1, 4, 16))
    panel = lanes * rng.choice((0, 1, 1, 3))
    flags = {name: rng.random() < 0.8 for name in ("combines", "skips", "looks_ahead")}
    return first._replace(
        lanes=lanes,
        axes=rng.choice(((), (1, 0))),
        rows=rng.choice((0, 2, 4)),
        panel=panel,
        packs=lanes > 1 and panel == lanes,
        ends_in_scalar=rng.random() < 0.3,
        **flags,
    )


def check(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    text, shape, n = source(rng), (rng.randint(1, 11), rng.randint(1, 40)), rng.randint(0, 100)
    size = max(n, 40)
    a, b = (
        np.array(numbers.integers(-99, 100, (size, size)), order=rng.choice("CCF")) for _ in "ab"
    )
    given = a, b, np.sort(numbers.integers(3, size=size)), n
    ours, theirs = ((np.zeros((size, size), int), np.zeros(3, int)) for _ in range(2))
    first_schedules, plain, raised = choice.schedules_for, {}, []

    def in_python():
        exec(text, plain)
        for position in itertools.product(*map(range, shape)):
            plain["ol"] = types.SimpleNamespace(global_id=position.__getitem__)
            plain["kernel"](*given, *theirs)

    def compiled():
        drawn = lambda *args: [schedule(rng, first_schedules(*args)[0])]  # noqa: E731
        with mock.patch.object(choice, "schedules_for", drawn):
            ol.kernel(define(f"import offload as ol\n{text}")).over(shape, on="host")(*given, *ours)

    for run in (in_python, compiled):
        try:
            run()
        except IndexError:
            raised.append(run.__name__)
    agree = len(raised) == 2 or (not raised and all(map(np.array_equal, ours, theirs)))
    assert agree, f"seed {seed}, over {shape} with n = {n}; raised: {raised}\n{text}"


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[1]) + int(sys.argv[2])):
        check(seed)
