"""Runs the calls of `function_cases.py` in kernels, and judges them by NumPy and Python.

    python tests/support/against_numpy.py [--on=FILTER] [--turns FIRST END] [NAME...]

A kernel holds several calls, and each launch runs one of them. Every trial is run on ordinary
values, on values among which are extreme ones, and on many that are equal.
"""

import argparse
import ast
import cmath
import functools
import heapq
import itertools
import math
import operator
import random
import sys
import warnings
from typing import NamedTuple

import numpy as np

import offload as ol
from differential import define
from function_cases import CASES, changed, on_a_heap
from offload.errors import KernelError

DTYPES = "?bhilBHILefdFD"
KNOWN_LENGTHS = (0, 1, 16, 17, 32, 33, 256, 257)
"""On both sides of what is specialised, summed in one block, and computed at once."""
DATA_LENGTHS = (0, 1, 2, 5, 32, 33, 64, 65, 257, 300)
USUAL_LENGTH, MOST_NUMBERS, MOST_LEAVES, CALLS_IN_A_KERNEL = 5, 2048, 4, 4
VECTORS, COUNTS = ("x", "y", "o", "b", "h", "g", "f"), {"two": 2, "many": 100}
MODULES = {"np": np, "math": math, "cmath": cmath, "heapq": heapq, "operator": operator}
HEAD = """\
import cmath, heapq, math, operator, numpy as np
from against_numpy import keep
from function_cases import changed, on_a_heap
"""
ONLY_IN_PYTHON = "builtins", "math", "cmath", "heapq"
"""Their results' types follow rules of the kernel's own, which the conformance suite tests."""
ORDERS = [f"operator.{name}" for name in ("lt", "le", "gt", "ge")]
"""NumPy's scalars and arrays order a complex nan differently. A kernel follows the arrays."""


class Trial(NamedTuple):
    function: str
    call: str
    dtype: str
    length: int | None = USUAL_LENGTH
    """Of the vectors. None if the data decide it."""

    def __str__(self):
        length = "" if self.length == USUAL_LENGTH else f", length {self.length}"
        return f"{self.call} [{np.dtype(self.dtype)}{length}]"


@functools.cache
def names_in(call):
    return frozenset(n.id for n in ast.walk(ast.parse(call)) if isinstance(n, ast.Name))


def trials(functions=CASES):
    for function in functions:
        for call in CASES[function]:
            names = names_in(call)
            is_typed = names & {*"xyomnpqcsteuvT", *COUNTS}
            dtypes = "bhilBHIL" if names & COUNTS.keys() else DTYPES if is_typed else "l"
            yield from (Trial(function, call, dtype) for dtype in dtypes)
            if names & {*VECTORS}:
                usual = [dtype for dtype in "fB" if dtype in dtypes] or ["l"]
                yield from (Trial(function, call, dtype, None) for dtype in usual)
                yield from (Trial(function, call, usual[0], length) for length in KNOWN_LENGTHS)


@functools.cache
def extremes(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True, True, False])
    if dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        negative = [least, least + 1, -7, -1] if least else [most // 2 + 1]
        return np.array([*negative, 0, 1, 2, 6, dtype.itemsize * 8, most - 1, most], dtype)
    limits = np.finfo(dtype)
    sizes = [0.0, limits.smallest_subnormal, 1e-3, 0.5, 1, 2.5, 30, limits.max, np.inf]
    reals = np.array([*sizes, *(-size for size in sizes), np.nan], limits.dtype)
    if dtype.kind == "f":
        return reals
    parts = reals[[0, 9, 2, 4, 13, 5, 15, 8, 17, 18]]
    pairs = list(itertools.product(parts, parts))
    return np.array([complex(*pair) for pair in (*pairs[::3], (limits.max, 1))], dtype)


def drawn(rng, dtype, shape, flavour):
    dtype = np.dtype(dtype)
    numbers = rng.integers(0, 3, shape) if flavour == "equal" else rng.normal(1, 3, shape)
    if dtype.kind == "c":
        numbers = numbers + 1j * (
            rng.integers(2, size=shape) if flavour == "equal" else rng.normal(size=shape)
        )
    made = np.array(
        numbers > 0 if dtype.kind == "b" else abs(numbers) if dtype.kind == "u" else numbers
    ).astype(dtype)
    if flavour == "extreme":
        rare = {"f": [np.nan, np.nan, np.inf, -np.inf, -0.0], "c": [complex(np.nan, 1)]}
        rare = np.array(rare.get(dtype.kind, extremes(dtype.char)), dtype)
        made = np.where(rng.random(shape) < 0.3, rng.choice(rare, shape), made)
    return made


@functools.cache
def arrays(dtype, length, flavour):
    rng = np.random.default_rng([length, DTYPES.index(dtype), len(flavour)])
    shapes = {"x": length, "y": length, "m": (3, 4), "n": (3, 4), "q": (3, 3), "c": (2, 3, 4)}
    made = {name: drawn(rng, dtype, shape, flavour) for name, shape in shapes.items()}
    made |= {n: drawn(rng, kind, length, "usual") for n, kind in zip("bhgf", "?hfd", strict=True)}
    definite = np.array([[9, 1 + 1j, 2], [1 - 1j, 5, 1], [2, 1, 2]])
    made["p"] = (definite if dtype in "FD" else definite.real).astype(dtype)
    if dtype == "?":
        made["p"] = np.eye(3, dtype=bool)
    made["s"], made["t"] = drawn(rng, dtype, (2, 1), "usual")
    made |= {name: np.array([count]).astype(dtype) for name, count in COUNTS.items()}
    return made | {"o": np.sort(made["x"]), "e": extremes(dtype), "k": np.array([3, 0, -1, 3])}


def rounds(trial):
    """The arrays, with the two places in `e` and the length that the data decide."""
    names, count = names_in(trial.call), len(extremes(trial.dtype))
    has_arrays = names & {*"xyomnqc"}
    for flavour in ("usual", "extreme", "equal") if has_arrays else ("usual",):
        given = arrays(
            trial.dtype, DATA_LENGTHS[-1] if trial.length is None else trial.length, flavour
        )
        places = [range(count if name in names else 1) for name in "uv"]
        lengths = DATA_LENGTHS if trial.length is None else [trial.length]
        yield from ((given, at) for at in itertools.product(*places, lengths))


def definition(name, is_cut):
    if name in "uv":
        return f"all_e[at[{'uv'.index(name)}]]"
    if name in ("s", "t", *COUNTS):
        return f"all_{name}[0]"
    return f"all_{name}[: at[2]]" if is_cut and name in VECTORS else f"all_{name}"


def statements(trial):
    names = sorted(names_in(trial.call) & {*arrays("l", 1, "usual"), "u", "v"})
    lines = [f"{name} = {definition(name, trial.length is None)}" for name in names]
    return [*lines, f"T = np.{np.dtype(trial.dtype).type.__name__}", f"result = {trial.call}"]


class Outcome(NamedTuple):
    value: object
    error: Exception | None
    warnings: str = ""


def in_python(trial, given, at):
    scope = {f"all_{name}": array.copy() for name, array in given.items()}
    scope |= {**MODULES, "at": at, "changed": changed, "on_a_heap": on_a_heap}
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="warn", under="ignore"):
        warnings.simplefilter("always")
        try:
            exec(_compiled(trial), scope)
        except Exception as error:
            return Outcome(None, error)
    return Outcome(scope["result"], None, " ".join(str(each.message) for each in caught))


def with_wide_counts(trial, given, at):
    """NumPy's own arithmetic on a narrow count may wrap. To a kernel, a count means its value."""
    return in_python(trial, given | {name: np.array([n]) for name, n in COUNTS.items()}, at)


@functools.cache
def _compiled(trial):
    return compile("\n".join(statements(trial)), "<case>", "exec")


def keep(value, wholes, fractions, facts):
    """In the kernel: a number or an array, with its dtype and its shape."""
    kind, count = np.result_type(value), 0
    facts[0], facts[1] = kind.num, np.ndim(value)
    for axis, extent in enumerate(np.shape(value)):
        facts[2 + axis] = extent
    for index in np.ndindex(np.shape(value)):
        number = value[index] if np.ndim(value) else value
        if count < MOST_NUMBERS:
            if kind.kind in ("f", "c"):
                fractions[count] = number
            else:
                wholes[count] = np.asarray(number).astype(np.int64)
        count += 1


def leaves(value, path="result"):
    if isinstance(value, tuple | list):
        return [leaf for at, item in enumerate(value) for leaf in leaves(item, f"{path}[{at}]")]
    return [] if value is None else [(path, value)]


class Kernel:
    """Of trials that have one dtype and one length."""

    def __init__(self, examples, on):
        self.trials, self.on = list(examples), on
        self.names = sorted(
            {n for t in examples for n in names_in(t.call)} & {*arrays("l", 1, "usual")} | {"e"}
        )
        parameters = ", ".join(f"all_{name}" for name in self.names)
        lines = [*HEAD.splitlines(), f"def kernel(at, wholes, fractions, facts, {parameters}):"]
        self.lines = {}
        for which, (trial, example) in enumerate(examples.items()):
            lines.append(f"    if at[3] == {which}:")
            kept = [
                f"keep({path}, wholes[{n}], fractions[{n}], facts[{n}])"
                for n, (path, _) in enumerate(leaves(example))
            ]
            for line in (*statements(trial), *kept, "return"):
                lines.append(f"        {line}")
                self.lines[len(lines)] = trial
        self.kernel = ol.kernel(define("\n".join(lines) + "\n"), options={"host": {"lanes": 1}})

    def run(self, trial, given, at):
        wholes, fractions = (np.zeros((MOST_LEAVES, MOST_NUMBERS), kind) for kind in (int, complex))
        facts, place = np.zeros((MOST_LEAVES, 10), int), np.array([*at, self.trials.index(trial)])
        try:
            launch = self.kernel.over(1, on=self.on)
            launch(place, wholes, fractions, facts, *(given[name] for name in self.names))
        except ol.CompileError:
            raise
        except KernelError as error:
            return Outcome(None, error)
        return Outcome(list(zip(wholes, fractions, facts, strict=True)), None)


def difference(trial, given, expected, kept):
    wholes, fractions, (number, axes, *shape) = kept
    expected, is_pythons = np.asarray(expected), trial.function.startswith(ONLY_IN_PYTHON)
    dtype = next(kind for kind in map(np.dtype, np.typecodes["All"]) if kind.num == number)
    if tuple(shape[:axes]) != expected.shape:
        return f"the shape is {tuple(map(int, shape[:axes]))}, not {expected.shape}"
    if trial.function.endswith(("quantile", "percentile")) and np.isnan(expected).all():
        expected = expected.astype(dtype)  # NumPy's nan has the data's type, unlike its numbers
    if not is_pythons and (dtype.kind, dtype.itemsize) != (expected.dtype.kind, expected.itemsize):
        return f"the dtype is {dtype}, not {expected.dtype}"
    wanted = expected.ravel()[:MOST_NUMBERS]
    if dtype.kind not in "fc":
        got = wholes[: len(wanted)].astype(np.int64 if dtype.kind in "Mm" else dtype)
        wanted = wanted.astype(np.int64) if dtype.kind in "Mm" else wanted
        return None if got.tolist() == wanted.tolist() else f"{got[:12]}, not {wanted[:12]}"
    got, wanted = fractions[: len(wanted)], wanted.astype(complex)
    with np.errstate(all="ignore"):
        is_wrong = ~are_close(trial, given, got, wanted, dtype)
    show = np.real if dtype.kind == "f" else np.asarray
    return (
        f"{show(got[is_wrong][:6])}, not {show(wanted[is_wrong][:6])}" if is_wrong.any() else None
    )


def are_close(trial, given, got, wanted, dtype):
    """A sum's error is in proportion to its terms, and any other to the result."""
    limits, names = np.finfo(dtype), names_in(trial.call)
    sources = [trial.dtype] * (trial.dtype in "efdFD") + ["f"] * ("(h, out=" in trial.call)
    limits = max([limits, *map(np.finfo, sources)], key=lambda each: each.eps)
    sizes = [abs(given[name].astype(complex)).ravel() for name in names & {*"xymnpqcst"}]
    sizes = np.concatenate([*sizes, abs(wanted) * names.isdisjoint("euv"), [0]])
    least = trial.function.endswith(("lgamma", "sinc", "logaddexp"))  # see docs/math.md
    scale = np.maximum(abs(wanted), max(sizes[np.isfinite(sizes)].max(), least))
    rounded = wanted.astype(np.result_type(dtype, 1j)) if dtype != np.float16 else wanted
    is_near = abs(got - wanted) <= 16 * float(limits.eps) * scale + 2 * float(
        limits.smallest_subnormal
    )
    is_same = (got == wanted) | (got == rounded) | (np.isnan(got) & np.isnan(wanted))
    return (is_near & np.isfinite(wanted)) | is_same


def judge(trial, given, at, expected, actual):
    """What is wrong, or None."""
    if actual.error is not None:
        is_too_long = "holds at most" in str(actual.error)  # an expected failure has this limit
        is_warned = "overflow" in expected.warnings or "divide by" in expected.warnings
        is_fair = "to uint" in str(actual.error)  # of a negative float, which depends on the CPU
        is_fair = (
            is_fair or expected.error or is_too_long or is_warned or "cast" in expected.warnings
        )
        is_wide = any(
            type(v) is int and not -(2**63) <= v < 2**63 for _, v in leaves(expected.value)
        )
        return None if is_fair or is_wide else f"raises {str(actual.error).splitlines()[0]}"
    if expected.error is not None:
        if "doesn't define __trunc__" in str(expected.error):  # a kernel gives the answer
            return None
        gives_inf = trial.function.startswith((*ONLY_IN_PYTHON, "operator")) and isinstance(
            expected.error, ValueError | ArithmeticError
        )
        return (
            None
            if gives_inf and "convert" not in str(expected.error)
            else f"no error, but {expected.error!r}"
        )
    if "in cast" in expected.warnings and "invalid" in expected.warnings:  # it depends on the CPU
        return None
    if trial.function in ORDERS and np.isnan(given["e"][list(at[:2])].imag).any():
        return None
    pairs = zip(leaves(expected.value), actual.value, strict=False)
    found = (difference(trial, given, value, kept) for (_, value), kept in pairs)
    return next(filter(None, found), None)


def example_of(trial, outcomes):
    """A result, which tells the kernel what to keep. None if there are only errors."""
    others = (with_wide_counts(trial, given, at) for given, at, _ in outcomes)
    found = itertools.chain((outcome for *_, outcome in outcomes), others)
    return next((outcome.value for outcome in found if outcome.error is None), None)


def faults_of_one_kernel(some, on):
    expected = {t: [(g, at, in_python(t, g, at)) for g, at in rounds(t)] for t in some}
    examples = {trial: example_of(trial, outcomes) for trial, outcomes in expected.items()}
    while examples:
        kernel = Kernel(examples, on)
        try:
            for trial in kernel.trials:
                for given, at, wanted in expected[trial]:
                    actual = kernel.run(trial, given, at)
                    problem = judge(trial, given, at, wanted, actual)
                    if problem and judge(
                        trial, given, at, with_wide_counts(trial, given, at), actual
                    ):
                        yield trial, problem + circumstances(trial, given, at)
                        break
                del examples[trial]
        except ol.CompileError as error:
            trial = culprit(error, kernel)
            del examples[trial]
            if trial.length is None and "whose shape is known" in str(error):
                continue  # an expected failure has this limit
            if not all(each.error or "discards" in each.warnings for *_, each in expected[trial]):
                yield trial, f"refused: {str(error).splitlines()[0].partition(': ')[2]}"


def circumstances(trial, given, at):
    used = [k for k, name in zip(at, "uv", strict=False) if name in names_in(trial.call)]
    length = f" at a length of {at[2]}" if trial.length is None else ""
    return (f" for {given['e'][used]}" if used else "") + length


def culprit(error, kernel):
    """By the line of the kernel that the error names, as its place or as a caller."""
    name = kernel.kernel.__wrapped__.__code__.co_filename
    line = str(error).rpartition(f"{name}:")[2]
    return kernel.lines[int("".join(itertools.takewhile(str.isdigit, line)))]


def faults(chosen, on=None):
    """Each trial that goes wrong, and how."""
    groups = {}
    for trial in chosen:
        groups.setdefault((trial.dtype, trial.length), []).append(trial)
    for group in groups.values():
        for start in range(0, len(group), CALLS_IN_A_KERNEL):
            yield from faults_of_one_kernel(group[start : start + CALLS_IN_A_KERNEL], on)


def in_turns(functions, first, last):
    """Each call's trials are shuffled, and a turn takes the next of each."""
    by_call = {}
    for trial in trials(functions):
        by_call.setdefault((trial.function, trial.call), []).append(trial)
    for (_, call), some in by_call.items():
        random.Random(call).shuffle(some)
        yield from some[first:last]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", help="such as numpy.sort, or math; by default all")
    parser.add_argument("--on")
    parser.add_argument("--turns", type=int, nargs=2, default=(0, None), metavar=("FIRST", "END"))
    options = parser.parse_args()
    names = [n for n in CASES if not options.names or {n, *n.split(".")} & {*options.names}]
    chosen, count = list(in_turns(names, *options.turns)), 0
    for trial, problem in faults(chosen, options.on):
        count += 1
        print(f"{trial}: {problem}", flush=True)
    print(f"{count} of {len(chosen)} went wrong")
    return bool(count)


if __name__ == "__main__":
    sys.exit(main())
