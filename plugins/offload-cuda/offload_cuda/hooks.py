from collections.abc import Sequence
from pathlib import Path

from offload.backend import Driver, Fit, Member, Settings, Target, hookimpl
from offload.backend.target import Facts
from offload_cuda import architectures, images, probe


@hookimpl
def offload_probe(root: Path) -> Sequence[str] | None:
    return probe.architectures(root)


@hookimpl
def offload_driver(settings: Settings) -> Driver:
    from offload_cuda.driver import CudaDriver

    return CudaDriver()


@hookimpl
def offload_read_image(data: memoryview) -> Sequence[Member]:
    return images.read(data)


@hookimpl
def offload_fit(member: Member, arch: str) -> Fit:
    return architectures.fit(member, arch)


@hookimpl
def offload_resources(member: Member, arch: str) -> Facts:
    from offload_cuda import resources

    return resources.of_member(member, arch)


@hookimpl
def offload_target(arch: str) -> Target:
    from offload_cuda.target import CudaTarget

    return CudaTarget(arch)
