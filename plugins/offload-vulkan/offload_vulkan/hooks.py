from collections.abc import Sequence
from pathlib import Path

from offload.backend import Driver, Fit, Member, PrinterTarget, Settings, hookimpl
from offload_vulkan import images, probe


@hookimpl
def offload_probe(root: Path) -> Sequence[str] | None:
    return probe.architectures(root)


@hookimpl
def offload_driver(settings: Settings) -> Driver:
    from offload_vulkan.driver import VulkanDriver

    return VulkanDriver()


@hookimpl
def offload_read_image(data: memoryview) -> Sequence[Member]:
    return images.read(data)


@hookimpl
def offload_fit(member: Member, arch: str) -> Fit:
    return images.fit(member, arch)


@hookimpl
def offload_target(arch: str) -> PrinterTarget:
    from offload_vulkan.target import VulkanTarget

    return VulkanTarget(arch)
