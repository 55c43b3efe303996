"""The manual's page on shipping, followed in new environments."""

import re
import shutil
import sys

import pytest

from installing import ROOT, UV, bare, run

USE = """
import sys, smoothing
for _ in range(100):
    means = smoothing.moving_mean(range(100_000), 3)
assert means[-1] == 99_998 and not {"llvmlite", "offload_compiler"} & sys.modules.keys()
"""


def environment(folder, wheels, *requirements):
    run(*UV, "venv", "--seed", "--python", sys.executable, folder)
    words = ("--python", folder / "bin/python", "--find-links", wheels)
    run(*UV, "pip", "install", *words, *requirements, cwd=folder)
    return folder / "bin"


@pytest.fixture(scope="module")
def author(checkout, wheels, tmp_path_factory):
    """The programs of an environment in which the page's commands have made the library's wheel."""
    folder = tmp_path_factory.mktemp("author")
    programs = environment(folder / "environment", wheels, "offload[all]==0.2.0+src", "pyinstaller")
    shutil.copytree(checkout / "examples", folder / "examples")
    (commands,) = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/shipping.md").read_text(), re.DOTALL)
    run("bash", "-ec", f"PATH={programs}:$PATH\n{commands}", cwd=folder)
    return programs, next(folder.glob("dist/smoothing-*-py3-none-any.whl"))


def test_a_librarys_wheel_brings_offload_and_compiles_nothing(author, wheels, tmp_path):
    programs = environment(tmp_path / "environment", wheels, author[1])
    run("python", "-c", USE, cwd=tmp_path, env=bare(programs, tmp_path))
    assert not (tmp_path / ".cache").exists()


def test_a_frozen_program_compiles_caches_and_loads_images(author, tmp_path):
    programs, wheel = author
    run(*UV, "pip", "install", "--python", programs / "python", "--no-deps", wheel)
    source = shutil.copytree(ROOT / "tests/install/frozen", tmp_path / "source")
    words = ("--collect-data", "smoothing", "--distpath", tmp_path, "app.py")
    run(programs / "pyinstaller", *words, cwd=source)
    shutil.rmtree(source)
    (tmp_path / "app.py").write_text("# a namesake in the working folder\n")
    app, options = tmp_path / "app/app", {"cwd": tmp_path, "env": bare("", tmp_path)}
    assert run(app, "--build", **options) == "[1.5 2.5 4. ] True\nTrue\n"
    assert run(app, **options) == "[1.5 2.5 4. ] False\n"
