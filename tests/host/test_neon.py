"""The code for AArch64, read here. tests/systems runs it."""

import math
import re

import numba
import pytest

import offload as ol
from offload.backend.formats import elf
from offload_compiler.building.report import report_kernels
from tools import run_tool

Floats = ol.Array1D[ol.f32]


def saxpy(a: ol.f32, x: Floats, y: Floats):
    y[ol.global_id()] += a * x[ol.global_id()]


def horner(x: Floats, coefficients: Floats):
    value, total = x[ol.global_id()], ol.f32(0)
    for coefficient in coefficients:
        total = total * value + coefficient
    x[ol.global_id()] = total


def convert(x: ol.Array1D[ol.f64], halves: ol.Array1D[ol.f16], whole: ol.Array1D[ol.i64]):
    i = ol.global_id()
    whole[i] = ol.atomic_add(whole, 0, int(x[i])) + int(halves[i])


@pytest.mark.parametrize(("function", "lanes"), [(saxpy, 16), (horner, 16)])
def test_a_value_takes_as_many_registers_as_keep_the_pipes_busy(function, lanes):
    (row,) = report_kernels(ol.kernel(function), ["aarch64"], {}, {})
    assert row["vector_width"] == lanes


def test_each_level_has_its_instructions_and_leaves_the_systems_register_alone(tmp_path):
    words = {}
    for member in ol.Image.read(ol.build(ol.kernel(convert), "aarch64")).members:
        (tmp_path / "code.so").write_bytes(member.data)
        listing = run_tool("llvm-objdump", "-d", "--no-show-raw-insn", tmp_path / "code.so")
        words[member.details["offload.cpu"]] = set(re.findall(r"\w+", listing))
    assert "ldadd" in words["armv8.2"] - words["baseline"]
    for found in words.values():
        assert "fcvtzs" in found
        assert found & {"fcvt", "fcvtl"}
        assert not found & {"x18", "w18", "bl"}


def test_a_numba_function_imports_only_what_every_c_library_has():
    helper = numba.njit(lambda x: math.sin(x) * math.cos(x) + 10.0**x)

    def apply(x: ol.Array1D[ol.f64]):
        x[ol.global_id()] = helper(x[ol.global_id()])

    member, *_ = ol.Image.read(ol.build(ol.kernel(apply), "aarch64")).members
    symbols = elf.ElfFile(member.data).symbols(elf.SHT_DYNSYM)
    assert {name for name, symbol in symbols if name and not symbol.section} == {
        "sin",
        "cos",
        "pow",
    }
