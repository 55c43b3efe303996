"""What macOS and Windows use in place of Linux's loader and of fork, forced on Linux."""

import gc
import io
import os

import pytest
from elftools.elf.elffile import ELFFile

import any_system_kernels
import offload as ol
from offload import system
from offload.backend import Unavailable
from offload.backend.loader import Library
from offload_compiler.worker import in_child
from offload_host import cpu
from systems import NOT_LINUX, PROGRAM, facts_in


@pytest.fixture
def not_linux(monkeypatch):
    monkeypatch.setattr(system, "IS_LINUX", False)


@pytest.fixture(scope="module")
def members(isolated):
    options = {"host": {"cpu": "baseline"}}
    image = ol.build(any_system_kernels.mix, ["host", "x86_64", "aarch64"], options=options)
    found = ol.Image.read(image).members
    return {(member.arch, member.details["offload.cpu"]): bytes(member.data) for member in found}


def test_a_program_runs_and_its_warm_start_imports_no_compiler(command, tmp_path):
    variables = {"PYTHONPATH": NOT_LINUX, "OFFLOAD_CACHE": tmp_path, "OFFLOAD_HOST_CPU": "baseline"}
    runs = [facts_in(command(PROGRAM, **variables).stdout) for _ in range(2)]
    assert [facts["compiled"] for facts in runs] == [True, False]


def test_an_architecture_is_built_for_every_system(members):
    assert sorted(members) == [
        ("aarch64", "baseline"),
        ("x86_64", "baseline"),
        ("x86_64", "baseline-windows"),
    ]


def test_no_page_of_any_arm_system_holds_two_segments(members):
    code = members["aarch64", "baseline"]
    segments = list(ELFFile(io.BytesIO(code)).iter_segments("PT_LOAD"))
    pages = [(s["p_vaddr"] >> 16, s["p_vaddr"] + s["p_memsz"] - 1 >> 16) for s in segments]
    assert pages == [(0, 0), (1, 1), (2, 2)]
    assert all((s["p_vaddr"] - s["p_offset"]) % (1 << 16) == 0 for s in segments)
    assert len(code) < 1 << 16


def permissions_at(address):
    with open("/proc/self/maps") as maps:
        for span, permissions, *_ in map(str.split, maps):
            if address in range(*(int(end, 16) for end in span.split("-"))):
                return permissions[:3]
    return None


@pytest.mark.skipif(not system.IS_LINUX, reason="it reads /proc")
def test_code_is_never_writable_and_goes_with_its_library(members, not_linux):
    library = Library(members[system.architecture(), "baseline"])
    address = library.address("offload_mix")
    assert permissions_at(address) == "r-x"
    del library
    gc.collect()
    assert permissions_at(address) != "r-x"


@pytest.mark.parametrize(
    ("name", "message"), [("find_symbol", "this system lacks"), ("make_executable", "forbids")]
)
def test_a_failure_to_load_says_why(name, message, members, not_linux, monkeypatch):
    real = getattr(system, name)
    monkeypatch.setattr(system, name, lambda *a: real(*a) if a[0] in ("mmap", "munmap") else 0)
    with pytest.raises(ol.BackendError, match=message):
        Library(members["x86_64", "baseline"])


def test_the_compilers_child_starts_afresh_and_may_crash(not_linux, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(NOT_LINUX))
    monkeypatch.setattr("offload_compiler.worker._idle", [])
    assert len({in_child(os.getpid).result for _ in range(2)}) == 2
    assert in_child(os.getppid).result == os.getpid()
    with pytest.raises(ol.CompileError, match="could not generate"):
        in_child(os._exit, 1)


def test_macos_has_no_cuda_or_rocm_and_says_so(python):
    script = """
        from offload import system
        system.IS_LINUX, system.IS_MACOS = False, True
        for name in ("cuda", "rocm"):
            assert "for macOS" in fails(ol.OffloadError, lambda: ol.device(name))
        assert not imported("cuda.", "offload_rocm.api")
        assert system.user_folder("cache").endswith("/Library/Caches")
    """
    python(script, XDG_CACHE_HOME="")


def test_another_architecture_is_refused_by_name():
    with pytest.raises(Unavailable, match="this is riscv64"):
        cpu.all_levels("riscv64")
