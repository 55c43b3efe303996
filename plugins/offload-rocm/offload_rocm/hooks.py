from collections.abc import Sequence
from pathlib import Path

from offload.backend import Driver, Fit, Member, Part, Settings, Target, hookimpl
from offload.backend.target import Facts
from offload_rocm import architectures, images, probe


@hookimpl
def offload_probe(root: Path) -> Sequence[str] | None:
    return probe.architectures(root)


@hookimpl
def offload_driver(settings: Settings) -> Driver:
    from offload_rocm.driver import RocmDriver

    return RocmDriver()


@hookimpl
def offload_read_image(data: memoryview) -> Sequence[Member | Part]:
    return images.read(data)


@hookimpl
def offload_read_part(part: Part) -> Member | None:
    return images.as_declared(part)


@hookimpl
def offload_fit(member: Member, arch: str) -> Fit:
    return architectures.fit(member, arch)


@hookimpl
def offload_resources(member: Member, arch: str) -> Facts:
    from offload_rocm import resources

    return resources.of_member(member)


@hookimpl
def offload_target(arch: str) -> Target:
    from offload_rocm.target import RocmTarget

    return RocmTarget(arch)
