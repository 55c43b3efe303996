"""The format of compiled code: a line with its architecture and kernels, then an object file."""

from collections.abc import Iterable

from offload.backend import Member
from offload.errors import ImageError

KIND = "acme"


def write(arch: str, kernels: Iterable[str], code: bytes) -> bytes:
    return " ".join(["acme-object", "1", arch, *kernels]).encode() + b"\n" + code


def parse(data: memoryview) -> tuple[str, list[str], bytes]:
    header, _, code = bytes(data).partition(b"\n")
    match header.decode(errors="replace").split():
        case ["acme-object", "1", arch, *kernels] if code:
            return arch, kernels, code
    raise ImageError("it does not start with 'acme-object 1 ARCH KERNELS', or has no code")


def read(data: memoryview) -> list[Member]:
    arch, kernels, _ = parse(data)
    return [Member(KIND, arch, kernels, data)]
