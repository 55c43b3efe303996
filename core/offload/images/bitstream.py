"""LLVM's bitstream container. Read here because LLVM itself may end the process on a bad file."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from offload.errors import ImageError
from offload.images import binary

_END_BLOCK, _ENTER_BLOCK, _DEFINE_ABBREVIATION, _UNABBREVIATED = range(4)
_LITERAL, _FIXED, _VARIABLE, _ARRAY, _CHARACTER, _BLOB = range(6)
_CHARACTERS = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._"
_LONGEST_RECORD = 1 << 20
_DEEPEST = 4

Abbreviation = list[tuple[int, int]]


class Record(NamedTuple):
    block: int
    code: int
    values: list[int]
    blob: memoryview | None


def records(data: memoryview, blocks: Container[int]) -> Iterator[Record]:
    """Those of the given blocks, which must define their own abbreviations. Others are skipped."""
    reader = _Reader(data, blocks)
    while len(data) - reader.position // 8 >= 8 and data[reader.position // 8]:
        if reader.fixed(2) != _ENTER_BLOCK:
            raise _corrupted()
        yield from reader.block(0)


def _corrupted() -> ImageError:
    return ImageError("its LLVM bitcode is truncated or corrupted")


class _Reader:
    def __init__(self, data: memoryview, blocks: Container[int]) -> None:
        self.position = 32  # in bits, and past the magic
        self._data = data
        self._blocks = blocks
        self._values_left = 16 * len(data) + 4096  # literals take no bits, so count them

    def fixed(self, width: int) -> int:
        start, shift = divmod(self.position, 8)
        self.position += width
        if width > 64 or self.position > 8 * len(self._data):
            raise _corrupted()
        return int.from_bytes(self._data[start : start + 9], "little") >> shift & (1 << width) - 1

    def variable(self, width: int) -> int:
        value = 0
        for shift in range(0, 70, width - 1) if width > 1 else ():
            chunk = self.fixed(width)
            value |= (chunk & (1 << width - 1) - 1) << shift
            if not chunk >> width - 1:
                return value
        raise _corrupted()

    def block(self, depth: int) -> Iterator[Record]:
        number, width = self.variable(8), self.variable(4)
        self._align()
        words = self.fixed(32)
        end = self.position + 32 * words
        if end > 8 * len(self._data) or depth > _DEEPEST:
            raise _corrupted()
        abbreviations: list[Abbreviation] = []
        while number in self._blocks and (kind := self.fixed(width)) != _END_BLOCK:
            if kind == _ENTER_BLOCK:
                yield from self.block(depth + 1)
            elif kind == _DEFINE_ABBREVIATION:
                abbreviations.append([self._operand() for _ in self._count(5)])
            elif kind == _UNABBREVIATED:
                code = self.variable(6)
                yield Record(number, code, [self.variable(6) for _ in self._count(6)], None)
            elif kind - 4 < len(abbreviations):
                yield self._abbreviated(number, abbreviations[kind - 4])
            else:
                raise _corrupted()
        if self.position > end:
            raise _corrupted()
        self.position = end

    def _align(self) -> None:
        self.position += -self.position % 32

    def _count(self, width: int) -> range:
        return range(self._spend(self.variable(width)))

    def _spend(self, count: int) -> int:
        self._values_left -= count
        if count > _LONGEST_RECORD or self._values_left < 0:
            raise _corrupted()
        return count

    def _operand(self) -> tuple[int, int]:
        if self.fixed(1):
            return _LITERAL, self.variable(8)
        encoding = self.fixed(3)
        return encoding, self.variable(5) if encoding in (_FIXED, _VARIABLE) else 0

    def _scalar(self, encoding: int, value: int) -> int:
        if encoding == _LITERAL:
            return value
        if encoding == _CHARACTER:
            return _CHARACTERS[self.fixed(6)]
        if encoding not in (_FIXED, _VARIABLE):
            raise _corrupted()
        return self.fixed(value) if encoding == _FIXED or not value else self.variable(value)

    def _abbreviated(self, block: int, abbreviation: Abbreviation) -> Record:
        self._spend(len(abbreviation))
        values, blob = [], None
        for encoding, value in abbreviation:
            if encoding == _ARRAY:
                values += [self._scalar(*abbreviation[-1]) for _ in self._count(6)]
                break
            if encoding == _BLOB:
                size = self.variable(6)
                self._align()
                blob = binary.take(self._data, self.position // 8, size, "a table of names")
                self.position += 8 * size
                self._align()
            else:
                values.append(self._scalar(encoding, value))
        if not values:
            raise _corrupted()
        return Record(block, values[0], values[1:], blob)
