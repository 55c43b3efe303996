"""Each page's code blocks run in order, in a folder that has the examples and the sample images."""

import itertools
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
NAMES = [page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/") for page in PAGES]
EACH_PAGE = pytest.mark.parametrize("page", PAGES, ids=NAMES)

STAND_INS = {
    "pip": 'exec python -m pip "$@" --no-deps --target site',  # so that it stays in the folder
    "sbatch": 'cp "$1" job.$$ && { bash job.$$ >/dev/null 2>&1 & echo "Submitted batch job $!"; }',
    "scancel": 'pkill -P "$1"; true',
}
ON_LOOPBACK = "{'host': '127.0.0.1', 'dashboard_address': '127.0.0.1:0'}"


@pytest.fixture
def environment(tmp_path):
    for folder in ("examples", "tests/images/data"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (programs := tmp_path / "bin").mkdir()
    for name, script in STAND_INS.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    return os.environ | {
        "PATH": os.pathsep.join(map(str, (programs, Path(sys.executable).parent, os.defpath))),
        "PYTHONPATH": str(tmp_path / "site"),
        "UCX_TLS": "self,sm",  # so that MPI listens on no network
        "FI_PROVIDER": "shm",
        "DASK_JOBQUEUE__SLURM__SCHEDULER_OPTIONS": ON_LOOPBACK,
        "DASK_JOBQUEUE__SLURM__WORKER_EXTRA_ARGS": "['--host', '127.0.0.1', '--no-dashboard']",
    }


@EACH_PAGE
def test_its_code_runs(page, environment, tmp_path):
    text = page.read_text()
    assert not re.search(r"\n\n {4}\S", BLOCK.sub("", text)), "fence it, or it would not be run"
    for language, group in itertools.groupby(BLOCK.findall(text), lambda block: block[0]):
        runnable = [code for _, code in group if not code.startswith("python3 -m venv")]
        code = "\n".join(runnable)
        if language in ("text", "bat"):  # a listing, or for Windows
            continue
        if language == "toml":
            assert tomllib.loads(code)
            continue
        if language == "python":  # later blocks use the names of earlier ones
            with open(tmp_path / "page.py", "a") as script:
                script.write(code)
        words = {"python": ["python", "page.py"], "sh": ["bash", "-ec", code]}[language]
        result = subprocess.run(
            words, env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        assert result.returncode == 0, code + result.stdout + result.stderr


def test_the_readmes_own_environments_are_made_elsewhere_in_ci():
    lines = re.findall(r"^python3 -m venv.*", "".join(page.read_text() for page in PAGES), re.M)
    main_job, tests = lines
    assert main_job in (ROOT / "tests/install/test_installing.py").read_text()
    assert tests in (ROOT / ".ci/run").read_text()


@EACH_PAGE
def test_its_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("mandelbrot", "area 1.5"),  # the set's own is 1.507
        ("adl", "1: missing energy              99"),
        ("heat", "heat kept 1.0000"),
        ("euler", "density is from 0.138 to 1.75"),
        ("peak_fit", "mean   125.01"),
        ("wave_inversion", "misfit 8.765 -> 0.00"),
        ("decays", "width at half height 2.50 GeV"),
    ],
)
def test_an_example_gives_the_known_answer_and_a_picture(name, expected, command, tmp_path):
    assert expected in command(ROOT / f"examples/{name}.py", "--plot", "out.png").stdout
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_the_notebook_runs(command):
    script = """if True:
        import sys, nbclient, nbformat
        notebook = nbformat.read(sys.argv[1], 4)
        nbclient.execute(notebook)
        print(notebook)
    """
    output = command("-c", script, ROOT / "examples/tour.ipynb").stdout
    assert "is out of bounds" in output
    assert "image/png" in output
