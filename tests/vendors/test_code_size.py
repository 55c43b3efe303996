"""Our code beside nvcc's and clang's, and our fat images under LLVM's tools."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest

import kernels
import offload as ol
from offload_compiler.building.report import report_kernels
from tools import find_tool, missing, run_tool

BENCHMARK = Path(kernels.__file__).parents[1] / "benchmarks/gpu/code_size.py"


OVER_THE_LIMIT = {
    "sm_90": {"math_loop", "exponential", "power", "power, fast", "pic_deposit", "bfs_level"},
    "gfx90a": {"math_loop", "power", "xs_lookup", "pic_deposit", "lennard_jones", "bfs_level"}
    | {"pic_push", "smith_waterman"},
}
"""Of one and a half times the instructions. The manual says why."""
MOST_ON_AVERAGE = {"sm_90": 1.15, "gfx90a": 1.19}


@pytest.mark.parametrize(("arch", "compiler"), [("sm_90", "nvcc"), ("gfx90a", "clang")])
def test_checked_code_holds_up_beside_the_vendors(arch, compiler, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(Path(find_tool(compiler)).parent), prepend=os.pathsep)
    benchmark = runpy.run_path(str(BENCHMARK))
    if compiler == "clang" and not benchmark["DEVICE_LIBRARY"].exists():
        missing("AMD's device library")
    compared = benchmark["compare"](arch, benchmark["all_cases"](), tmp_path)
    assert round(benchmark["mean_ratio"](compared), 2) <= MOST_ON_AVERAGE[arch]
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


def kalman_step(
    states: ol.Array2D[ol.f64], covariances: ol.Array3D[ol.f64], hits: ol.Array2D[ol.f64]
):
    i, x, C, F = ol.global_id(), np.zeros(3), np.zeros((3, 3)), np.eye(3) + 0.1 * np.eye(3, k=1)
    x[:], C[:], H = states[i], covariances[i], np.eye(2, 3)
    x, C = F @ x, F @ C @ F.T + 0.1 * np.eye(3)
    gain = C @ H.T @ np.linalg.inv(H @ C @ H.T + np.eye(2))
    states[i], covariances[i] = x + gain @ (hits[i] - H @ x), np.linalg.inv(C - gain @ H @ C)


@pytest.mark.parametrize("arch", ["sm_90", "gfx90a"])
def test_small_matrices_stay_in_registers(arch):
    (found,) = report_kernels(ol.kernel(kalman_step), [arch], {}, {})
    assert found["scratch"] == 0
