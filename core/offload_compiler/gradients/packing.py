"""A finished segment's records, in a few bytes each.

Time steps differ only in their numbers and their temporaries. So those count from the latest, all
else goes by its position in a table, and zlib finds the repeats.
"""

from __future__ import annotations

import array
import zlib
from collections.abc import Container, Iterator
from typing import Any

from offload_compiler.gradients.buffers import Buffer, Ref
from offload_compiler.gradients.levels import SEQUENCES, sequence_of
from offload_compiler.gradients.saving import Nested
from offload_compiler.gradients.steps import Step

_NEW, _REF, _NEW_BUFFER, _OLD_BUFFER, _SEQUENCE, _DICT, _RECORD = range(-7, 0)
"""Any other code is a position in the table."""
_RECORDS = (Step, Nested)


class Packed:
    def __init__(self, steps: list[Step], temporaries: Container[Buffer]) -> None:
        """Nothing else may know the `temporaries`, since they come back as other objects."""
        codes: list[int] = []
        table: list[Any] = []
        positions: dict[int, int] = {}
        ages: dict[Buffer, int] = {}
        add = codes.append

        def put(value: Any) -> None:
            kind = type(value)
            if (position := positions.get(id(value))) is not None:
                add(position)
            elif kind is Ref:
                codes.extend((_REF, value.start))
                put(value.buffer)
                put(value.form)
            elif kind is Buffer and value in ages:
                codes.extend((_OLD_BUFFER, len(ages) - ages[value]))
            elif kind is Buffer and value in temporaries:
                ages[value] = len(ages)
                codes.extend((_NEW_BUFFER, value.size, value.low, value.high))
                put(value.remote)
                put(value.floats)
            elif isinstance(value, _RECORDS):
                add(_RECORD)
                put(kind)
                for name in kind.__slots__:
                    put(getattr(value, name))
            elif isinstance(value, SEQUENCES) and not all(type(x) is bool for x in value):
                codes.extend((_SEQUENCE, len(value)))
                put(kind)
                for item in value:
                    put(item)
            elif kind is dict:
                add(_DICT)
                put(tuple(value.items()))
            else:
                positions[id(value)] = len(table)
                table.append(value)
                add(_NEW)

        put(steps)
        del put  # it refers to itself, and so would keep the rest until a collection
        self._codes, self._table = zlib.compress(array.array("q", codes), 1), table

    def steps(self) -> list[Step]:
        code = iter(array.array("q", zlib.decompress(self._codes))).__next__
        table, buffers = self._table, list[Buffer]()
        unseen: Iterator[Any] = iter(table)

        def get() -> Any:
            if (found := code()) >= 0:
                return table[found]
            if found == _REF:
                start = code()
                return Ref(get(), start, get())
            if found == _OLD_BUFFER:
                return buffers[-code()]
            if found == _RECORD:
                kind = get()
                record = object.__new__(kind)
                for name in kind.__slots__:
                    setattr(record, name, get())
                return record
            if found == _SEQUENCE:
                count, kind = code(), get()
                return sequence_of(kind, [get() for _ in range(count)])
            if found == _NEW_BUFFER:
                buffers.append(Buffer(code(), code(), code(), get(), get()))
                return buffers[-1]
            return dict(get()) if found == _DICT else next(unseen)

        steps: list[Step] = get()
        del get
        return steps
