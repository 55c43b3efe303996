"""Keeps a region from changing what its kernel has built in as a constant.

A helper's globals and cells are read when the kernel is launched. But the region may be given the
same array, container or object under another name.
"""

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from offload.backend.target import MISSING, Guard
from offload.launch.signature import contents, field_names
from offload.runtime.host_arrays import HostArray, Table
from offload_compiler.api.classes import Reading
from offload_compiler.api.freezing import LARGEST_TABLE
from offload_compiler.api.helpers import Helper
from offload_compiler.jit import loans
from offload_compiler.jit.inputs import Run, Values
from offload_compiler.jit.places import Place
from offload_compiler.jit.residency import with_arrays_changed
from offload_compiler.jit.shortcuts import Writer
from offload_compiler.stdlib.results import CLASSES, NONE

_NEVER_LENT = (types.FunctionType, types.CellType, type, Reading, Helper)
_NUMBERS = frozenset(CLASSES[1:NONE])


class Snapshot:
    def __init__(self, guards: Sequence[Guard]) -> None:
        self._guards = [guard for guard in guards if not isinstance(guard.holder, Table)]
        self._tables: list[HostArray] = []
        self._parts: set[tuple[int, str]] = set()
        """The id of each object, with a name that a Loan may have."""
        for holder, key, expected, is_item in self._guards:
            if not (is_item or isinstance(holder, _NEVER_LENT)):
                self._parts.add((id(holder), key))
            self._note(expected)
        self._owners = set(map(_owner_of, self._tables))

    def _note(self, value: Any) -> None:
        if isinstance(value, np.ndarray):
            self._tables += [value] * (value.nbytes <= LARGEST_TABLE)
        elif type(value) in (list, dict):
            if not (parts := {(id(value), name) for name in loans.CONTENTS}) <= self._parts:
                self._parts |= parts
                for item in value.values() if type(value) is dict else value:
                    self._note(item)
        elif isinstance(value, tuple) or field_names(type(value)) is not None:
            for item in contents(value):
                self._note(item)

    @functools.cached_property
    def holds(self) -> Callable[[], bool]:
        """Whether it is still of the same objects. Each call of the region asks."""
        writer, tests = Writer({"MISSING": MISSING}), ["True"]
        for holder, key, expected, is_item in self._guards:
            read = "{}.get({!r}, MISSING)" if is_item else "getattr({}, {!r})"
            tests.append(f"{read.format(writer.refer(holder), key)} is {writer.refer(expected)}")
        lines = [f"try: return {' and '.join(tests)}", "except Exception: return False"]
        return writer.function("", lines)

    @property
    def is_at_risk(self) -> bool:
        changes = any(loan.changed for _, loan in loans.current.loans)
        return bool(self._tables or (self._parts and changes))

    def run(self, run: Run, place: Place, values: Values) -> list[Any] | None:
        for holder, loan in loans.current.loans if self._parts else ():
            if any((id(holder), name) in self._parts for name in loan.changed):
                return None
        if not self._tables:
            return run(place, values)
        place.seen(self._tables)
        owners = self._owners
        for value in values:
            if type(value) is np.ndarray:
                if (owner := _owner_of(value)) is None or owner in owners or None in owners:
                    return self._run_protected(run, place, values)
            elif type(value) not in _NUMBERS:
                return self._run_protected(run, place, values)
        return run(place, values)

    def _run_protected(self, run: Run, place: Place, values: Values) -> list[Any] | None:
        """A table goes in read-only, so a kernel that would write it is refused."""
        originals: dict[int, HostArray] = {}

        def protected(array: Any) -> Any:
            if not any(np.may_share_memory(array, table) for table in self._tables):
                return array
            (view := array.view()).flags.writeable = False
            originals[id(view)] = array
            return view

        taken = run(place, given := with_arrays_changed(values, protected, np.ndarray))
        if taken is None or given is values:
            return taken
        return [*with_arrays_changed(tuple(taken), lambda a: originals.get(id(a), a))]


def _owner_of(array: HostArray) -> int | None:
    """The id of the array whose own memory it lies in, if there is one."""
    owner = array if array.base is None else array.base
    return id(owner) if type(owner) is np.ndarray and owner.flags.owndata else None
