"""Launches on the host that wait for each other, so that they can run together in its caches."""

import time
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from offload.backend import Grid
from offload.backend.in_process import KernelContext
from offload.launch.launcher import Launcher, checked_launch
from offload.remembering import remember
from offload.runtime import timing
from offload.runtime.executable import Executable
from offload.runtime.host_arrays import HostArray, Table, is_swapped

_MOST_LAUNCHES, _MOST_FATES = 32, 64
_LONGEST_SECONDS = 1.0
"""Of the launches one by one. Ctrl-C waits for a batch."""
_FOR_A_FIRST = 1 / 8
"""How much it counts that a launch runs alone because none like it has run yet."""

_passed: weakref.WeakKeyDictionary[Executable, dict[Hashable, float]] = weakref.WeakKeyDictionary()
"""The fates that have turned out well, each with the seconds that its launch took."""


class Batch:
    """Only a launch that cannot fail waits. So a fault finds all before it done, and none after."""

    def __init__(self, context: KernelContext) -> None:
        self._context = context
        self.launches: list[tuple[Any, Grid, Sequence[Any]]] = []
        self._arrays: list[HostArray] = []
        self._seconds = 0.0
        self._run_once: Callable[[], None] | None = None
        self.lonely = 0.0
        """How many launches in a row have had to run with no other."""

    def take(self, launcher: Launcher, args: Sequence[Any]) -> bool:
        """Whether it has taken the launch, on NumPy's arrays. If not, nothing has happened."""
        found, grid, values = checked_launch(launcher, tuple(args))
        executable = found.executable
        has_table = any(isinstance(guard.holder, Table) for guard in found.guards)
        is_special = type(executable) is not Executable or executable.sends_messages
        if is_special or has_table or timing.is_on() or any(map(is_swapped, values)):
            return False
        arguments = executable.pack(values)
        if (fate := self._context.fate(executable.handle, grid, arguments)) is None:
            return False
        passed = _passed.setdefault(executable, {})
        if (seconds := passed.get(fate)) is None:
            self.run()
            start = time.perf_counter()
            launcher(*args)
            remember(passed, fate, time.perf_counter() - start, _MOST_FATES)
            self.lonely += _FOR_A_FIRST
            return True
        if self._run_once or self._seconds + seconds > _LONGEST_SECONDS:
            self.run()
        self._arrays += [value for value in values if type(value) is np.ndarray]
        self.launches.append((executable.handle, grid, arguments))
        self._seconds += seconds
        if len(self.launches) >= _MOST_LAUNCHES:
            self.run()
        return True

    def may_touch(self, array: HostArray) -> bool:
        return any(np.may_share_memory(array, each) for each in self._arrays)

    def run(self) -> None:
        """If Ctrl-C ends it, another call does what is left."""
        if self.launches:
            self._run_once = self._run_once or self._context.together(self.launches)
            self._run_once()
            self.lonely = 0 if self.launches[1:] else self.lonely + 1
            del self.launches[:]  # no call, at which a signal's handler could run
            self._arrays, self._seconds, self._run_once = [], 0.0, None
