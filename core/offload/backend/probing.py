"""What probes for hardware have in common."""

import os
from pathlib import Path

from offload import system
from offload.backend.driver import Unavailable
from offload.cpus import usable_cpus

__all__ = ["check_visible", "may_lack_kernel_driver", "usable_cpus"]


def check_visible(*variables: str) -> None:
    """Raise if the first of these variables that is set hides every device."""
    name = next((name for name in variables if name in os.environ), None)
    if name is not None and os.environ[name].strip() in ("", "-1"):
        raise Unavailable(f"{name}={os.environ[name]!r} hides every device")


def may_lack_kernel_driver(root: Path, library: str) -> bool:
    """Whether a GPU may be reachable though its kernel driver shows no files.

    That is so on Windows, under WSL, where /proc or /sys is hidden, and where the user has put a
    library on LD_LIBRARY_PATH, which may be a translator or reach another machine.
    """
    if system.IS_WINDOWS or os.path.exists(root / "dev/dxg"):
        return True
    if not (os.path.isdir(root / "proc/self") and os.path.isdir(root / "sys/devices")):
        return True
    folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    return any(any((root / os.path.abspath(f)[1:]).glob(f"{library}*")) for f in folders)
