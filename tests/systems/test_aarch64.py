import pytest

import offload as ol
from systems import IS_THOROUGH, KERNELS, NOT_LINUX, PROGRAM, facts_in, passes_of

SAMPLE = (
    "test_launches or test_messages or test_storage or test_graphs or kalman or fork "
    "or (stay_within and (-sin- or -exp-)) or (arithmetic_is and f4)"
)


@pytest.mark.parametrize(
    ("core", "level", "path"),
    [("cortex-a72", "baseline", ""), ("neoverse-n1", "armv8.2", NOT_LINUX)],
    ids=["Linux's loader", "our loader"],
)
def test_an_image_built_here_runs_there(core, level, path, aarch64, built_here):
    facts = facts_in(aarch64(PROGRAM, built_here, QEMU_CPU=core, EXTRA_PATH=path))
    assert facts == {"arch": "aarch64", "cpu_level": level, "compiled": False}


@pytest.mark.skipif(not IS_THOROUGH, reason="it takes minutes; EVERY_TARGET=1 asks for it")
@pytest.mark.timeout(1800)
def test_an_image_built_there_is_the_same(aarch64, built_here):
    aarch64("-m", "offload", "build", KERNELS, "-t", "x86_64", "aarch64", "-o", "there.fat")
    theirs, ours = (ol.Image.read(path) for path in (aarch64.folder / "there.fat", built_here))
    assert [bytes(m.data) for m in theirs.members] == [bytes(m.data) for m in ours.members]


@pytest.mark.timeout(3600)
def test_the_conformance_suite_passes_with_the_loader_that_macos_takes(aarch64):
    assert passes_of(aarch64, SAMPLE, EXTRA_PATH=NOT_LINUX) > 30
