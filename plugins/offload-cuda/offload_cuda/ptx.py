"""PTX, as compilers write it and as editors save it."""

import re

from offload.backend import Argument, Kernels, Member
from offload.errors import ImageError
from offload_cuda.architectures import Sm

_MARK = b"\xef\xbb\xbf"
_GAP = rb"(?:\s+|//[^\r\n]*|/\*.*?\*/)*+"
_HEADER = re.compile(
    rb"(?:%b)?%b\.version%b(\d+\.\d+)%b\.target%b((?:\w+\s*,\s*)*+\w+)" % (_MARK, *[_GAP] * 4),
    re.DOTALL,
)
_NOT_CODE = re.compile(rb'//[^\r\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"?', re.DOTALL)
_ENTRY = re.compile(rb"\.entry\s++([\w$%]++)\s*+(?:\(([^(){}]*+)\))?[^(){};]*+([{;]?)")
_FUNCTION = re.compile(rb"\.(?:entry|func)\b")
_CALL = re.compile(rb"(?<=[\s;{}:])call(?:\.uni)?[\s(]")
_PARAMETER = re.compile(rb"\.([bsuf])(8|16|32|64|128)\b")
_LENGTH = re.compile(rb"\[\s*(\d{1,6})\s*\]")
_KINDS = {b"b": "bytes", b"f": "float", b"s": "integer", b"u": "integer"}
_NOT_ASCII = bytes(range(128)) + b"?" * 128


def read(data: memoryview) -> Member:
    header = _HEADER.match(data)
    names = re.findall(r"\w+", header[2].decode()) if header else ()
    sm = next(filter(None, map(Sm.parse, names)), None)
    if header is None or sm is None:
        raise ImageError("its PTX does not start with a .version and a .target such as sm_80")
    return Member("ptx", str(sm), _kernels(data), data, details={"version": header[1].decode()})


def for_driver(data: memoryview) -> bytes:
    """The driver takes ASCII alone, even in comments, and ends at a NUL."""
    return bytes(data).removeprefix(_MARK).rstrip(b"\0").translate(_NOT_ASCII) + b"\0"


def leaves(data: memoryview) -> dict[str, bool]:
    """Whether each kernel, as it is written, calls nothing."""
    code, found = _NOT_CODE.sub(b" ", data), {}
    for entry in (entry for entry in _ENTRY.finditer(code) if entry[3] == b"{"):
        following = _FUNCTION.search(code, entry.end())
        end = following.start() if following else len(code)
        found[entry[1].decode()] = not _CALL.search(code, entry.end(), end)
    return found


def most_parameter_bytes(code: bytes) -> int:
    """Of any kernel, where each parameter is a number."""
    most = 0
    for entry in _ENTRY.finditer(code):
        end = 0
        for _, bits in _PARAMETER.findall(entry[2] or b""):
            size = int(bits) // 8
            end += -end % size + size
        most = max(most, end)
    return most


def _kernels(data: memoryview) -> Kernels:
    code = _NOT_CODE.sub(b" ", data).rstrip(b"\0 \t\r\n\x1a")
    if b"\0" in code or not code.removeprefix(_MARK).isascii():
        raise ImageError("its PTX is corrupted: it has bytes that are not text")
    if code.count(b"{") != code.count(b"}") or not _ends_well(code):
        raise ImageError("its PTX is truncated: it ends inside a statement or a function")
    entries = [entry for entry in _ENTRY.finditer(code) if entry[3] != b";"]
    if not all(entry[3] for entry in entries):
        raise ImageError("its PTX is truncated or corrupted: a kernel has no body")
    return {
        entry[1].decode(): tuple(
            map(_parameter, filter(bytes.strip, (entry[2] or b"").split(b",")))
        )
        for entry in entries
    }


def _ends_well(code: bytes) -> bool:
    rest = code[max(code.rfind(b"}"), code.rfind(b";")) + 1 :].split()
    return not rest or rest[0] == b".file" or rest[-2:] == [b".address_size", b"64"]


def _parameter(text: bytes) -> Argument:
    if (type := _PARAMETER.search(text)) is None:
        return Argument(8)  # a texture, a sampler or a surface
    size, kind = int(type[2]) // 8, _KINDS[type[1]]
    if length := _LENGTH.search(text):
        return Argument(size * int(length[1]))
    if b".ptr" in text:
        return Argument(size, "pointer")
    return Argument(size, "word" if (size, kind) == (8, "integer") else kind)
