"""Whether there is an NVIDIA GPU. The files tell its presence, but not its architecture."""

import os
from collections.abc import Sequence
from pathlib import Path

from offload import system
from offload.backend import Unavailable
from offload.backend.probing import check_visible, may_lack_kernel_driver

_GPUS = "proc/driver/nvidia/gpus"
# Containers may hide /proc/driver, and Jetson boards have none.
_DEVICE_FILES = ("dev/nvidiactl", "dev/nvgpu", "dev/nvhost-gpu")


def architectures(root: Path) -> Sequence[str] | None:
    if system.IS_MACOS:
        raise Unavailable("NVIDIA has no driver for macOS, though code for it can be built here")
    check_visible("CUDA_VISIBLE_DEVICES")
    if any(os.path.exists(root / name) for name in _DEVICE_FILES):
        return None
    try:
        if not os.listdir(root / _GPUS):
            raise Unavailable(f"NVIDIA's kernel driver lists no GPU in /{_GPUS}")
    except FileNotFoundError:
        if not may_lack_kernel_driver(root, "libcuda.so"):
            raise Unavailable(
                f"NVIDIA's kernel driver is not loaded: there is no /{_GPUS}"
            ) from None
    except OSError:
        pass
    return None
