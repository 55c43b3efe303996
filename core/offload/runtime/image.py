"""Images. Reading one imports the light modules of the plugins that claim it, and no others."""

from __future__ import annotations

import os
from collections.abc import Sequence

from offload.backend import Fit, Member
from offload.errors import BackendError, ImageError, describe
from offload.images.claims import claims_of
from offload.plugins import hints
from offload.plugins.registry import Plugin, installed
from offload.trace import traced


class Image:
    """Compiled device code. Make one with `Image.read`."""

    def __init__(self, name: str, members: Sequence[tuple[Plugin, Member]]) -> None:
        self._name = name
        self._members = members

    @staticmethod
    @traced("Image.read")
    def read(path_or_bytes: ImageSource) -> Image:
        """Parse an image. No driver is initialised and none of its code runs."""
        if isinstance(path_or_bytes, Image):
            return path_or_bytes
        name, data = _contents(path_or_bytes)
        try:
            return Image(name, [(p, m) for p in _claimants(data) for m in _members(p, data)])
        except ImageError as error:
            raise ImageError(f"cannot read {name}: {error}") from error.__cause__

    @property
    def members(self) -> tuple[Member, ...]:
        return tuple(member for _, member in self._members)

    def runs_on(self, arch: str) -> bool:
        """Whether a member suits an architecture, by the rules alone."""
        return any(self._fits(plugin, arch) for plugin in self._plugins())

    def _plugins(self) -> set[Plugin]:
        return {plugin for plugin, _ in self._members}

    def _judge(self, plugin: Plugin, arch: str) -> list[Fit]:
        return [
            plugin.call("offload_fit", member=member, arch=arch) or Fit(None)
            for owner, member in self._members
            if owner is plugin
        ]

    def _fits(self, plugin: Plugin, arch: str) -> bool:
        return any(fit.rank is not None for fit in self._judge(plugin, arch))

    def _describe(self) -> str:
        return f"{self._name} ({', '.join(dict.fromkeys(m.arch for m in self.members))})"

    def __repr__(self) -> str:
        return f"<Image {self._describe()}>"


ImageSource = Image | str | os.PathLike[str] | bytes | bytearray | memoryview


def _contents(source: object) -> tuple[str, memoryview]:
    if isinstance(source, bytes | bytearray | memoryview):
        return "the image", memoryview(bytes(source))
    if not isinstance(source, str | os.PathLike):
        raise ImageError(f"an image is a path or bytes, not {type(source).__name__}")
    try:
        with open(source, "rb") as file:
            return os.fsdecode(source), memoryview(file.read())
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise ImageError(f"cannot read {os.fsdecode(source)!r:.200}: {reason}") from None


def _claimants(data: memoryview) -> list[Plugin]:
    if not data:
        raise ImageError("it is empty")
    for tier in map(set, claims_of(data)):
        if claimants := [p for p in installed().values() if p.manifest.claims & tier]:
            return claimants
        if (known := hints.backend_for(tier)) is not None:
            raise ImageError(f"it holds {known.vendor} code, and {known.advice}")
    raise ImageError(f"no installed plugin knows its format, which starts {bytes(data[:8])!r}")


def _members(plugin: Plugin, data: memoryview) -> Sequence[Member]:
    try:
        members: Sequence[Member] | None = plugin.call("offload_read_image", data=data)
    except (ImageError, BackendError):
        raise
    except Exception as error:  # one bad image is not held against the backend
        raise ImageError(f"the {plugin.name} plugin raised {describe(error)}") from error
    if not members:
        raise ImageError(f"the {plugin.name} plugin claims it, but finds no code in it")
    return members
