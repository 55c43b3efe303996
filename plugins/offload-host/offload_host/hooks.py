from collections.abc import Sequence

from offload import system
from offload.backend import Driver, Fit, Member, Settings, Target, hookimpl
from offload.errors import CompileError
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


@hookimpl
def offload_target(arch: str) -> Target:
    from offload_host import cpu
    from offload_host.target import ArchitectureTarget, HostTarget

    if arch == "host":
        return HostTarget(cpu.default_level(), cpu.all_levels(system.architecture()).values())
    if arch not in cpu.LEVELS:
        raise CompileError(f"cannot compile for {arch}; name host, {' or '.join(cpu.LEVELS)}")
    return ArchitectureTarget(arch)
