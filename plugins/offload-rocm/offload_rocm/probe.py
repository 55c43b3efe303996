"""The AMD GPUs that the kernel driver's files show."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

from offload import system
from offload.backend import Unavailable
from offload.backend.probing import check_visible, may_lack_kernel_driver

_NODES = "sys/devices/virtual/kfd/kfd/topology/nodes"
# The files do not tell how the features are set, so any way may be there.
_SETTINGS = [
    "".join(pair)
    for pair in itertools.product(("", ":sramecc+", ":sramecc-"), ("", ":xnack+", ":xnack-"))
]


def architectures(root: Path) -> Sequence[str] | None:
    if system.IS_MACOS:
        raise Unavailable("AMD has no HIP for macOS, though code for it can be built here")
    check_visible("ROCR_VISIBLE_DEVICES")
    check_visible("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
    try:
        nodes = sorted(os.listdir(root / _NODES))
    except FileNotFoundError:
        if os.path.exists(root / "dev/kfd") or may_lack_kernel_driver(root, "libamdhip64.so"):
            return None
        raise Unavailable(f"AMD's kernel driver is not loaded: there is no /{_NODES}") from None
    except OSError:
        return None
    try:
        versions = [_version(root / _NODES / node / "properties") for node in nodes]
    except (OSError, ValueError, KeyError):
        return None
    if not any(versions):
        raise Unavailable("AMD's kernel driver lists no GPU")
    if any(name.startswith("HSA_OVERRIDE_GFX_VERSION") for name in os.environ):
        return None  # the runtime will report another processor
    chips = dict.fromkeys(f"gfx{v // 10000}{v // 100 % 100:x}{v % 100:x}" for v in versions if v)
    return [chip + setting for chip in chips for setting in _SETTINGS]


def _version(path: Path) -> int:
    """0 for a CPU."""
    pairs = dict(line.split() for line in path.read_text().splitlines() if line.strip())
    return int(pairs["gfx_target_version"])
