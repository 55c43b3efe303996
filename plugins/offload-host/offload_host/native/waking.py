"""Wakes a kernel's tuner on a new thread, so that no launch waits for Python."""

import numpy as np

from offload_compiler.api.native import at, c_call, ordered
from offload_host.abi import TUNER, WAKES


def wake(address: int) -> None:
    tuner = at(address, TUNER)
    wakes = at(tuner.wakes, WAKES)
    ordered("add", wakes, "started", 1)
    is_stopped = ordered("load", wakes, "is_stopped")
    if is_stopped or np.int32(c_call("PyThread_start_new_thread", tuner.wake, address)) == -1:
        ordered("add", wakes, "started", -1)
