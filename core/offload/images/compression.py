"""Decompression that never produces more than it is asked for."""

import sys
import zlib
from typing import Any

from offload.errors import ImageError
from offload.images.binary import LARGEST_MEMBER, check_size

_STEP = 1 << 20


class Inflater:
    """Reads a "zstd" or "zlib" stream from its start, in bounded memory."""

    def __init__(self, data: memoryview, method: str) -> None:
        self._data = data
        self._method = method
        self._engine: Any = _new_zstd() if method == "zstd" else zlib.decompressobj()
        self.consumed = 0
        """How much of the input has been fed to the engine."""

    def read(self, size: int) -> bytearray:
        check_size(size, LARGEST_MEMBER, "a decompressed member")
        result = bytearray()
        while len(result) < size:
            result += self._next(size - len(result))
        return result

    def skip(self, size: int) -> None:
        while size > 0:
            size -= len(self._next(size))

    def end(self) -> int:
        """Check that nothing more comes, and return the compressed size."""
        while not self._engine.eof:
            if self._next(1):
                raise ImageError("it is corrupted: compressed data is longer than declared")
        return self.consumed - len(self._engine.unused_data)

    def _next(self, most: int) -> bytes:
        engine = self._engine
        if engine.eof:
            raise ImageError("it is corrupted: compressed data is shorter than declared")
        pending = engine.unconsumed_tail if self._method == "zlib" else b""
        is_hungry = not pending if self._method == "zlib" else engine.needs_input
        if is_hungry:
            pending = self._data[self.consumed : self.consumed + _STEP]
            self.consumed += len(pending)
        try:
            output: bytes = engine.decompress(pending, min(most, _STEP))
        except Exception as error:  # each library has an error of its own
            raise ImageError(f"its {self._method} data is corrupted: {error}") from None
        if is_hungry and not (pending or output or engine.eof):
            raise ImageError(f"it is truncated: its {self._method} data ends early")
        return output


def decompress(data: memoryview, method: str, size: int) -> memoryview:
    inflater = Inflater(data, method)
    result = inflater.read(size)
    inflater.end()
    return memoryview(result)


def _new_zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.ZstdDecompressor()
