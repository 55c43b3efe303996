"""What a plugin's image reader may use. All of it raises ImageError on damaged input."""

from offload.images import elf
from offload.images.binary import (
    LARGEST_MEMBER,
    check_count,
    check_size,
    skip_padding,
    take,
    unpack,
)
from offload.images.bitcode import MAGICS as BITCODE_MAGICS
from offload.images.bitcode import read_bitcode
from offload.images.compression import decompress

__all__ = [
    "BITCODE_MAGICS",
    "LARGEST_MEMBER",
    "check_count",
    "check_size",
    "decompress",
    "elf",
    "read_bitcode",
    "skip_padding",
    "take",
    "unpack",
]
