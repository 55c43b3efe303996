"""Finishes LLVM bitcode for a device that the image's author did not name."""

import hashlib

from offload.backend import Member
from offload.cache import Entry, cache_in
from offload.discovery.registry import Plugin
from offload.errors import BackendError, CompileError, ImageError
from offload.images import fat
from offload.runtime.state import DeviceState
from offload.trace import traced


@traced("finish")
def finish_for_device(member: Member, device: DeviceState) -> Member:
    plugin, cache = device.plugin, cache_in(device.session.settings.cache)
    try:
        target = plugin.call("offload_target", arch=device.description.arch)
        if target is None:
            raise CompileError(f"{plugin.name} has no compiler for bitcode")
        digest = hashlib.sha256(member.data).hexdigest()
        key = f"{target.identity(fat.options_of(member))} {digest}"
        if (entry := cache.get(key)) is None:
            cache.put(key, entry := Entry(target.finish_bitcode(member), {}))
    except (CompileError, BackendError) as error:
        raise ImageError(
            f"its bitcode cannot be finished for {device.description.arch}: {error}"
        ) from None
    return as_finished(member, entry.code, plugin)


def as_finished(member: Member, code: bytes, plugin: Plugin) -> Member:
    finished: Member = plugin.call("offload_read_image", data=memoryview(code))[0]
    ours = {key: value for key, value in member.details.items() if key.startswith("offload.")}
    finished.origin, finished.details = member.origin, {**ours, **finished.details}
    if fat.SIGNATURES in ours:
        fat.list_python_kernels(finished)
    return finished
