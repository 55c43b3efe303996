"""Random whole functions agree with CPython."""

import pytest

import whole_functions


@pytest.mark.parametrize("seed", range(25))
def test_on_the_host(seed):
    assert whole_functions.difference(seed) is None


@pytest.mark.parametrize("backend", ["opencl", "cuda"])
def test_on_a_device(command, backend_environment, backend):
    first, count = (100, 10) if backend == "opencl" else (200, 3)
    words = whole_functions.__file__, first, count, f"--on={backend}"
    assert command(*words, **backend_environment(backend)).stdout == f"0 of {count} differ\n"


def test_in_time_loops_whose_launches_wait(command):
    assert command(whole_functions.__file__, 0, 10, "--in-tiles").stdout == "0 of 10 differ\n"
