"""The conformance suite and random kernels, on every other backend and way of running."""

import pytest

import against_python
import differential
from backends import LONGEST_MODULES, SUITE, one_in

SMALL, HALF = "--offload-small", one_in(2)
COMPILED_ONLY = (
    "test_math or weights_of_another_shape or sums_do_not_drift or sums_have_one_order"
    " or running_out_names_the_line"
)
"""The interpreter leaves these to NumPy."""


@pytest.mark.parametrize(
    ("backend", "words", "variables"),
    [
        ("opencl", ["--offload-device=opencl", SMALL, HALF, "-k", LONGEST_MODULES], {}),
        ("opencl", ["--offload-device=opencl", SMALL, "-k", f"not ({LONGEST_MODULES})"], {}),
        # The vendors' tests run the language's part on these two, and examine its code too.
        ("cuda", ["--offload-device=cuda:0", SMALL, "-k", "not language"], {}),
        ("rocm", ["--offload-device=rocm:0", SMALL, "-k", "not language"], {}),
        ("rocm", ["--offload-device=rocm:1", SMALL, "-k", "cooperation or launches"], {}),
        ("host", ["-k", LONGEST_MODULES], {}),
        (
            "host",
            [HALF, "-k", f"language and not ({LONGEST_MODULES})"],
            {"OFFLOAD_HOST_CPU": "baseline"},
        ),
        (
            "host",
            [HALF, "-k", f"language and not ({COMPILED_ONLY}) or mode"],
            {"OFFLOAD_INTERPRET": "1"},
        ),
    ],
    ids=[
        "opencl",
        "opencl, the rest",
        "cuda",
        "rocm",
        "rocm with wavefronts of 32",
        "host",
        "baseline",
        "interpreted",
    ],
)
def test_the_suite_passes(backend, words, variables, command, backend_environment):
    output = command(*SUITE, "offload.testing", *words, **backend_environment(backend), **variables)
    assert " passed" in output.stdout
    assert "skipped" not in output.stdout


@pytest.mark.parametrize("backend", ["cuda", "rocm", "opencl"])
def test_random_kernels_agree_with_cpython(backend, command, backend_environment):
    result = command(
        differential.__file__, 0, 30, 6, f"--on={backend}", **backend_environment(backend)
    )
    assert "mismatches: []" in result.stdout
    result = command(
        against_python.__file__, 0, 12, f"--on={backend}", **backend_environment(backend)
    )
    assert "mismatches: []" in result.stdout
