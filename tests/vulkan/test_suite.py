"""The conformance suite and random kernels on lavapipe, under Khronos's validators."""

from pathlib import Path

import pytest

import against_python
import differential
from backends import LONGEST_MODULES, SUITE, one_in
from offload_vulkan.architectures import FEATURES
from tools import run_tool

ON_VULKAN = ("--offload-device=vulkan", "--offload-small", "--capture=sys")
OF_THE_DEVICE = "runtime or test_cooperation or test_launches or test_messages or test_storage"
EVERYTHING = ",".join(FEATURES)
AMDS_COMPILER = Path(differential.__file__).with_name("amd_vulkan.py")


@pytest.fixture
def validated(command, backend_environment, tmp_path):
    def run(*words, lacks=""):
        own = {"OFFLOAD_DUMP": tmp_path / "dump", "OFFLOAD_VULKAN_LACKS": lacks}
        own["GALLIVM_PERF"] = "nopt"  # lavapipe then compiles sooner
        output = command(*words, **backend_environment("vulkan") | own).stdout
        assert "Validation" not in output
        modules = list(Path(own["OFFLOAD_DUMP"]).glob("*.spirv"))
        assert modules
        for path in modules:
            run_tool("spirv-val", "--target-env", "vulkan1.2", path)
        sample = sorted(modules)[::3]
        for_amd = command(AMDS_COMPILER, *sample, **backend_environment("amd vulkan")).stdout
        assert "Validation" not in for_amd
        assert int(for_amd) > 0
        return output

    return run


@pytest.mark.parametrize(
    ("part", "every"),
    [(OF_THE_DEVICE, 1), (f"not ({OF_THE_DEVICE} or {LONGEST_MODULES})", 3), (LONGEST_MODULES, 11)],
    ids=["the device", "the language", "the library"],
)
def test_the_suite_passes(part, every, validated):
    """All of it takes ten minutes, and runs with EVERY_TARGET=1."""
    output = validated(*SUITE, "offload.testing", *ON_VULKAN, one_in(every), "-rs", "-k", part)
    assert " passed" in output
    assert "which vulkan:0 lacks" not in output


def test_groups_and_atomics_pass_with_everything_emulated(validated):
    chosen = "test_cooperation"
    assert " passed" in validated(
        *SUITE, "offload.testing", *ON_VULKAN, "-k", chosen, lacks=EVERYTHING
    )


@pytest.mark.parametrize(
    ("lacks", "first", "count"), [("", 0, 12), (EVERYTHING, 20, 3)], ids=["native", "emulated"]
)
def test_random_kernels_agree(lacks, first, count, validated):
    for program, words in ((differential, [4]), (against_python, ["--statements=2"])):
        output = validated(program.__file__, first, count, *words, "--on=vulkan", lacks=lacks)
        assert "mismatches: []" in output
