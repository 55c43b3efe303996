"""The conformance suite on every backend, and proof that the stand-ins would notice a fault."""

import re

import pytest

import against_python
import clue
import differential
from backends import SUITE

SMALL = "--offload-small"


@pytest.mark.parametrize(
    ("backend", "words", "variables"),
    [
        ("opencl", ["--offload-device=opencl", SMALL], {}),
        ("cuda", ["--offload-device=cuda:0", SMALL], {}),
        ("rocm", ["--offload-device=rocm:0", SMALL], {}),
        ("rocm", ["--offload-device=rocm:1", SMALL, "-k", "cooperation or launches"], {}),
        ("host", ["--offload-device=host"], {}),
        ("host", ["-k", "language and not test_math"], {"OFFLOAD_HOST_CPU": "baseline"}),
        ("host", ["-k", "language and not test_math or mode"], {"OFFLOAD_INTERPRET": "1"}),
    ],
    ids=["opencl", "cuda", "rocm", "rocm with wavefronts of 32", "host", "baseline", "interpreted"],
)
def test_the_suite_passes(backend, words, variables, command, backend_environment):
    output = command(*SUITE, "offload.testing", *words, **backend_environment(backend), **variables)
    assert " passed" in output.stdout
    assert "skipped" not in output.stdout


def test_a_backend_with_no_compiler_passes_the_runtimes_part(command, isolated):
    words = (*SUITE, "offload.testing.runtime", "--offload-device=alpha:0")
    assert " passed" in command(*words, PYTHONPATH=isolated).stdout


@pytest.mark.parametrize("backend", ["cuda", "rocm"])
@pytest.mark.parametrize(
    ("fault", "test"),
    [("barrier", "tiled_matmul"), ("wait", "orders_two_queues"), ("offset", "every_size")],
)
def test_a_stand_in_catches_a_fault(backend, fault, test, command, backend_environment):
    words = (*SUITE, "offload.testing", f"--offload-device={backend}:0", "-k", test)
    result = command(*words, status=1, STANDIN_FAULT=fault, **backend_environment(backend))
    assert "1 failed" in result.stdout


@pytest.mark.parametrize("backend", ["cuda", "rocm", "opencl"])
def test_random_kernels_agree_with_cpython(backend, command, backend_environment):
    result = command(
        differential.__file__, 0, 30, 6, f"--on={backend}", **backend_environment(backend)
    )
    assert "mismatches: []" in result.stdout
    result = command(
        against_python.__file__, 0, 20, f"--on={backend}", **backend_environment(backend)
    )
    assert "mismatches: []" in result.stdout


@pytest.mark.parametrize("backend", ["cuda", "rocm", "opencl"])
def test_clue_runs_with_no_generic_access(backend, command, backend_environment, tmp_path):
    variables = backend_environment(backend) | {"OFFLOAD_CACHE": tmp_path, "OFFLOAD_DUMP": tmp_path}
    assert "matches plain NumPy" in command(clue.__file__, "--on", backend, **variables).stdout
    listings = [path.read_text() for path in tmp_path.glob("*.s")]
    generic = (
        r"\b(ld|st|atom)(\.(?!global|shared|param|local)\w+)+\s|flat_(load|store|atomic)| Generic"
    )
    assert len(listings) > 5
    assert not [text for text in listings if re.search(generic, text)]
