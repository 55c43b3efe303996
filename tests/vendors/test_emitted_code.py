"""The vendors' own tools accept the kernels of the conformance suite, for every target."""

import ctypes
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import offload as ol
from backends import SUITE, one_in
from offload_compiler.gpu.source import Source
from offload_cuda.target import CudaTarget
from offload_rocm.architectures import GENERIC_OF
from offload_rocm.target import RocmTarget
from tools import TOOLS, missing, run_tool

pytestmark = pytest.mark.timeout(1500)
AMD = ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1200"]
AMD += sorted(set(GENERIC_OF.values()))
INTEL = {"tgllp": False, "dg2": False, "skl": True}
"""Iris Xe, Arc and an older integrated chip, each with whether it has float64."""
ONE_IN = 4


def in_turn(targets, number):
    """Those that a kernel is compiled for: at most one, since all would take hours."""
    if os.environ.get("EVERY_TARGET"):
        return targets
    return [] if number % ONE_IN else [targets[number // ONE_IN % len(targets)]]


def run_suite(variables, device, *more):
    words = (
        *SUITE,
        "offload.testing.language",
        f"--offload-device={device}",
        "--offload-small",
        one_in(2),
        *more,
    )
    folder = Path(variables["OFFLOAD_DUMP"])
    subprocess.run(
        [sys.executable, *words], env=os.environ | variables, cwd=folder.parent, check=True
    )
    return folder


def test_ptxas_accepts_each_kernel_for_each_sm(backend_environment, tmp_path):
    dump = run_suite(backend_environment("cuda"), "cuda:0")
    known = sorted(set(re.findall(r"'sm_(\d+)'", run_tool("ptxas", "--help"))), key=int)
    sources = sorted(dump.glob("*.ll"))
    assert len(sources) > 250
    assert {"80", "90", "120"} <= set(known)

    def assemble(path, sm):
        run_tool("ptxas", f"-arch=sm_{sm}", "-O1", path, "-o", path.with_suffix(".cubin"))

    with ThreadPoolExecutor(2) as pool:
        jobs = []
        for number, source in enumerate(sources):
            for sm in in_turn(
                ["70", *known], number
            ):  # PTX for sm_70 serves the oldest that ptxas knows
                path = tmp_path / f"{number}-{sm}.ptx"
                path.write_bytes(CudaTarget(f"sm_{sm}").finish(Source(source.read_text()), {}).code)
                jobs.append(pool.submit(assemble, path, max(sm, known[0], key=int)))
        for job in jobs:
            job.result()


class Comgr:
    """AMD's code object manager, with which HIP itself reads a code object."""

    EXECUTABLE = 8

    def __init__(self):
        path = next(TOOLS.glob("rocm/lib/libamd_comgr.so"), None) or missing("libamd_comgr")
        self.library = ctypes.CDLL(path)

    def call(self, name, *args):
        assert getattr(self.library, f"amd_comgr_{name}")(*args) == 0, name

    def check(self, code):
        data, node, kernels, symbol, count = (ctypes.c_uint64() for _ in range(5))
        self.call("create_data", self.EXECUTABLE, ctypes.byref(data))
        self.call("set_data", data, ctypes.c_size_t(len(code)), code)
        self.call("get_data_metadata", data, ctypes.byref(node))
        self.call("metadata_lookup", node, b"amdhsa.kernels", ctypes.byref(kernels))
        self.call("get_metadata_list_size", kernels, ctypes.byref(count))
        self.call("symbol_lookup", data, b"kernel.kd", ctypes.byref(symbol))
        self.call("release_data", data)
        assert count.value == 1


def test_amds_tools_accept_each_code_object(backend_environment, tmp_path):
    dump, comgr = run_suite(backend_environment("rocm"), "rocm:0"), Comgr()
    sources = [
        re.sub(r"!llvm.module.flags.*", "", p.read_text()) for p in sorted(dump.glob("*.ll"))
    ]
    sources = [text.replace('!"amdhsa_code_object_version"', '!"unused"') for text in sources]
    assert len(sources) > 250
    for arch in AMD:
        chosen = [text for number, text in enumerate(sources) if arch in in_turn(AMD, number)]
        paths = [tmp_path / f"{number}.hsaco" for number in range(len(chosen))]
        for number, (path, text) in enumerate(zip(paths, chosen, strict=True)):
            options = {"wavefront": 64} if number % 2 else {}
            path.write_bytes(code := RocmTarget(arch).finish(Source(text), options).code)
            comgr.check(code)
        report = run_tool("llvm-readobj", "--notes", "--dyn-symbols", "--dynamic-table", *paths)
        assert len(re.findall(rf"amdhsa.target: +'?amdgcn-amd-amdhsa--{arch}", report)) == len(
            paths
        )
        assert "Invalid" not in report
        assert "<unknown>" not in run_tool("llvm-objdump", "-d", *paths)
        run_tool("ld.lld", "-shared", *paths[:20], "-o", tmp_path / "user.so")


def test_spirv_val_and_intels_gpu_compiler_accept_each_kernel_and_a_second_driver_agrees(
    backend_environment,
):
    # PoCL 7.1 gets these wrong, and Intel's driver and both stand-ins get them right.
    dump = run_suite(backend_environment("pocl"), "opencl", "-k", "not subgroup_operations")
    modules = list(dump.glob("*.spirv"))
    assert len(modules) > 250
    for path in modules:
        run_tool("spirv-val", path)
    compiled = dict.fromkeys(INTEL, 0)
    for number, path in enumerate(sorted(modules)):
        has_float64 = "OpCapability Float64" in path.with_suffix(".s").read_text()
        for chip in in_turn(list(INTEL), number):
            if INTEL[chip] or not has_float64:
                compile_for_intel(path, chip)
                compiled[chip] += 1
    assert min(compiled.values()) > 8, compiled


def compile_for_intel(path, chip):
    if not (root := TOOLS / "ocloc/usr").exists():
        missing("ocloc")
    words = [
        "compile",
        "-spirv_input",
        "-file",
        path,
        "-device",
        chip,
        "-out_dir",
        path.parent / chip,
    ]
    variables = os.environ | {"LD_LIBRARY_PATH": str(root / "lib/x86_64-linux-gnu")}
    result = subprocess.run(
        [root / "bin/ocloc", *words], env=variables, capture_output=True, text=True
    )
    assert "Build succeeded" in result.stdout, (path, chip, result.stdout, result.stderr)


def test_intels_gpu_compiler_takes_a_choice_among_constants(tmp_path):
    def chosen(x: ol.Array1D[ol.i64]):
        n = x[ol.global_id()]
        x[ol.global_id()] = -1 if n == 3 or n == 5 else x[n]

    (member,) = ol.Image.read(ol.build(ol.kernel(chosen), "spirv64")).members
    (tmp_path / "chosen.spirv").write_bytes(member.data)
    compile_for_intel(tmp_path / "chosen.spirv", "tgllp")


def test_spirv_loads_atomically_what_another_group_may_have_changed(tmp_path):
    """A CPU's caches are coherent, so no driver here would show a plain load in its place."""

    def totals(lengths: ol.Array1D[ol.i64], largest: ol.Array1D[ol.f32]):
        ol.atomic_max(largest, 0, np.ones(lengths[ol.global_id()], np.float32).cumsum()[-1])

    (member,) = ol.Image.read(ol.build(ol.kernel(totals), "spirv64")).members
    (path := tmp_path / "totals.spirv").write_bytes(member.data)
    loads = re.findall(r"OpAtomicLoad (\S+) \S+ (\S+)", run_tool("spirv-dis", path))
    assert set(loads) == {("%uint", "%uint_1"), ("%ulong", "%uint_1")}  # 1 is the device's scope
    run_tool("spirv-val", path)
    compile_for_intel(path, "skl")
