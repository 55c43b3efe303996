"""What an llvmlite's LLVM cannot do is refused with llvmlite's name."""

import llvmlite.binding
import pytest

import offload as ol
from offload_compiler.llvm import codegen

LLVM = llvmlite.binding.llvm_version_info[0]


@ol.kernel
def total(x: ol.Array1D[ol.f32]):
    x[ol.global_id()] = ol.group_sum(x[ol.global_id()])


def test_a_gpu_is_compiled_for_only_with_llvm_22():
    if LLVM >= 22:
        assert b"bar.sync" in ol.build(total, "sm_90")
    else:
        with pytest.raises(ol.CompileError, match=rf'has LLVM {LLVM}; pip install "llvmlite>='):
            ol.build(total, "sm_90")


def test_bitcode_from_a_later_llvm_names_llvmlite(monkeypatch):
    def refuse(bitcode):
        raise RuntimeError(f"Unknown attribute kind (Producer: 'LLVM99.1.0' Reader: 'LLVM {LLVM}')")

    monkeypatch.setattr(llvmlite.binding, "parse_bitcode", refuse)
    with pytest.raises(ol.CompileError, match=rf"from LLVM 99, and llvmlite \S+ has LLVM {LLVM}"):
        codegen.Parsed(b"", (), codegen.Machine("x86_64-unknown-linux-gnu", "", ""), level=0)
