import functools
import os
import subprocess
import sys
import textwrap

import pytest

import offload as ol
import toy_plugins
from backends import environment_for

PRELUDE = """\
import os, sys, warnings
import offload as ol
def imported(*prefixes): return sorted(m for m in sys.modules if m.startswith(prefixes))
def states(): return {p.name: p.state for p in ol.platforms()}
def names(devices): return [d.info["filter"] for d in devices]
def fails(kind, action):
    try: action()
    except kind as error: return str(error)
    raise SystemExit(f"no {kind.__name__}")
"""


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """None of the user's settings, a cache of our own, and the sound toy plugins."""
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("OFFLOAD_")]:
            patch.delenv(name)
        patch.setenv("XDG_CONFIG_HOME", str(folder / "config"))
        patch.setenv("OFFLOAD_CACHE", str(folder / "cache"))
        patch.setenv("OFFLOAD_THREADS", "3")
        patch.setenv("OFFLOAD_TUNE", "0")  # it would start processes at moments of its own
        patch.setenv("OFFLOAD_VERIFY_PASSES", "all")
        patch.setenv("OCL_ICD_VENDORS", str(folder))  # only the tests of OpenCL name a driver
        patch.setenv("VK_DRIVER_FILES", str(folder / "none.json"))
        site = toy_plugins.install(toy_plugins.SOUND, folder / "toys")
        patch.syspath_prepend(site)
        yield site


@pytest.fixture(autouse=True)
def session(request, isolated):
    """Each test has a session of its own, which reads the settings afresh."""
    if "mode" in request.fixturenames:
        request.getfixturevalue("mode")
    with ol.init():
        yield


@pytest.fixture(params=["compiled", "baseline", "interpreted"])
def mode(request, monkeypatch):
    """Runs a test with this CPU's widest vectors, with the narrowest, and as plain Python."""
    if request.param == "baseline":
        monkeypatch.setenv("OFFLOAD_HOST_CPU", "baseline")
    if request.param == "interpreted":
        monkeypatch.setenv("OFFLOAD_INTERPRET", "1")
    return request.param


@pytest.fixture
def command(tmp_path):
    """Runs a new Python with these words. Keywords in capitals are environment variables."""

    def run(*words, status=0, stdin=None, **variables):
        result = subprocess.run(
            [sys.executable, *map(str, words)],
            env=os.environ | {name: str(value) for name, value in variables.items()},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=1190,
            **({"input": stdin} if isinstance(stdin, str) else {"stdin": stdin}),
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run


@pytest.fixture
def python(command, tmp_path):
    """Runs a script in a new process. It must say nothing on standard error, unless `noisy`."""

    def run(script, *, noisy=False, **variables):
        (tmp_path / "script.py").write_text(PRELUDE + textwrap.dedent(script))
        result = command("script.py", **variables)
        assert noisy or not result.stderr
        return result

    return run


@pytest.fixture
def with_toys(python, isolated):
    return lambda script, **options: python(
        "from toy_log import log\n" + textwrap.dedent(script), **{"PYTHONPATH": isolated} | options
    )


@pytest.fixture(scope="session")
def all_toys(isolated, tmp_path_factory):
    faulty = toy_plugins.install(toy_plugins.FAULTY, tmp_path_factory.mktemp("faulty"))
    return f"{isolated}{os.pathsep}{faulty}"


@pytest.fixture
def with_faulty_toys(with_toys, all_toys):
    return lambda script, **options: with_toys(script, PYTHONPATH=all_toys, **options)


@pytest.fixture(scope="session")
def backend_environment(tmp_path_factory):
    """For a backend's name, the variables under which a new process has a driver for it."""
    return functools.cache(lambda name: environment_for(name, tmp_path_factory.mktemp(name)))


@pytest.fixture
def on_backend(python, backend_environment):
    """Runs a script in which `device` is the backend's first, and `driver` a stand-in's model."""

    def run(name, script, **variables):
        start = f"import numpy as np\ndevice = ol.device({name!r})\n"
        if name in ("cuda", "rocm"):
            start += f"from standins.{'cuda' if name == 'cuda' else 'hip'} import driver\n"
        return python(start + textwrap.dedent(script), **backend_environment(name) | variables)

    return run


@pytest.fixture(scope="session")
def fast_path(tmp_path_factory, isolated):
    """Loads the native code, which otherwise comes when it comes. Gives a file that holds it."""
    from offload.fastpath import library

    path = tmp_path_factory.mktemp("fast_path") / "code"
    path.write_bytes(library.compile_into(os.environ["OFFLOAD_CACHE"]))
    library.load(path.read_bytes())
    return path
