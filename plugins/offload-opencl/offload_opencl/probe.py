"""Whether any OpenCL driver is registered. Asking the loader would load them all."""

import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from offload import system
from offload.backend import Unavailable

_VARIABLES = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "OPENCL_VENDOR_PATH")
_VENDORS = "etc/OpenCL/vendors"


def architectures(root: Path) -> Sequence[str] | None:
    if not system.IS_LINUX or any(map(os.environ.get, _VARIABLES)):
        return None
    folders = [root / _VENDORS, root / sys.prefix[1:] / _VENDORS]
    if (spec := importlib.util.find_spec("pyopencl")) and spec.origin:
        folders.append((root / spec.origin[1:]).parent / ".libs")  # where its wheels look too
    for folder in folders:
        try:
            if any(name.endswith(".icd") for name in os.listdir(folder)):
                return None
        except FileNotFoundError:
            continue
        except OSError:
            return None
    raise Unavailable(f"no OpenCL driver is registered in /{_VENDORS} or OCL_ICD_VENDORS")
