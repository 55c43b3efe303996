"""Compares compiled random kernels, bit for bit, with CPython running their untouched source.

python tests/support/against_python.py FIRST_SEED COUNT [--on=FILTER]
"""

import argparse
import sys
import time

import numpy as np

import offload as ol
import oracle
from differential import NATIVE_WIDTHS, define, same_bits
from plain_python import generate

_HOST_OPTIONS = [{}, {}, {}, {}, {"lanes": 1}, *NATIVE_WIDTHS[:2]]


def check(seed, on="host"):
    """Returns whether the kernel ran to its end. Raises on a mismatch."""
    case = generate(seed, 1 + seed % 5)
    try:
        try:
            expected = oracle.run(case.source, case.shape, case.group, case.arguments)
        except IndexError:
            expected = None
        function = define(case.source)
        actual = case.arguments(function.__globals__)
        kernel = ol.kernel(
            function,
            checked=expected is None or seed % 6 > 0,
            math="strict" if case.has_floats else "default",
            options={"host": _HOST_OPTIONS[seed % len(_HOST_OPTIONS)]},
        )
        try:
            kernel.over(case.shape, group=case.group, on=on)(*actual)
        except IndexError:
            assert expected is None, "only the compiled kernel raised"
            return False
        assert expected is not None, "only CPython raised an IndexError"
        for name, ours, theirs in zip(
            function.__code__.co_varnames, actual, expected, strict=False
        ):
            if isinstance(ours, np.ndarray):
                assert same_bits(ours, theirs), f"{name}: expected\n{theirs}\nactual\n{ours}"
    except Exception as error:
        error.add_note(f"seed {seed}, {case.shape} in groups of {case.group}:\n{case.source}")
        raise
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--on", default="host")
    given = parser.parse_args()
    start, finished, failures = time.perf_counter(), 0, []
    for seed in range(given.first, given.first + given.count):
        try:
            finished += check(seed, given.on)
        except Exception as error:
            failures.append(seed)
            print(f"{type(error).__name__}: {error}", *error.__notes__, sep="\n", flush=True)
    seconds = time.perf_counter() - start
    print(f"{given.count} kernels on {given.on} in {seconds:.0f} s: {finished} ended with no fault")
    print(f"mismatches: {failures}")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
