"""A finished segment's records, in a few bytes each.

Time steps differ only in their numbers and their temporaries. So those count from the latest, all
else goes by its position in a table, and zlib finds the repeats.
"""

from __future__ import annotations

import array
import zlib
from collections.abc import Container, Iterable
from typing import Any

from offload_compiler.gradients.buffers import Buffer, Ref
from offload_compiler.gradients.levels import SEQUENCES, sequence_of
from offload_compiler.gradients.primitives import Record
from offload_compiler.gradients.steps import Step

_NEW, _REF, _NEW_BUFFER, _OLD_BUFFER, _SEQUENCE, _DICT, _RECORD = range(-7, 0)
"""Any other code is a position in the table."""
_FLAGS = frozenset([bool])


class Packed:
    def __init__(self, steps: list[Step], temporaries: Container[Buffer]) -> None:
        """Nothing else may know the `temporaries`, since they come back as other objects."""
        (writer := _Writer(temporaries)).put([steps])
        self._codes, self._table = zlib.compress(array.array("q", writer.codes), 1), writer.table

    def steps(self) -> list[Step]:
        steps: list[Step] = _Reader(zlib.decompress(self._codes), self._table).get()
        return steps


class _Writer:
    def __init__(self, temporaries: Container[Buffer]) -> None:
        self.codes: list[int] = []
        self.table: list[Any] = []
        self._positions: dict[int, int] = {}
        self._temporaries, self._ages = temporaries, dict[Buffer, int]()

    def put(self, values: Iterable[Any]) -> None:
        codes, positions, ages = self.codes, self._positions, self._ages
        for value in values:
            if (position := positions.get(id(value))) is not None:
                codes.append(position)
            elif (kind := type(value)) is Ref:
                codes += _REF, value.start
                self.put((value.buffer, value.form))
            elif kind is Buffer and value in ages:
                codes += _OLD_BUFFER, len(ages) - ages[value]
            elif kind is Buffer and value in self._temporaries:
                ages[value] = len(ages)
                codes += _NEW_BUFFER, value.size, value.low, value.high
                self.put((value.remote, value.floats))
            elif isinstance(value, Record):
                codes.append(_RECORD)
                self.put([kind, *[getattr(value, name) for name in kind.__slots__]])
            elif isinstance(value, SEQUENCES) and not _FLAGS.issuperset(map(type, value)):
                codes += _SEQUENCE, len(value)
                self.put((kind, *value))
            elif kind is dict:
                codes.append(_DICT)
                self.put([tuple(value.items())])
            else:
                positions[id(value)] = len(self.table)
                self.table.append(value)
                codes.append(_NEW)


class _Reader:
    def __init__(self, codes: bytes, table: list[Any]) -> None:
        self._code = iter(array.array("q", codes)).__next__
        self._table, self._unseen = table, iter(table)
        self._buffers: list[Buffer] = []

    def get(self) -> Any:
        if (found := self._code()) >= 0:
            return self._table[found]
        code, get = self._code, self.get
        if found == _REF:
            start = code()
            return Ref(get(), start, get())
        if found == _OLD_BUFFER:
            return self._buffers[-code()]
        if found == _RECORD:
            record = object.__new__(kind := get())
            for name in kind.__slots__:
                setattr(record, name, get())
            return record
        if found == _SEQUENCE:
            count, kind = code(), get()
            return sequence_of(kind, [get() for _ in range(count)])
        if found == _NEW_BUFFER:
            self._buffers.append(Buffer(code(), code(), code(), get(), get()))
            return self._buffers[-1]
        return dict(get()) if found == _DICT else next(self._unseen)
