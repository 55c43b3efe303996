from collections.abc import Sequence

from offload.backend import Driver, Fit, Member, Settings, hookimpl
from offload_host import images


@hookimpl
def offload_driver(settings: Settings) -> Driver:
    from offload_host.driver import HostDriver

    return HostDriver(settings)


@hookimpl
def offload_read_image(data: memoryview) -> Sequence[Member]:
    return [images.read(data)]


@hookimpl
def offload_fit(member: Member, arch: str) -> Fit:
    return images.fit(member, arch)
