"""Tells NVIDIA's formats apart."""

from offload.backend import Member
from offload.backend.formats import BITCODE_MAGICS, elf, read_bitcode
from offload_cuda import architectures, cubin, fatbin, ptx


def read(data: memoryview) -> list[Member]:
    start = data[:4]
    if start == fatbin.MAGIC or not any(start):
        return list(fatbin.read(data))
    if start in BITCODE_MAGICS:
        module = read_bitcode(data)
        return [Member("bitcode", module.cpu or architectures.ANY, module.kernels, data)]
    return [cubin.read(data) if start == elf.MAGIC else ptx.read(data)]
