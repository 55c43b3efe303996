"""A finished segment's records, in a few bytes each.

Time steps differ only in their numbers and their temporaries. So those count from the latest, all
else goes by its position in a table, and zlib finds the repeats. A place or a record that comes
again, and has no temporary in it, goes into the table too.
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
        steps: list[Step] = _Reader(zlib.decompress(self._codes), self._table).get(1)[0]
        return steps


class _Writer:
    def __init__(self, temporaries: Container[Buffer]) -> None:
        self.codes: list[int] = []
        self.table: list[Any] = []
        self._positions: dict[int, int] = {}
        self._temporaries, self._ages = temporaries, dict[Buffer, int]()
        self._met = 0
        """How often a temporary has come."""
        self._lasting: set[int] = set()

    def put(self, values: Iterable[Any]) -> None:
        codes, positions, ages = self.codes, self._positions, self._ages
        for value in values:
            if (position := positions.get(id(value))) is not None:
                codes.append(position)
            elif (kind := type(value)) is Buffer and value in self._temporaries:
                self._met += 1
                if value in ages:
                    codes += _OLD_BUFFER, len(ages) - ages[value]
                else:
                    ages[value] = len(ages)
                    codes += _NEW_BUFFER, value.size, value.low, value.high
                    self.put((value.remote, value.floats))
            elif (kind is Ref or isinstance(value, Record)) and id(value) not in self._lasting:
                met = self._met
                if kind is Ref:
                    codes += _REF, value.start
                    self.put((value.buffer, value.form))
                else:
                    codes += _RECORD, len(fields := value.fields())
                    self.put((kind, *fields))
                if met == self._met:
                    self._lasting.add(id(value))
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

    def get(self, count: int) -> list[Any]:
        code, table, values = self._code, self._table, []
        for _ in range(count):
            found = code()
            values.append(table[found] if found >= 0 else self._made(found))
        return values

    def _made(self, found: int) -> Any:
        code = self._code
        if found == _REF:
            start, (buffer, form) = code(), self.get(2)
            return Ref(buffer, start, form)
        if found == _OLD_BUFFER:
            return self._buffers[-code()]
        if found in (_RECORD, _SEQUENCE):
            kind, *parts = self.get(1 + code())
            return kind.of_fields(parts) if found == _RECORD else sequence_of(kind, parts)
        if found == _NEW_BUFFER:
            self._buffers.append(Buffer(code(), code(), code(), *self.get(2)))
            return self._buffers[-1]
        return dict(*self.get(1)) if found == _DICT else next(self._unseen)
