import tracemalloc

import pytest

import offload as ol
from offload_compiler.gradients import segments


@pytest.fixture(params=["host", "opencl"])
def device(request, backend_environment, monkeypatch):
    """The host, and a device with memory of its own."""
    if request.param == "opencl":
        monkeypatch.setenv("OCL_ICD_VENDORS", backend_environment("opencl")["OCL_ICD_VENDORS"])
    return ol.device(request.param)


@pytest.fixture
def peak_bytes():
    """The most that Python and NumPy have allocated at once, during a call."""

    def measure(function):
        tracemalloc.start()
        try:
            function()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return measure


@pytest.fixture
def many_segments(monkeypatch):
    """A segment ends after about every so many steps."""

    def every(count):
        monkeypatch.setattr(segments, "LEAST_KEPT", -1)
        monkeypatch.setattr(segments.Log, "review", lambda log: cut(log, count))

    def cut(log, count):
        if len(log.steps) >= count:
            log.begin_segment()
        log.limit = -1

    return every
