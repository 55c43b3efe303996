"""Claims: names derived from an image's bytes, which select plugins without importing any.

A plugin lists the claims that it answers to as the names of entry points:

    elf.<machine>      an ELF file with that e_machine, in decimal
    section.<name>     an ELF file with that section
    magic.<hex>        a file that starts with those bytes, up to 32 of them
    text.<token>       a text file whose first word, after comments, is that token
"""

import re

from offload.images import elf

_LONGEST_MAGIC = 32
_FIRST_WORD = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s+|//[^\n]*|/\*.*?\*/)*+([\w.#;-]{1,64})", re.DOTALL
)


def claims_of(data: memoryview) -> list[list[str]]:
    """The claims in tiers, most specific first. Only the first tier with a claimant counts.

    So a host ELF file with a claimed device section is a container, and not host code.
    """
    magic = [f"magic.{data[:size].hex()}" for size in range(min(len(data), _LONGEST_MAGIC), 0, -1)]
    if data[: len(elf.MAGIC)] == elf.MAGIC:
        file = elf.ElfFile(data)
        sections = [f"section.{file.name(section)}" for section in file.sections]
        return [sections, [f"elf.{file.header.machine}"], magic]
    word = _FIRST_WORD.match(data)
    return [magic, [f"text.{word[1].decode()}"] if word else []]
