"""Our code beside nvcc's and clang's, and our fat images under LLVM's tools."""

import os
import runpy
from pathlib import Path

import pytest

import kernels
import offload as ol
from tools import find_tool, run_tool

BENCHMARK = Path(kernels.__file__).parents[1] / "benchmarks/gpu/code_size.py"


@pytest.mark.parametrize(("arch", "compiler"), [("sm_90", "nvcc"), ("gfx90a", "clang")])
def test_unchecked_code_is_within_a_tenth_of_the_vendors(arch, compiler, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(Path(find_tool(compiler)).parent), prepend=os.pathsep)
    theirs, ours, _ = runpy.run_path(str(BENCHMARK))["compare"](arch, tmp_path)
    for name, found in ours.items():
        assert found["registers"] <= 1.1 * theirs[name]["registers"], name
        assert found["instructions"] <= 1.1 * theirs[name]["instructions"], name
        assert (found["occupancy"] >= theirs[name]["occupancy"], found["scratch"]) == (True, 0)


def test_llvm_objdump_lists_a_fat_image_and_its_object(command, tmp_path):
    (tmp_path / "k.fat").write_bytes(
        ol.build(kernels.saxpy, ["host", "sm_90", "gfx90a", "spirv64"])
    )
    command("-m", "offload", "link", "k.fat", "-o", "k.o")
    for name in ("k.fat", "k.o"):
        listing = run_tool("llvm-objdump", "--offloading", name, cwd=tmp_path)
        assert all(arch in listing for arch in ("x86_64", "sm_90", "gfx90a", "spirv64"))
