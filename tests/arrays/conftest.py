import os

import numpy as np
import pytest

import offload as ol
from offload_compiler.algorithms.arrays import dispatch


@pytest.fixture(params=["host", "opencl"])
def device(request, backend_environment, monkeypatch):
    """The host, where NumPy computes small arrays, and a device where kernels compute all."""
    if request.param == "opencl":
        monkeypatch.setenv("OCL_ICD_VENDORS", backend_environment("opencl")["OCL_ICD_VENDORS"])
    return ol.device(request.param)


@pytest.fixture(scope="session", autouse=True)
def unverified(isolated):
    """Other tests verify the passes. These need the time for more kernels."""
    os.environ.pop("OFFLOAD_VERIFY_PASSES")


@pytest.fixture
def no_host_calls(monkeypatch):
    """So that a function with no kernel cannot agree with NumPy by being NumPy."""

    def refuse(function, *_):
        pytest.fail(f"{function} ran on the host")

    monkeypatch.setattr(dispatch, "call_on_host", refuse)


@pytest.fixture(autouse=True)
def quiet_floats():
    with np.errstate(all="ignore"):
        yield
