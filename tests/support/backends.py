"""A driver for each backend: stand-ins for CUDA and HIP, and real ones for OpenCL and Vulkan."""

import json
import os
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
    if name in ("vulkan", "old vulkan", "amd vulkan"):
        return own | _vulkan(name, folder)
    drivers = {
        "opencl": Path(sys.prefix, "lib/libintelocl.so"),
        "pocl": TOOLS / "pocl/etc/OpenCL/vendors",
    }
    if not drivers[name].exists():
        missing(f"the OpenCL driver {drivers[name]}")
    return own | {"OCL_ICD_VENDORS": str(drivers[name]), "POCL_CACHE_DIR": str(folder / "pocl")}


def _vulkan(name, folder):
    """One of Mesa's drivers, under Khronos's validation layer. That complains on stdout."""
    tools = TOOLS / "vulkan"
    driver = tools / "lib" if name == "vulkan" else TOOLS / "old-lavapipe/usr/lib/x86_64-linux-gnu"
    if not (tools.exists() and driver.exists()):
        missing(f"Mesa's driver in {driver}")
    # Only these two of conda's libraries go on the path, and not its C++ library.
    (libraries := folder / "lib").mkdir(exist_ok=True)
    if not (libraries / "libvulkan.so.1").exists():
        (libraries / "libvulkan.so.1").symlink_to(tools / "lib/libvulkan.so.1")
    layer = json.loads((tools / "share/vulkan/explicit_layer.d" / LAYER).read_text())
    layer["layer"]["library_path"] = str(tools / "lib" / layer["layer"]["library_path"])
    (libraries / LAYER).write_text(json.dumps(layer))
    library = "libvulkan_radeon.so" if name == "amd vulkan" else "libvulkan_lvp.so"
    icd = {"library_path": str(driver / library), "api_version": "1.3.0"}
    (folder / "icd.json").write_text(json.dumps({"file_format_version": "1.0.0", "ICD": icd}))
    return {
        "LD_LIBRARY_PATH": str(libraries),
        "VK_DRIVER_FILES": str(folder / "icd.json"),
        "VK_LAYER_PATH": str(libraries),
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_KHRONOS_VALIDATION_DEBUG_ACTION": "VK_DBG_LAYER_ACTION_LOG_MSG",
        "XDG_CACHE_HOME": str(folder / "mesa"),
        "LP_NUM_THREADS": "2",
        "RADV_FORCE_FAMILY": "navi21",
    }


LAYER = "VkLayer_khronos_validation.json"
SUITE = ("-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short", "--pyargs")
LONGEST_MODULES = (
    "test_algorithms or test_derivatives or test_linear_algebra or test_math or test_ndarrays"
    " or test_numpy_functions or test_exceptions or test_recursion or test_nesting or test_arena"
    " or test_containers or test_classes"
)
"""Of the suite. On the host, the README's test command leaves these to `tox -e conformance`."""


def one_in(count):
    """The suite's option for a sample of its tests. With EVERY_TARGET=1 all of them run."""
    return f"--offload-every={1 if os.environ.get('EVERY_TARGET') else count}"
