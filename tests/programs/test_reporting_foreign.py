"""`offload report` on what other compilers made."""

import json
import re

import pytest

import offload as ol
from offload.cli import main
from tools import run_tool

OPENCL = """
__attribute__((noinline)) float helper(float x) { return x * x + 3; }
kernel void calls(global float *x) { x[0] = helper(x[1]); }
kernel void leaf(global float *x) { x[0] = x[1] / x[2]; }
kernel void spills(global int *x) {
    volatile int t[500];
    for (int i = 0; i < 500; i++) t[i] = x[i];
    x[0] = t[x[1]];
}
"""
CUDA = """#include <stdio.h>
extern "C" {
__device__ __noinline__ float helper(float x) { return x * x + 3; }
__device__ __noinline__ float other(float x) { return x * x + 5; }
__device__ float (*table[2])(float) = {helper, other};
__global__ void leaf(float *x) { x[0] = x[1] / x[2]; }
__global__ void prints(float *x) { printf("%f", x[0]); }
__global__ void indirect(float *x, int i) { x[0] = table[i](x[1]); }
__global__ void calls(float *x) { x[0] = helper(x[1]); }
}"""


@pytest.fixture
def clang(tmp_path):
    def build(source, cpu, flags=""):
        words = f"-O2 -target amdgcn-amd-amdhsa -mcpu={cpu} -nogpulib {flags} k.cl -o k.out"
        (tmp_path / "k.cl").write_text(source)
        run_tool("clang-22", *words.split(), cwd=tmp_path)
        return tmp_path / "k.out"

    return build


@pytest.fixture
def report(capsys):
    def run(*words, status=0):
        assert main(["report", *map(str, words), "--json"]) == status
        return {row["kernel"]: row for row in json.loads(capsys.readouterr().out)["kernels"]}

    return run


def leaves(rows):
    return {name for name, row in rows.items() if row["leaf"]}


@pytest.mark.parametrize("cpu", ["gfx700", "gfx803", "gfx90a", "gfx1030", "gfx1100", "gfx1200"])
def test_a_code_objects_leaves_and_figures_are_llvms(cpu, clang, report):
    rows = report(clang(OPENCL, cpu), "-t", cpu, "--max-scratch", 0, status=1)
    assert leaves(rows) == {"leaf", "spills"}
    assert rows["spills"]["scratch"] >= 2000
    listing = clang(OPENCL, cpu, "-S").read_text().split(".amdhsa_kernel leaf\n")[1]
    assert rows["leaf"]["occupancy"] == int(re.search(r"; Occupancy: (\d+)", listing)[1])


@pytest.mark.parametrize("flags", ["-cubin", "-cubin -rdc=true", "-ptx"])
def test_nvidias_leaves(flags, report, tmp_path):
    (tmp_path / "k.cu").write_text(CUDA)
    run_tool("nvcc", *flags.split(), "-arch=sm_90", "k.cu", "-o", "k.out", cwd=tmp_path)
    assert leaves(report(tmp_path / "k.out")) == {"leaf"}


def test_a_processor_stands_for_each_setting_of_its_features(clang, report, capsys):
    path = clang(OPENCL, "gfx90a:xnack-")
    assert report(path, "-t", "gfx90a")["leaf"]["target"] == "gfx90a:xnack-"
    assert main(["report", str(path), "-t", "gfx90a:xnack+"]) == 2
    assert "needs xnack-" in capsys.readouterr().err


def test_a_cold_call_in_bitcode_has_its_line_cost_and_threshold(clang, report):
    steps = "".join(
        f"t[{k % 40}] = t[{7 * k % 40}] * t[{11 * k % 40}] + x[{k}];" for k in range(240)
    )
    source = f"""static float heavy(global float *x) {{
            float t[40]; {"".join(f"t[{k}] = x[{k}];" for k in range(40))} {steps}
            return {"+".join(f"t[{k}]" for k in range(40))}; }}
        kernel void k(global float *x, global float *y, int rare) {{
            if (__builtin_expect(rare, 0)) y[0] = heavy(y);
            else y[1] = heavy(x);
        }}
        {OPENCL}"""
    rows = report(clang(source, "gfx90a", "-g -c -emit-llvm -Xclang -disable-llvm-passes"))
    (cold,), (asked,) = rows["k"]["not_inlined"], rows["calls"]["not_inlined"]
    assert (cold["function"], cold["file"], cold["line"]) == ("heavy", "k.cl", 5)
    assert cold["cost"] > 2 * cold["threshold"] == 2 * 495
    assert (asked["function"], asked["reason"]) == ("helper", "noinline function attribute")
    assert leaves(rows) == {"leaf", "spills"}


def test_openmps_bitcode_names_the_runtime_and_passes_no_check(report, tmp_path):
    (tmp_path / "k.c").write_text("void f(int *x) {\n#pragma omp target map(x[0:1])\n*x = 1; }")
    words = "-O2 -fopenmp --offload-arch=gfx90a -nogpulib -nogpuinc -c k.c"
    run_tool("clang-22", *words.split(), cwd=tmp_path)
    (row,) = report(tmp_path / "k.o", "--max-scratch", 0, status=1).values()
    assert not row["leaf"]
    assert row["not_inlined"][0]["function"] == "__kmpc_target_init"


def test_bitcode_lists_the_parameters_that_its_finished_code_has(clang):
    source = """
        typedef struct { char a; double b; short c[3]; float3 d; int e; } Mixed;
        typedef struct __attribute__((packed)) { char a; double b[2]; } Packed;
        kernel void k(Mixed m, Packed p, float3 v, local int *s, global double *x, char c) {
            *x = m.b + p.b[1] + v.x + *s + c;
        }"""
    found = [
        [argument[:2] for argument in ol.Image.read(path).members[0].parameters["k"]]
        for path in (clang(source, "gfx90a", flags) for flags in ("-c -emit-llvm", ""))
    ]
    assert [size for size, _ in found[0]] == [size for size, _ in found[1]] == [64, 17, 16, 4, 8, 1]
    assert found[0][:5] == found[1][:5]
