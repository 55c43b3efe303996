"""A kernel's meter, as Python sees it."""

from collections.abc import Sequence

import numpy as np

from offload.backend.in_process import Meter, Traffic
from offload.backend.loader import Library
from offload_host import abi

_activity = np.zeros((), abi.ACTIVITY)
_TOTALS = ("launches", "nanoseconds", "bytes", "busy")


class HostMeter(Meter):
    def __init__(self, library: Library, traffic: Sequence[Traffic]) -> None:
        self.is_on = False
        self._run = library.address("offload_metered_run")
        self._entry = library.address("offload_metered_entry")
        self._rows = np.array(list(map(tuple, traffic)), abi.TRAFFIC)
        self._state = state = np.zeros((), abi.METER)
        state["activity"] = _activity.ctypes.data
        state["rows"], state["row_count"] = self._rows.ctypes.data, len(traffic)
        self._address, self._taken = state.ctypes.data, [0] * len(_TOTALS)

    def reroute(self, run: int, pool: int, entry: int, is_brief: bool) -> tuple[int, int, int]:
        """Those words of a direct call, so that it goes through the meter."""
        if is_brief:
            return entry, self._address, self._entry
        self._state["run"], self._state["pool"] = run, pool
        return self._run, self._address, entry

    def take(self) -> tuple[int, float, int, float]:
        before, self._taken = self._taken, [int(self._state[name]) for name in _TOTALS]
        launches, nanoseconds, size, busy = (
            a - b for a, b in zip(self._taken, before, strict=True)
        )
        return launches, nanoseconds / 1e9, size, busy / 1e9

    def stop(self) -> None:
        self.is_on = False
