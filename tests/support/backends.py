"""A driver for each backend: stand-ins for CUDA and HIP, and a real one for OpenCL."""

import sys
from pathlib import Path

from standins import build
from tools import TOOLS, find_tool, missing


def environment_for(name, folder):
    if name in ("cuda", "rocm"):
        find_tool("gcc")
        if not (build.cuda_headers if name == "cuda" else build.hip_headers)():
            missing(f"the header of {name}'s API")
        return build.build(folder, name)
    own = {"OFFLOAD_CACHE": str(folder / "cache"), "OFFLOAD_DUMP": str(folder / "dump")}
    if name == "host":
        return own
    drivers = {
        "opencl": Path(sys.prefix, "lib/libintelocl.so"),
        "pocl": TOOLS / "pocl/etc/OpenCL/vendors",
    }
    if not drivers[name].exists():
        missing(f"the OpenCL driver {drivers[name]}")
    return own | {"OCL_ICD_VENDORS": str(drivers[name]), "POCL_CACHE_DIR": str(folder / "pocl")}


SUITE = ("-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short", "--pyargs")
LONGEST_MODULES = (
    "test_algorithms or test_derivatives or test_linear_algebra or test_math or test_ndarrays"
    " or test_numpy_functions"
)
"""Of the suite. On the host, the README's test command leaves these to `tox -e conformance`."""
