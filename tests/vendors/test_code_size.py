"""Our code beside nvcc's and clang's, and our fat images under LLVM's tools."""

import os
import runpy
from pathlib import Path

import pytest

import kernels
import offload as ol
from tools import find_tool, missing, run_tool

BENCHMARK = Path(kernels.__file__).parents[1] / "benchmarks/gpu/code_size.py"


OVER_THE_LIMIT = {
    "sm_90": {"math_loop", "exponential", "power", "power, fast", "pic_deposit", "bfs_level"},
    "gfx90a": {"math_loop", "power", "xs_lookup", "pic_deposit", "lennard_jones", "bfs_level"},
}
"""Of one and a half times the instructions. The manual says why."""


@pytest.mark.parametrize(("arch", "compiler"), [("sm_90", "nvcc"), ("gfx90a", "clang")])
def test_checked_code_holds_up_beside_the_vendors(arch, compiler, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(Path(find_tool(compiler)).parent), prepend=os.pathsep)
    benchmark = runpy.run_path(str(BENCHMARK))
    if compiler == "clang" and not benchmark["DEVICE_LIBRARY"].exists():
        missing("AMD's device library")
    compared = benchmark["compare"](arch, benchmark["all_cases"](), tmp_path)
    assert benchmark["mean_ratio"](compared) <= 1.15
    for name, (ours, theirs) in compared.items():
        assert ours.instructions <= 1.5 * theirs.instructions or name in OVER_THE_LIMIT[arch], name
        assert ours.scratch <= theirs.scratch, name


def test_llvm_objdump_lists_a_fat_image_and_its_object(command, tmp_path):
    (tmp_path / "k.fat").write_bytes(
        ol.build(kernels.saxpy, ["host", "sm_90", "gfx90a", "spirv64"])
    )
    command("-m", "offload", "link", "k.fat", "-o", "k.o")
    for name in ("k.fat", "k.o"):
        listing = run_tool("llvm-objdump", "--offloading", name, cwd=tmp_path)
        assert all(arch in listing for arch in ("x86_64", "sm_90", "gfx90a", "spirv64"))
