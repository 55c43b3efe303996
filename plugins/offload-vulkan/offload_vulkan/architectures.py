"""An architecture is `vulkan`, and then what its code does without: `vulkan:float64-`."""

from collections.abc import Iterable

from offload.backend.lowered import EMULATED, LONG_LOOPS

ARCH = "vulkan"
FEATURES = (*EMULATED, LONG_LOOPS)

_BY_SUFFIX = {f"{feature.replace(' ', '_')}-": feature for feature in FEATURES}
SUFFIXES = ", ".join(f":{suffix}" for suffix in _BY_SUFFIX)


def without(lacks: Iterable[str]) -> str:
    return ":".join([ARCH, *(suffix for suffix, name in _BY_SUFFIX.items() if name in lacks)])


def lacks_of(arch: str) -> frozenset[str] | None:
    """None if it is not one of ours."""
    name, *suffixes = arch.split(":")
    if name != ARCH or not _BY_SUFFIX.keys() >= set(suffixes):
        return None
    return frozenset(_BY_SUFFIX[suffix] for suffix in suffixes)
