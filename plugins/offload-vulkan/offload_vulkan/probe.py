"""Whether any Vulkan driver is registered. Asking the loader would load them all."""

import os
from collections.abc import Sequence
from pathlib import Path

from offload import system
from offload.backend import Unavailable

_VARIABLES = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES")
_PLACES = {
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_CONFIG_DIRS": "/etc/xdg",
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_DATA_DIRS": "/usr/local/share:/usr/share",
}
"""The loader looks in these, and in /etc."""


def architectures(root: Path) -> Sequence[str] | None:
    if not system.IS_LINUX or any(map(os.environ.get, _VARIABLES)):
        return None
    listed = ":".join(os.environ.get(name) or default for name, default in _PLACES.items())
    for folder in filter(None, ("/etc", "/usr/local/etc", *listed.split(":"))):
        try:
            names = os.listdir(root / os.path.expanduser(folder).lstrip("/") / "vulkan/icd.d")
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return None
        if any(name.endswith(".json") for name in names):
            return None
    raise Unavailable(
        "no Vulkan driver is registered in /usr/share/vulkan/icd.d or VK_DRIVER_FILES"
    )
