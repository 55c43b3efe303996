"""Which kernels of a code object call a function. The metadata does not say; the code does."""

import re

from offload.backend.formats import elf

# The opcodes of s_swappc_b64, with which every compiler calls.
_OPCODES = {
    ("gfx8", "gfx9"): b"\x1e",
    ("gfx6", "gfx7", "gfx10"): b"\x21",
    ("gfx11", "gfx12"): b"\x49",
}
# Its source, its opcode, its destination and the mark of its format. Each is an even register.
_CALL = b"(?=[%b]%%b[%b]\xbe)" % tuple(
    re.escape(bytes(range(first, first + 106, 2))) for first in (0, 0x80)
)


def leaves(data: memoryview, arch: str, kernels: set[str]) -> dict[str, bool]:
    opcode = next((code for chips, code in _OPCODES.items() if arch.startswith(chips)), None)
    if opcode is None:
        return {}
    file = elf.ElfFile(data)
    every = dict(file.symbols(elf.SHT_SYMTAB))
    symbols = dict(file.symbols(elf.SHT_DYNSYM)) | every
    functions = {name: s for name, s in symbols.items() if s.type == elf.STT_FUNC and s.section}
    imports = any(name and symbol.section == elf.SHN_UNDEF for name, symbol in symbols.items())
    if every and not imports and functions.keys() <= kernels:
        return dict.fromkeys(kernels, True)  # nothing is there to call, whatever looks like a call
    pattern, found = re.compile(_CALL % re.escape(opcode)), {}
    for name in kernels & functions.keys():
        symbol = functions[name]
        section = file.sections[symbol.section]
        later = (s.value for s in functions.values() if s.value > symbol.value)
        size = symbol.size or min(later, default=section.address + section.size) - symbol.value
        code = file.contents(section)[symbol.value - section.address :][:size]
        found[name] = all(match.start() % 4 for match in pattern.finditer(code))
    return found
