"""Each way to install gives a working offload outside the checkout, with no C compiler."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
UV = (sys.executable, "-m", "uv")
SOURCES = ("checkout", "git", "wheels")
SAMPLES = {"cuda": "multi_speed.fatbin", "rocm": "bundle_ccob_v3.hipfb", "opencl": "opencl.spv"}


def run(*words, **options):
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the working tree as it stands."""
    folder = tmp_path_factory.mktemp("checkout")
    listing = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listing.splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    for words in (("init",), ("add", "."), (*author, "commit", "-m", "Snapshot")):
        run("git", *words, cwd=folder)
    return folder


def requirement(source, extra, checkout, folder):
    if source == "checkout":
        return [f"{checkout}{extra}"]
    if source == "git":
        return [f"offload{extra} @ git+file://localhost{checkout}"]
    run(*UV, "build", "--all-packages", "--out-dir", folder / "dist", cwd=checkout)
    return ["--find-links", folder / "dist", f"offload{extra}==0.1.0+src"]


@pytest.mark.parametrize(
    ("installer", "source", "extra"),
    [
        *((installer, source, "[all]") for installer in ("pip", "uv") for source in SOURCES),
        ("pip", "git", "[rocm]"),
        ("uv", "checkout", "[cuda]"),
        ("uv", "wheels", "[opencl]"),
    ],
)
def test_it_installs_and_runs(installer, source, extra, checkout, tmp_path):
    programs = tmp_path / "environment" / "bin"
    run(sys.executable, "-m", "venv", programs.parent)
    install = {
        "pip": (programs / "pip", "install", "--no-compile"),
        "uv": (*UV, "pip", "install", "--python", programs / "python"),
    }[installer]
    run(*install, *requirement(source, extra, checkout, tmp_path), cwd=tmp_path)

    bare = {"PATH": str(programs), "HOME": str(tmp_path), "LANG": os.environ.get("LANG", "C")}
    shutil.copytree(checkout / "examples", tmp_path / "examples")
    assert "matches plain NumPy" in run("python", "examples/clue.py", cwd=tmp_path, env=bare)
    listed = json.loads(run("offload", "plugins", "--json", cwd=tmp_path, env=bare))
    expected = {"[all]": ["cuda", "opencl", "rocm"], "": []}.get(extra, [extra[1:-1]])
    assert sorted(plugin["name"] for plugin in listed) == sorted(["host", *expected])
    if expected:
        run("offload", "inspect", checkout / "tests/images/data" / SAMPLES[expected[-1]], env=bare)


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
