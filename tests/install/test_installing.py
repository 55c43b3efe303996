"""Each way to install gives a working offload outside the checkout, with no C compiler."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
UV = (sys.executable, "-m", "uv")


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


def requirement(source, checkout, folder):
    if source == "checkout":
        return [checkout]
    if source == "git":
        return [f"offload @ git+file://localhost{checkout}"]
    run(*UV, "build", "--out-dir", folder / "dist", cwd=checkout)
    return ["--find-links", folder / "dist", "offload==0.1.0+src"]


@pytest.mark.parametrize("source", ["checkout", "git", "wheels"])
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_it_installs_and_runs(installer, source, checkout, tmp_path):
    programs = tmp_path / "environment" / "bin"
    run(sys.executable, "-m", "venv", programs.parent)
    install = {
        "pip": (programs / "pip", "install", "--no-compile"),
        "uv": (*UV, "pip", "install", "--python", programs / "python"),
    }[installer]
    run(*install, *requirement(source, checkout, tmp_path), cwd=tmp_path)

    bare = {"PATH": str(programs), "HOME": str(tmp_path), "LANG": os.environ.get("LANG", "C")}
    shutil.copytree(checkout / "examples", tmp_path / "examples")
    assert "matches plain NumPy" in run("python", "examples/clue.py", cwd=tmp_path, env=bare)
    assert "host" in run("offload", "plugins", cwd=tmp_path, env=bare)
