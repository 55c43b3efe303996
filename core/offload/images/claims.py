"""Claims: names derived from an image's bytes, which select plugins without importing any.

A plugin lists the claims that it answers to as the names of entry points:

    section.<name>     that section of an ELF file, which is then a container and not host code
    elf.<machine>      an ELF file with that e_machine, in decimal
    triple.<arch>      LLVM bitcode, or a container's part, whose triple starts so
    spirv.shader       SPIR-V for Vulkan. That for OpenCL goes by its magic
    magic.<hex>        a file that starts with those bytes, up to 32 of them
    text.<token>       a text file whose first word, after comments, is that token
"""

import re

from offload.images import bitcode, elf, spirv

_LONGEST_MAGIC = 32
_FIRST_WORD = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s+|//[^\n]*|/\*.*?\*/)*+([\w.#;-]{1,64})", re.DOTALL
)


def claims_of(data: memoryview) -> list[str]:
    """All but those of sections, most specific first. The first with a claimant counts."""
    magic = [f"magic.{data[:size].hex()}" for size in range(min(len(data), _LONGEST_MAGIC), 0, -1)]
    if data[: len(elf.MAGIC)] == elf.MAGIC:
        return [f"elf.{elf.read_header(data).machine}", *magic]
    if data[:4] in bitcode.MAGICS:
        return [triple_claim(bitcode.read_triple(data)), *magic]
    if spirv.is_shader(data):
        return ["spirv.shader"]
    word = _FIRST_WORD.match(data)
    return [*magic, f"text.{word[1].decode()}"] if word else magic


def triple_claim(triple: str) -> str:
    return f"triple.{triple.partition('-')[0]}"
