"""The hooks of a plugin's light module. None but `offload_driver` may import a vendor library."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pluggy

from offload.backend.driver import Driver
from offload.backend.target import Facts, LlvmTarget, PrinterTarget, Target
from offload.images.member import Member, Part
from offload.settings import Settings

PROJECT = "offload"
hookimpl = pluggy.HookimplMarker(PROJECT)
_hookspec = pluggy.HookspecMarker(PROJECT)(firstresult=True)


class Fit(NamedTuple):
    """How well a member suits an architecture."""

    rank: int | None
    """The lowest rank is chosen. None: the member does not run there."""
    reason: str = ""


@_hookspec
def offload_driver(settings: Settings) -> Driver | None:
    """Must: import and initialise the vendor's library, or raise Unavailable."""


@_hookspec
def offload_probe(root: Path) -> Sequence[str] | None:
    """Should: the architectures present, judged from the files under `root` alone.

    Raise Unavailable where there is surely no hardware. Return None where the files do not tell.
    """


@_hookspec
def offload_read_image(data: memoryview) -> Sequence[Member | Part] | None:
    """May: the members of a claimed image or section, and any parts for the core to read in turn.

    Raise ImageError if it is damaged.
    """


@_hookspec
def offload_read_part(part: Part) -> Member | None:
    """May: a compressed part with a claimed triple, as its container declares it.

    Without this the part is decompressed to see what it is.
    """


@_hookspec
def offload_fit(member: Member, arch: str) -> Fit | None:
    """Must, with `offload_read_image`: judge one of this plugin's members by the rules alone."""


@_hookspec
def offload_resources(member: Member, arch: str) -> Facts | None:
    """May: what each kernel of a finished member takes, by its symbol, for `offload report`."""


@_hookspec
def offload_target(arch: str) -> LlvmTarget | PrinterTarget | Target | None:
    """May, with a `builds` trait: the compiler of Python kernels for an architecture."""
