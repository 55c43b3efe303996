"""Each way to install gives a working offload outside the checkout, with no C compiler."""

import json
import re
import shutil
import sys

import pytest

from installing import ROOT, UV, bare, run

SAMPLES = {"cuda": "multi_speed.fatbin", "rocm": "bundle_ccob_v3.hipfb", "opencl": "opencl.spv"}


def requirement(source, extra, checkout, wheels):
    if source == "checkout":
        return [f"{checkout}{extra}"]
    if source == "git":
        return [f"offload{extra} @ git+file://localhost{checkout}"]
    return ["--find-links", wheels, f"offload{extra}==0.2.0+src"]


@pytest.mark.parametrize(
    ("installer", "source", "extra"),
    [
        ("pip", "checkout", "[all]"),
        ("pip", "git", "[rocm]"),
        ("pip", "wheels", "[cuda]"),
        ("uv", "git", "[all]"),
        ("uv", "checkout", "[cuda]"),
        ("uv", "wheels", "[opencl]"),
    ],
)
def test_it_installs_and_runs(installer, source, extra, checkout, wheels, tmp_path):
    programs = tmp_path / "environment" / "bin"
    run(sys.executable, "-m", "venv", programs.parent)
    install = {
        "pip": (programs / "pip", "install", "--no-compile"),
        "uv": (*UV, "pip", "install", "--python", programs / "python"),
    }[installer]
    run(*install, *requirement(source, extra, checkout, wheels), cwd=tmp_path)

    clean = bare(programs, tmp_path)
    shutil.copytree(checkout / "examples", tmp_path / "examples")
    assert "matches plain NumPy" in run("python", "examples/clue.py", cwd=tmp_path, env=clean)
    listed = json.loads(run("offload", "plugins", "--json", cwd=tmp_path, env=clean))
    expected = {"[all]": ["cuda", "opencl", "rocm", "vulkan"], "": []}.get(extra, [extra[1:-1]])
    assert sorted(plugin["name"] for plugin in listed) == sorted(["host", *expected])
    if expected:
        run("offload", "inspect", checkout / "tests/images/data" / SAMPLES[expected[0]], env=clean)


def test_every_project_and_pin_has_the_same_version():
    texts = [p.read_text() for p in (ROOT / "pyproject.toml", *ROOT.glob("plugins/*/*.toml"))]
    texts.append((ROOT / "core/offload/__init__.py").read_text())
    assert len({version for text in texts for version in re.findall(r"[\d.]+\+src", text)}) == 1


def test_the_readmes_first_command(checkout, tmp_path):
    line = (
        "python3 -m venv .venv && .venv/bin/pip install -q . && .venv/bin/python examples/clue.py"
    )
    shutil.copytree(checkout, tmp_path / "clone")
    assert "matches plain NumPy" in run("bash", "-c", line, cwd=tmp_path / "clone")
