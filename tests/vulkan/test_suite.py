"""The conformance suite and random kernels on lavapipe, under Khronos's validators."""

from pathlib import Path

import pytest

import against_python
import differential
from backends import LONGEST_MODULES, SUITE
from offload_vulkan.architectures import FEATURES
from tools import run_tool

ON_VULKAN = ("--offload-device=vulkan", "--offload-small", "--capture=sys")
EVERYTHING = ",".join(FEATURES)


@pytest.fixture
def validated(command, backend_environment, tmp_path):
    def run(*words, driver="vulkan", lacks=""):
        own = {"OFFLOAD_DUMP": tmp_path / "dump", "OFFLOAD_VULKAN_LACKS": lacks}
        output = command(*words, **backend_environment(driver) | own).stdout
        assert "Validation" not in output
        modules = list(Path(own["OFFLOAD_DUMP"]).glob("*.spirv"))
        assert modules
        for path in modules:
            run_tool("spirv-val", "--target-env", "vulkan1.2", path)
        return output

    return run


@pytest.mark.parametrize(
    "part", [LONGEST_MODULES, f"not ({LONGEST_MODULES})"], ids=["long", "rest"]
)
def test_the_suite_passes(part, validated):
    output = validated(*SUITE, "offload.testing", *ON_VULKAN, "-rs", "-k", part)
    assert " passed" in output
    assert "which vulkan:0 lacks" not in output


def test_groups_and_atomics_pass_with_everything_emulated(validated):
    chosen = "test_cooperation or test_storage"
    assert " passed" in validated(
        *SUITE, "offload.testing", *ON_VULKAN, "-k", chosen, lacks=EVERYTHING
    )


@pytest.mark.parametrize(
    ("lacks", "first", "count"), [("", 0, 20), (EVERYTHING, 20, 5)], ids=["native", "emulated"]
)
def test_random_kernels_agree(lacks, first, count, validated):
    for program, words in ((differential, [4]), (against_python, ["--statements=2"])):
        output = validated(program.__file__, first, count, *words, "--on=vulkan", lacks=lacks)
        assert "mismatches: []" in output
