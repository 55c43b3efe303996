"""The conformance suite on the host, and proof that the stand-ins would notice a fault."""

import re

import pytest

import clue
from backends import LONGEST_MODULES, SUITE


def test_the_host_passes_the_suite(command, backend_environment):
    words = ("offload.testing", "--offload-device=host", "-k", f"not ({LONGEST_MODULES})")
    output = command(*SUITE, *words, **backend_environment("host"))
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
def test_clue_runs_with_no_generic_access(backend, command, backend_environment, tmp_path):
    variables = backend_environment(backend) | {"OFFLOAD_CACHE": tmp_path, "OFFLOAD_DUMP": tmp_path}
    assert "matches plain NumPy" in command(clue.__file__, "--on", backend, **variables).stdout
    listings = [path.read_text() for path in tmp_path.glob("*.s")]
    generic = (
        r"\b(ld|st|atom)(\.(?!global|shared|param|local)\w+)+\s|flat_(load|store|atomic)| Generic"
    )
    assert len(listings) > 5
    assert not [text for text in listings if re.search(generic, text)]


def test_intels_vectoriser_leaves_private_arrays_in_order(command, backend_environment):
    """It interleaves them only in vectors of 4 or 8, which is not every CPU's own width."""
    words = (*SUITE, "offload.testing.language.test_storage", "--offload-device=opencl")
    variables = backend_environment("opencl") | {"CL_CONFIG_CPU_VECTORIZER_MODE": 8}
    assert "1 passed" in command(*words, "-k", "chosen_private", **variables).stdout
