import functools
import os
import subprocess
import sys
import textwrap

import pytest

import offload as ol
from offload.errors import CompileError
from offload.runtime.state import state_of


@functools.cache
def matching(chosen):
    with ol.init():
        try:
            first = ol.device(chosen)
        except ol.OffloadError as error:
            pytest.exit(str(error), returncode=pytest.ExitCode.USAGE_ERROR)
        return [device.info["filter"] for device in (ol.devices(chosen) if chosen else [first])]


def pytest_generate_tests(metafunc):
    terms = matching(metafunc.config.getoption("offload_device", None))
    metafunc.parametrize("device", terms, indirect=True, scope="session")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    items[:] = items[:: max(config.getoption("offload_every", 1), 1)]


@pytest.fixture(scope="session", autouse=True)
def device(request):
    """The device under test, which is the default one too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OFFLOAD_DEVICE", request.param)
        with ol.init():
            yield ol.device()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A device conforms if it refuses by name what it says that it lacks."""
    try:
        return (yield)
    except CompileError as error:
        lacking = item.funcargs["device"].info["lacks"]
        if not any(f"needs {feature}, which" in str(error) for feature in lacking):
            raise
        pytest.skip(str(error))


@pytest.fixture
def size(request, device):
    """Chooses between a full size and a small one."""
    is_slow = (
        request.config.getoption("offload_small", False)
        or state_of(device).session.settings.interpret
    )
    return lambda full, small: small if is_slow else full


@pytest.fixture
def compiler(device):
    if state_of(device).plugin.call("offload_target", arch=device.arch) is None:
        pytest.skip(f"{device.info['filter']} does not run Python kernels")


@pytest.fixture
def in_new_process():
    def run(script):
        source = "import os, threading\nimport numpy as np, offload as ol\n" + textwrap.dedent(
            script
        )
        result = subprocess.run(
            [sys.executable, "-c", source],
            capture_output=True,
            text=True,
            timeout=300,
            env=os.environ,
        )
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run
