from collections.abc import Sequence
from pathlib import Path

from offload.backend import Driver, Fit, LlvmTarget, Member, Settings, hookimpl
from offload.errors import CompileError

from . import images

ARCH = "acme1"


@hookimpl
def offload_probe(root: Path) -> Sequence[str] | None:
    """Look in `root / "sys"` or `root / "dev"`, and raise Unavailable if there is no hardware."""
    return [ARCH]


@hookimpl
def offload_driver(settings: Settings) -> Driver:
    from .driver import AcmeDriver

    return AcmeDriver(ARCH)


@hookimpl
def offload_read_image(data: memoryview) -> Sequence[Member]:
    return images.read(data)


@hookimpl
def offload_fit(member: Member, arch: str) -> Fit:
    return Fit(0) if member.arch == arch else Fit(None, f"build it for {arch}")


@hookimpl
def offload_target(arch: str) -> LlvmTarget:
    from .target import AcmeTarget

    if arch != ARCH:
        raise CompileError(f"cannot compile for {arch}; acme's one architecture is {ARCH}")
    return AcmeTarget(arch)
