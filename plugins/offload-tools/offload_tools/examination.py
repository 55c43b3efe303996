"""The process in which `offload doctor` tries one backend. It prints a JSON object."""

import json
import os
import sys
from typing import Any

import numpy as np

import offload as ol
from offload.errors import CompilerMissingError, OffloadError, describe
from offload.runtime.device import Device
from offload.runtime.platform import platforms
from offload.runtime.state import state_of

_COUNT = 1000


def _sum_squares(values: Any, total: Any) -> None:
    i = ol.global_id()
    partial = ol.group_sum(values[i] ** 2 if i < len(values) else 0)
    if ol.local_id() == 0:
        ol.atomic_add(total, 0, partial)


def _test(device: Device) -> tuple[str, bool]:
    """What happened, and whether that is a failure."""
    values = np.arange(_COUNT, dtype=np.int32)
    there, total = device.array(values), device.zeros(1, np.int32)
    if not np.array_equal(there.numpy(), values):
        return "an array came back changed", True
    if state_of(device).plugin.call("offload_target", arch=device.arch) is None:
        return "copies pass; it runs no Python kernels", False
    try:
        kernel = ol.kernel(_sum_squares)
    except CompilerMissingError:
        return "copies pass; the compiler is not installed", False
    kernel.over(_COUNT, group=64, on=device.queue())(there, total)
    actual, expected = total.numpy()[0], (values**2).sum()
    return ("passed", False) if actual == expected else (f"gave {actual}, not {expected}", True)


def _examine(name: str) -> dict[str, Any]:
    (platform,) = (platform for platform in platforms() if platform.name == name)
    try:
        devices = list(platform.devices())
    except OffloadError as error:
        state = platform.state if platform.state in ("absent", "excluded") else "failed"
        return {"state": state, "reason": str(error), "devices": []}
    tested = []
    for device in devices:
        try:
            outcome, has_failed = _test(device)
        except Exception as error:
            outcome, has_failed = describe(error), True
        tested.append({**device.info, "test": outcome, "failed": has_failed})
    return {"state": platform.state, "reason": platform.reason, "devices": tested}


def main() -> None:
    with open(os.dup(1), "w") as answer:
        os.dup2(2, 1)  # a driver may print
        try:
            found = _examine(sys.argv[1])
        except OffloadError as bad_setting:
            found = {"state": "failed", "reason": str(bad_setting), "devices": []}
        json.dump(found, answer, default=str)
