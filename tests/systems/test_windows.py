import json
from pathlib import Path

import pytest

import offload as ol
from sample_images import FOLDER
from systems import KERNELS, PROGRAM, facts_in, passes_of

ROOT = Path(__file__).resolve().parents[2]
SAMPLE = "test_launches or test_messages or test_storage or test_graphs or (stay_within and -sin-)"


def test_the_main_job_runs(windows):
    assert "matches plain NumPy" in windows(ROOT / "examples/clue.py")


def test_a_program_runs_and_its_warm_start_imports_no_compiler(windows):
    assert [facts_in(windows(PROGRAM))["compiled"] for _ in range(2)] == [True, False]


def test_an_entry_of_the_cache_that_another_user_wrote_is_ignored(windows):
    script = """if True:
        import os, sys
        from offload.cache import Cache, Entry
        os.environ["LOCALAPPDATA"] = os.environ.get("PROFILE") or os.environ["LOCALAPPDATA"]
        cache = Cache("Z:" + sys.argv[1])
        print(cache.get("key")), cache.put("key", Entry(b"code", {}))
    """
    words, other = ("-c", script, windows.folder / "shared"), {"PROFILE": "C:/"}
    found = [windows(*words, **profile) for profile in ({}, {}, other, {})]
    assert ["code" in text for text in found] == [False, True, False, False]


def test_an_image_built_here_runs_there(windows, built_here):
    facts = facts_in(windows(PROGRAM, built_here, OFFLOAD_HOST_CPU="baseline"))
    assert facts == {"arch": "x86_64", "cpu_level": "baseline", "compiled": False}


def test_an_image_built_there_is_the_same(windows, built_here):
    windows("-m", "offload", "build", KERNELS, "-t", "x86_64", "aarch64", "-o", "there.fat")
    theirs, ours = (ol.Image.read(path) for path in (windows.folder / "there.fat", built_here))
    assert [bytes(m.data) for m in theirs.members] == [bytes(m.data) for m in ours.members]


def test_the_compilers_child_and_the_trace_work(windows):
    source = ROOT / "examples/library/smoothing/kernels.py"
    windows("-m", "offload", "build", source, "-t", "spirv64", "-o", "cl.fat")
    assert ol.Image.read(windows.folder / "cl.fat").runs_on("spirv64")
    windows("-c", "import offload; offload.device().zeros(1)", OFFLOAD_TRACE="trace.json")
    assert json.loads((windows.folder / "trace.json").read_text())["traceEvents"]


def test_what_cannot_run_there_says_why(windows):
    script = """if True:
        import sys, offload as ol
        for attempt in (*sys.argv[1:], None):
            try:
                ol.load(attempt) if attempt else ol.device("rocm")
            except ol.OffloadError as error:
                print(error)
    """
    images = (FOLDER / "host_x86_64.so", ROOT / "tests/programs/version_1.fat")
    said = windows("-c", script, *images, OFFLOAD_PLATFORMS="rocm")
    assert "a shared object for Linux" in said
    assert "the target x86_64 serves all three" in said
    assert "amdhip64_7.dll" in said


@pytest.mark.timeout(3600)
def test_the_conformance_suite_passes(windows):
    assert passes_of(windows, SAMPLE) > 30
