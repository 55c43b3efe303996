"""Images. A plugin's light module is imported only when its own members are asked about."""

from __future__ import annotations

import os
from collections.abc import Hashable
from typing import Any

from offload.backend import Fit, Member
from offload.discovery import hints
from offload.discovery.adapters import adapter_for
from offload.discovery.registry import Plugin, installed
from offload.discovery.unpacking import Piece, Unpacker
from offload.errors import ImageError, printable
from offload.forks import RenewedLock
from offload.images.member import UNLAUNCHABLE, Part
from offload.images.origin import Origin
from offload.trace import traced

_MOST_LISTED = 12


class Image:
    """Compiled device code. Make one with `Image.read`."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    @staticmethod
    @traced("Image.read")
    def read(path_or_bytes: ImageSource) -> Image:
        """Parse an image's headers. No driver is initialised and none of its code runs."""
        if isinstance(path_or_bytes, Image):
            return path_or_bytes
        kind: Any = type(path_or_bytes)
        with (origin := Origin()).reading():
            member = (adapter := adapter_for(kind)) and adapter.as_member(path_or_bytes)
        if member:
            return Image(Contents(origin, Unpacker(origin), [(installed()["host"], member)]))
        origin, data = _open(path_or_bytes)
        unpacker = Unpacker(origin)
        with origin.reading():
            found = Contents(origin, unpacker, list(unpacker.pieces(Part(data))))
            if len(plugins := found.plugins()) == 1:  # nothing is gained by waiting
                found.members_of(*plugins)
            if not found.plugins():
                missing = dict.fromkeys(known.advice for known in found.uninstalled())
                raise ImageError("; ".join(missing) or "it holds no device code")
        return Image(found)

    @property
    def members(self) -> tuple[Member, ...]:
        """Those whose plugin is not installed come as their container declares them."""
        return tuple(member for _, member in self._contents.owned_members())

    def runs_on(self, arch: str) -> bool:
        """Whether a member suits an architecture, by the rules alone."""
        if not isinstance(arch, str):
            raise ImageError(f'an architecture is text such as "sm_90", not {arch!r}')
        contents = self._contents
        return any(contents.fits(plugin, arch.strip().lower()) for plugin in contents.plugins())

    def __repr__(self) -> str:
        return f"<Image {self._contents.describe()}>"


def contents_of(source: ImageSource) -> Contents:
    return (source if isinstance(source, Image) else Image.read(source))._contents


class Contents:
    """An image as the runtime and the commands see it."""

    def __init__(self, origin: Origin, unpacker: Unpacker, entries: list[Entry]) -> None:
        self.origin = origin
        self._unpacker = unpacker
        self._entries = entries
        self._lock = RenewedLock()

    def plugins(self) -> set[Plugin]:
        owners = (e.plugin if isinstance(e, Piece) else e[0] for e in self._entries)
        return {plugin for plugin in owners if plugin is not None}

    def uninstalled(self) -> list[hints.KnownBackend]:
        pieces = (entry for entry in self._entries if isinstance(entry, Piece))
        return [hints.BY_CLAIM[piece.claim] for piece in pieces if piece.plugin is None]

    def owned_members(self) -> list[tuple[Plugin | None, Member]]:
        while pending := [e.plugin for e in self._entries if isinstance(e, Piece) and e.plugin]:
            self.members_of(pending[0])
        return [(None, _as_declared(e)) if isinstance(e, Piece) else e for e in self._entries]

    def members_of(self, plugin: Plugin) -> list[Member]:
        with self._lock.current:
            if any(isinstance(e, Piece) and e.plugin is plugin for e in self._entries):
                with self.origin.reading():
                    self._entries = [n for old in self._entries for n in self._read(old, plugin)]
        return [e[1] for e in self._entries if not isinstance(e, Piece) and e[0] is plugin]

    def _read(self, entry: Entry, plugin: Plugin) -> list[Entry]:
        if not isinstance(entry, Piece) or entry.plugin is not plugin:
            return [entry]
        entries: list[Entry] = []
        try:
            members = list(self._unpacker.members(entry))
        except ImageError as error:
            if UNLAUNCHABLE not in entry.part.strings:
                raise
            members = [_as_declared(entry, str(error))]  # the host's code still runs
        for found in members:
            entries += self._read(found, plugin) if isinstance(found, Piece) else [(plugin, found)]
        return entries

    def judge(
        self, plugin: Plugin, arch: str, *, to_launch: bool = True
    ) -> list[tuple[Member, Fit]]:
        def fit(member: Member) -> Fit:
            if to_launch and UNLAUNCHABLE in member.details:
                return Fit(None, member.details[UNLAUNCHABLE])
            return plugin.call("offload_fit", member=member, arch=arch) or Fit(None)

        return [(member, fit(member)) for member in self.members_of(plugin)]

    def why_no_use_for(self, plugin: Plugin) -> str | None:
        """Found without importing the plugin."""
        owned = (
            (e.plugin, e.part.strings) if isinstance(e, Piece) else (e[0], e[1].details)
            for e in self._entries
        )
        reasons = [strings.get(UNLAUNCHABLE) for owner, strings in owned if owner is plugin]
        if not reasons:
            return f"the image has no {plugin.name} code"
        return reasons[0] if all(reasons) else None

    def fits(self, plugin: Plugin, arch: str) -> bool:
        return any(fit.rank is not None for _, fit in self.judge(plugin, arch))

    def ranked(self, plugin: Plugin, arch: str, *, to_launch: bool = True) -> list[list[Member]]:
        """For each translation unit, the members that run there, the best first."""
        judged = self.judge(plugin, arch, to_launch=to_launch)
        fitting = [(f.rank, m) for m, f in judged if f.rank is not None]
        units: dict[Hashable, list[Member]] = {}
        for _, member in sorted(fitting, key=lambda pair: pair[0]):
            units.setdefault(member if member.unit is None else member.unit, []).append(member)
        return list(units.values())

    def describe(self) -> str:
        known = [_as_declared(e) if isinstance(e, Piece) else e[1] for e in self._entries]
        targets = list(dict.fromkeys(member.arch for member in known))
        listed = ", ".join(targets[:_MOST_LISTED]) + ", ..." * (len(targets) > _MOST_LISTED)
        return f"{self.origin.name} ({listed})"


Entry = Piece | tuple[Plugin, Member]
ImageSource = Image | str | os.PathLike[str] | bytes | bytearray | memoryview


def _open(source: Any) -> tuple[Origin, memoryview]:
    if isinstance(source, bytes | bytearray | memoryview):
        return Origin(), memoryview(bytes(source))
    if not isinstance(source, str | os.PathLike):
        raise ImageError(f"an image is a path or bytes, not {type(source).__name__}")
    if "\n" in (path := os.fsdecode(source)) and not os.path.exists(path):
        raise ImageError(f"{path[:40]!r}... is not a path; pass code as bytes, with .encode()")
    origin = Origin(path)
    return origin, origin.open()


def _as_declared(piece: Piece, why: str = "") -> Member:
    known, strings = hints.BY_CLAIM.get(piece.claim), piece.part.strings
    is_packed = callable(piece.part.data)
    kind = known.claims[piece.claim] if known and not is_packed else "unknown"
    arch = strings.get("arch") or strings.get("triple", "unknown").partition("-")[0]
    details = {"unread": why or known.advice} if known else {}
    return Member(kind, printable(arch), (), piece.part.data, details={**strings, **details})
