"""The whole contract between the core and a plugin.

- A plugin has a *light module* that implements the hooks and imports no vendor library, and a
  *driver*, which that module imports only inside `offload_driver`.
- The core validates arguments, keeps memory alive, caches allocations, traces, runs host
  functions and waits across backends. A driver does none of that.
- Each method says whether a plugin must, should or may implement it. Capabilities default to off.
"""

from offload.backend.driver import (
    AsynchronousStream,
    Borrowed,
    Context,
    DeviceDescription,
    DirectCall,
    DirectEnqueue,
    DirectLaunch,
    Driver,
    Fault,
    Grid,
    Memory,
    Pointer,
    Stream,
    Unavailable,
)
from offload.backend.hooks import Fit, hookimpl
from offload.backend.target import (
    LlvmDialect,
    LlvmModule,
    LlvmTarget,
    PrinterTarget,
    Target,
    is_python_kernel,
)
from offload.images.member import Argument, Kernels, Member, Part
from offload.settings import Settings

__all__ = [
    "Argument",
    "AsynchronousStream",
    "Borrowed",
    "Context",
    "DeviceDescription",
    "DirectCall",
    "DirectEnqueue",
    "DirectLaunch",
    "Driver",
    "Fault",
    "Fit",
    "Grid",
    "Kernels",
    "LlvmDialect",
    "LlvmModule",
    "LlvmTarget",
    "Member",
    "Memory",
    "Part",
    "Pointer",
    "PrinterTarget",
    "Settings",
    "Stream",
    "Target",
    "Unavailable",
    "hookimpl",
    "is_python_kernel",
]
