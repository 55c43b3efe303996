"""Plugins and programs that were written against version 0.1, with its import paths."""

import importlib
import json

import pytest

import toy_plugins

IMPORTS = {
    "offload.backend.addresses": "Marker address_of fill_unit launch_sizes pack_arguments stream_address",
    "offload.backend.probing": "check_visible may_lack_kernel_driver",
    "offload.backend.quiet": "ignoring",
    "offload.backend.target": "ENTRY Compiled Facts Packed Target",
    "offload.compiler.gpu": "Emitted GpuTarget",
    "offload.compiler.gpu.dialect": "Dialect",
    "offload.compiler.gpu.finish": "Source",
    "offload.compiler.gpu.target": "Options",
    "offload.compiler.linker": "Relocator link",
    "offload.compiler.llvm.builder": "I32 I64 VOID Builder Module Operand Type constant",
    "offload.compiler.llvm.codegen": "Effort Machine Parsed is_instruction set_option",
    "offload.language.kernel": "Kernel kernel",
    "offload.language.launcher": "Launcher",
    "offload.plugins.image": "Image",
    "offload.programs.building": "build",
    "offload.programs.linking": "link",
}

PLUGIN = """
from offload.backend import Target, hookimpl
from offload.backend.target import Compiled, Packed
from offload.compiler.gpu import Emitted, GpuTarget
from offload.compiler.gpu.dialect import Dialect
from offload.compiler.llvm.builder import I32, I64, VOID, constant
from offload.compiler.llvm.codegen import Effort, Machine, Parsed, is_instruction

def register(b, name): return b.call("llvm.nvvm.read.ptx.sreg." + name, I32, [])

class OldDialect(Dialect):
    convention, device_scope, group_scope = "ptx_kernel", "device", "block"
    def attributes(self, module, group, is_chosen): return []
    def local_id(self, b, dimension): return register(b, "tid." + "xyz"[dimension])
    def group_id(self, b, dimension): return register(b, "ctaid." + "xyz"[dimension])
    def barrier(self, b): b.call("llvm.nvvm.barrier.cta.sync.aligned.all", VOID, [constant(I32, 0)])
    def lane_id(self, b): return register(b, "laneid")
    def subgroup_size(self, b): return constant(I32, 32)
    def shuffle(self, b, value, lane, *, together): return value
    def ballot(self, b, condition, *, together): return b.resize(condition, I64)

class OldGpu(GpuTarget):
    backend, kind, any_arch, triple, arch = "old", "ptx", "nvptx64", "nvptx64-nvidia-cuda", "oldgpu"
    def dialect(self, options): return OldDialect()
    def emit(self, source, options, *, listings):
        module = Parsed(*source, Machine(self.triple, "sm_80", "+ptx70"), level=3)
        module.optimise(Effort(level=3))
        module.check_imports(is_instruction)
        return Emitted(module.assembly().encode(), module.text())

class OldCpu(Target):
    arch, triple = "oldcpu", "old"
    def identity(self, options): return "old"
    def compile(self, kernels, options): return Compiled("old", b"old", {name: {} for name in kernels})
    def stages(self, kernel, options): return {}
    def lower(self, kernels, options): return list(kernels), {name: {} for name in kernels}
    def package(self, lowered, options): return [Packed("ptx", self.arch, b".version 7.0 .target sm_80 .address_size 64")]
    def resources(self, member): return {}
    def vectorisation(self, kernel, options): return {"vector_width": 3}

@hookimpl
def offload_target(arch): return OldGpu() if arch == "oldgpu" else OldCpu()
"""
KERNEL = """
import offload as ol
@ol.kernel
def total(x: ol.Array1D[ol.f32]): x[ol.group_id()] = ol.group_sum(x[ol.global_id()])
"""


@pytest.mark.parametrize("path", IMPORTS)
def test_a_released_path_gives_the_very_objects_of_today(path):
    module = importlib.import_module(path)
    for name in IMPORTS[path].split():
        value = getattr(module, name)
        if isinstance(value, type):
            assert value is getattr(importlib.import_module(value.__module__), name)
            assert not value.__module__.startswith(("offload.compiler", "offload.language"))


def test_a_path_that_never_was_is_still_missing():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("offload.compiler.nothing")


def test_released_targets_still_build_and_report(command, python, tmp_path):
    points = "[offload.backends.v1]\nold = toy_old\n[offload.traits.v1]\nbuilds.old = toy_old"
    files = {"toy_old/__init__.py": PLUGIN}
    site = {"PYTHONPATH": toy_plugins.install({"toy_old": (files, points)}, tmp_path)}
    (tmp_path / "k.py").write_text(KERNEL)
    script = """
        import k
        from offload.images.fat import signatures_of
        gpu, cpu = (ol.Image.read(ol.build(k.total, t)).members[0] for t in ("oldgpu", "oldcpu"))
        assert b"bar.sync" in bytes(gpu.data)
        conventions = [signatures_of(m)["total"]["versions"][0]["convention"] for m in (gpu, cpu)]
        assert conventions == ["device", "direct"]
    """
    python(script, **site)
    printed = command("-m", "offload", "report", "k.py", "-t", "oldcpu", "--json", **site).stdout
    assert json.loads(printed)["kernels"] == [
        {"kernel": "total", "target": "oldcpu", "vector_width": 3}
    ]
