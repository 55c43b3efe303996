"""Random kernels that invite the host's transformations, under schedules drawn at random.

    python tests/support/other_schedules.py FIRST_SEED COUNT

CPython judges each, bit for bit. A fault must be raised by both or by neither; in a launch of one
work-item it must be the same fault, from the same line, and leave the same memory.
"""

import itertools
import random
import re
import sys
import traceback
import types
from unittest import mock

import numpy as np

import offload as ol
from differential import define
from offload_host.scheduling import choice
from offload_host.scheduling.candidates import candidates

_SEARCHING = (
    "total += {value} * {value}",
    "if {value} > {limit}:\n    found = k\n    break",
    "if {value} < best:\n    best, found = {value}, k",
    "if {value} > 2 or k == j:\n    continue",
    "if k + 2 < n and a[i, k + 2] > {limit}:\n    total += k",
    "if {value} > {limit} and {value} < 0:\n    return",
    "best = min(best, {value})",
    "if {value} > {limit}:\n    counts[at[j]] += 1",
)
_SWEEPING = (
    "{place} = {own} + {own}",
    "{place} = {own} - 3 * {own}",
    "if {own} > 0:\n    {place} = {own}",
    "{place} += {own} if {own} > 0 else {own}",
    "total += {own} * {own}",
    "if {own} > 20:\n    total -= int(small[k])\nelse:\n    total += 2",
    "best = min(best, {own})",
    "found ^= {own}",
    "assert a[i, k] < 99 or k < 9",
    "total += 1000 // (int(a[i, k]) + 99)",
    "for m in range(a[i, k] % 3):\n    total += b[m, k]",
    "kept[k % 8] += {own}",
    "kept[k] = kept[k + 1] + {own}",
)
_VALUES = {
    "value": (
        "a[i, k]",
        "b[k, j]",
        "b[k - 1, j]",
        "a[i, k + 1]",
        "b[j, k]",
        "b[at[j], k]",
        "a[at[i], 0]",
    ),
    "own": (
        *("a[i, k]", "a[i, k]", "b[j - 1, k]", "a[i, k - 1]", "b[j, k + 1]", "b[k, j]", "k"),
        *(
            "a[i, n - 1 - k]",
            "a[i, a[i, k] % 9 - 1]",
            "row[k]",
            "row[k - 1]",
            "row[k + 2]",
            "row[3]",
        ),
        *("later[k]", "later[k + 1]"),
    ),
    "place": ("row[k]", "row[k]", "row[k + 1]", "later[k]", "row[n - k]", "row[2 * k % 50]"),
    "near": (
        *(f"a[i + {y}, j + {x}]" for y in range(3) for x in range(3)),
        *("flat[2 * j + 1]", "flat[2 * j]", "flat[3 * j - 4]"),
        "b[i - 1, j]",
        "b[j, i]",
    ),
    "limit": ("90", "97", "99"),
}
_RANGES = ("n", "1, n - 1", "n - 1", "j, n - 1")
_FAULTS = (IndexError, AssertionError, ZeroDivisionError)
_RESULT = "total + 7 * best + 1000 * found"


def _indented(text):
    return "".join(f"    {line}\n" for line in text.splitlines())


def _search(rng):
    body = rng.choices(_SEARCHING, (3, *[1] * 7), k=rng.choice((1, 1, 2, 3)))
    loop = f"for k in range({rng.choice(_RANGES)}):\n" + _indented("\n".join(body))
    guard = rng.choice(("", "", "if a[i, j] > 60:\n", "if a[i, j] > b[j, i] and j % 2:\n"))
    return (
        (guard + _indented(loop) if guard else loop)
        + f"out[{rng.choice(('i, j', 'j, i'))}] = {_RESULT}\n"
        + "counts[at[j] - 1] += 2\n" * (rng.random() < 0.3)
    )


def _walk(rng):
    """Its length differs widely among neighbours."""
    body = rng.choices(_SEARCHING[:3] + _SEARCHING[4:], k=rng.choice((1, 2)))
    return (
        "k, left, step = 0, a[i, j] * b[i, j] // 99, 0.5 * b[j, 0]\nsteps = 0.0\n"
        "while left > 0:\n"
        + _indented("\n".join(["k = (k + 1) % 39\nleft -= 1 + k % 2\nsteps += step", *body]))
        + f"out[i, j] = {_RESULT} + int(1e6 * steps)\n"
    )


def _sweep(rng):
    """Each work-item has a row of its own, through two views that may overlap."""
    body = "\n".join(rng.choices(_SWEEPING, k=rng.choice((1, 1, 2, 3))))
    return (
        f"row, later = rows[i, j], rows[i, j, {rng.choice((0, 1, 'n % 7', 110))}:]\n"
        "kept = np.zeros(110, np.int64)\n"
        + f"for k in range({rng.choice(_RANGES)}):\n"
        + _indented(body)
        + f"out[i, j] = {_RESULT}{' + kept[3] + kept[17]' * ('kept' in body)}\n"
    )


def _stencil(rng):
    terms = " + ".join(f"{weight} * {{near}}" for weight in range(1, rng.randint(3, 8)))
    stores = (
        "out[i, j] = total",
        "out[i, j] += total",
        "trios[i, j, 0], trios[i, j, 1], trios[i, j, 2] = total, trios[i, j, 2], j",
        "if total > 0:\n    out[i, j] = 5000 // (int({near}) + 99)",
    )
    return f"flat = rows[0, 0, : n + 40]\ntotal = {terms}\n{rng.choice(stores)}\n"


def source(rng, family):
    body = re.sub(r"\{(\w+)\}", lambda name: rng.choice(_VALUES[name[1]]), family(rng))
    return (
        "import numpy as np\n"
        "def kernel(a, b, at, small, n, out, counts, rows, trios):\n"
        "    i, j, total, best, found = ol.global_id(0), ol.global_id(1), 0, 99, -1\n"
    ) + _indented(body)


def schedule(rng, family, first):
    lanes = rng.choice({_search: (1, 1, 4, 16), _sweep: (1,)}.get(family, (4, 8, 16)))
    panel = lanes * rng.choice((0, 0, 1, 3) if family is _search else (0, 0, 0, 0, 1))
    names = ("combines", "skips", "looks_ahead", "refills", "compacts")
    return first._replace(
        lanes=lanes,
        axes=rng.choice(((), (1, 0))),
        along=rng.choice((1, 2)),
        rows=rng.choice((0, 2, 4)),
        panel=panel,
        packs=lanes > 1 and panel == lanes,
        ends=rng.choice(("", "overlapping", "overlapping", "masked", "masked", "scalar")),
        **{name: rng.random() < 0.6 for name in names},
    )


def transformed(seed):
    """In here, a kernel starts with one of its candidates that changes more than the width."""
    first_schedules = choice.schedules_for

    def drawn(kernel, options):
        first, *_ = schedules = first_schedules(kernel, options)
        others = [s for s in candidates(kernel, first) if s._replace(lanes=first.lanes) != first]
        return [random.Random(seed).choice(others)] if others else schedules

    return mock.patch.object(choice, "schedules_for", drawn)


def check(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    family = (_search, _sweep, _stencil, _search, _sweep, _walk)[seed % 6]
    text = f"import offload as ol\n{source(rng, family)}"
    shape, n = (rng.randint(1, 11), rng.randint(1, 40)), rng.randint(0, 100)
    if family is _sweep:
        shape = rng.choice(((1, 1), (1, 1), (2, 3)))
    size = max(n, 40) + rng.choice((0, 2, 2))
    a, b = (
        np.array(numbers.integers(-99, 100, (size, size)), order=rng.choice("CCF")) for _ in "ab"
    )
    given = a, b, np.sort(numbers.integers(3, size=size)), a[0].astype(np.int8), n
    sizes = ((size, size), 3, (2, 3, 220), (11, 40, 3))
    ours = [numbers.integers(9, size=each) for each in sizes]
    theirs, first_schedules = [array.copy() for array in ours], choice.schedules_for

    def in_python():
        exec(compile(text, "plain", "exec"), plain := {})
        for position in itertools.product(*map(range, shape)):
            plain["ol"] = types.SimpleNamespace(global_id=position.__getitem__)
            plain["kernel"](*given, *theirs)

    def compiled():
        drawn = lambda *args: [schedule(rng, family, first_schedules(*args)[0])]  # noqa: E731
        with mock.patch.object(choice, "schedules_for", drawn):
            ol.kernel(define(text)).over(shape, on="host")(*given, *ours)

    faults = []
    for run in (in_python, compiled):
        try:
            with np.errstate(over="raise"):
                run()
        except FloatingPointError:  # NumPy would warn, and a kernel may waive that
            return
        except _FAULTS as error:
            frames = traceback.extract_tb(error.__traceback__)
            line = getattr(error, "lineno", None) or frames[-1].lineno
            faults.append(([isinstance(error, kind) for kind in _FAULTS], line))
    is_same = all(map(np.array_equal, ours, theirs))
    if shape == (1, 1):
        agree = is_same and faults[:1] == faults[1:]
    else:
        agree = len(faults) == 2 or (is_same and not faults)
    assert agree, f"seed {seed}, over {shape} with n = {n}; raised: {faults}\n{text}"


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[1]) + int(sys.argv[2])):
        check(seed)
