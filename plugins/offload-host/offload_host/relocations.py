"""What the linker must know of x86-64 and of AArch64."""

import struct
from types import MappingProxyType

from offload.errors import CompileError
from offload_compiler.linker import Relocator

_INSTRUCTION = struct.Struct("<I")


class _X86(Relocator):
    absolute, global_data, relative = 1, 6, 8
    through_table = frozenset({9, 41, 42})  # GOTPCREL, GOTPCRELX, REX_GOTPCRELX
    stub_size = 8
    _PC_RELATIVE = through_table | {2, 4}  # PC32, PLT32

    def stub(self, address: int, slot: int) -> bytes:
        """jmp *slot(%rip)"""
        return b"\xff\x25" + struct.pack("<i", slot - (address + 6)) + b"\xcc\xcc"

    def apply(self, image: bytearray, place: int, type: int, value: int) -> None:
        if type not in self._PC_RELATIVE:
            raise CompileError(f"the linker does not know x86-64 relocation {type}")
        struct.pack_into("<i", image, place, value - place)


class _AArch64(Relocator):
    absolute, global_data, relative = 257, 1025, 1027
    _PREL32, _GOT_PAGE, _GOT_OFFSET = 261, 311, 312
    through_table = frozenset({_GOT_PAGE, _GOT_OFFSET})
    stub_size = 16
    largest_page = 1 << 16
    _BRANCHES = frozenset({282, 283})  # JUMP26, CALL26
    _PAGES = frozenset({275, _GOT_PAGE})  # ADR_PREL_PG_HI21
    _SCALES = MappingProxyType({277: 1, 278: 1, 284: 2, 285: 4, 286: 8, 299: 16, _GOT_OFFSET: 8})
    """ADD_ABS_LO12_NC, and the LDST*_ABS_LO12_NC of each size: an offset within a page."""

    def stub(self, address: int, slot: int) -> bytes:
        """adrp x16, slot; ldr x16, [x16, :lo12:slot]; br x16; nop"""
        page, load = 0x90000010 | _page(slot, address), 0xF9400210 | _offset(slot, 8)
        return struct.pack("<4I", page, load, 0xD61F0200, 0xD503201F)

    def apply(self, image: bytearray, place: int, type: int, value: int) -> None:
        if type == self._PREL32:
            field = _signed(value - place, 32)
        elif type in self._BRANCHES:
            field = _signed(value - place >> 2, 26)
        elif type in self._PAGES:
            field = _page(value, place)
        elif type in self._SCALES:
            field = _offset(value, self._SCALES[type])
        else:
            raise CompileError(f"the linker does not know AArch64 relocation {type}")
        _INSTRUCTION.pack_into(image, place, _INSTRUCTION.unpack_from(image, place)[0] | field)


def _page(target: int, place: int) -> int:
    """adrp's immediate, whose two lowest bits lie apart from the rest."""
    pages = _signed((target >> 12) - (place >> 12), 21)
    return (pages & 3) << 29 | pages >> 2 << 5


def _offset(target: int, scale: int) -> int:
    return (target & 0xFFF) // scale << 10


def _signed(value: int, bits: int) -> int:
    if not -(1 << bits - 1) <= value < 1 << bits - 1:
        raise CompileError(
            "the code is too large for AArch64's branches; build fewer kernels at once"
        )
    return value % (1 << bits)


RELOCATORS = {"x86_64": _X86(), "aarch64": _AArch64()}
