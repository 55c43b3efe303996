"""Our linker lays out an AMD code object as lld does."""

import io

from elftools.elf.elffile import ELFFile

import offload_rocm.dialect
from offload_compiler.gpu.source import Source
from offload_compiler.linker import link
from offload_rocm.target import RocmTarget
from tools import run_tool

IR = """
@table = private addrspace(4) constant [4 x i32] [i32 1, i32 2, i32 3, i32 5]
@counter = protected addrspace(1) global i32 7
define internal i32 @helper(i32 %n) noinline {
  %place = getelementptr i32, ptr addrspace(4) @table, i32 %n
  %value = load i32, ptr addrspace(4) %place
  ret i32 %value
}
define protected amdgpu_kernel void @kernel(i32 %n) {
  %value = call i32 @helper(i32 %n)
  store i32 %value, ptr addrspace(1) @counter
  ret void
}
"""


def test_the_same_sections_hold_the_same_bytes(monkeypatch, tmp_path):
    def keep_and_link(code, relocator):
        (tmp_path / "in.o").write_bytes(code)
        return link(code, relocator)

    monkeypatch.setattr(offload_rocm.dialect, "link", keep_and_link)
    ours = ELFFile(io.BytesIO(RocmTarget("gfx90a").finish(Source(IR), {}).code))
    names = [
        s.name for s in ours.iter_sections() if s.name.startswith((".text", ".rodata", ".data"))
    ]
    # Told to put the sections as far apart as ours, lld must compute the same relocations.
    places = "".join(
        f"{n} {ours.get_section_by_name(n)['sh_addr'] + 2**20} : {{ *({n}) }}\n" for n in names
    )
    (tmp_path / "script").write_text(f"SECTIONS {{ {places} }}")
    run_tool(
        "ld.lld", "-shared", "-T", tmp_path / "script", tmp_path / "in.o", "-o", tmp_path / "out"
    )
    theirs = ELFFile(io.BytesIO((tmp_path / "out").read_bytes()))
    assert len(names) >= 3
    for name in (*names, ".note"):
        assert ours.get_section_by_name(name).data() == theirs.get_section_by_name(name).data()
    for field in ("e_flags", "e_machine", "e_type", "e_ident"):
        assert ours[field] == theirs[field]
