"""Wraps an image in a relocatable object for the host, as clang's -fembed-offload-object does."""

from offload import system
from offload.errors import ImageError
from offload.images import elf, offload_binary

_MACHINES = {"x86_64": elf.EM_X86_64, "aarch64": elf.EM_AARCH64}
_SHT_LLVM_OFFLOADING = 0x6FFF4C0B


def wrap_in_object(image: bytes) -> bytes:
    """The section is loadable, so that it lasts through a link into a library."""
    if not system.IS_LINUX or (machine := _MACHINES.get(system.architecture())) is None:
        raise ImageError(
            "an object is written only on Linux on x86-64 or AArch64; name a plain file"
        )
    contents = {
        offload_binary.SECTION: (_SHT_LLVM_OFFLOADING, elf.SHF_ALLOC, image),
        ".note.GNU-stack": (elf.SHT_PROGBITS, 0, b""),
    }
    names = "".join(f"\0{name}" for name in (*contents, ".shstrtab")).encode() + b"\0"
    contents[".shstrtab"] = (elf.SHT_STRTAB, 0, names)
    body, table = bytearray(elf.HEADER.size), bytearray(elf.SECTION.size)
    for name, (type, flags, data) in contents.items():
        named_at = names.index(name.encode())
        table += elf.SECTION.pack(named_at, type, flags, 0, len(body), len(data), 0, 0, 8, 0)
        body += data + bytes(-len(data) % 8)
    count = len(contents) + 1
    sizes = (elf.HEADER.size, 0, 0, elf.SECTION.size, count, count - 1)
    body[: elf.HEADER.size] = elf.HEADER.pack(
        elf.IDENT, elf.ET_REL, machine, 1, 0, 0, len(body), 0, *sizes
    )
    return bytes(body + table)
