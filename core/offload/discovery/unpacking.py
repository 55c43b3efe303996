"""Takes an image apart into pieces, each with the plugin that claims it. None is imported yet."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from offload.discovery import hints
from offload.discovery.registry import Plugin, installed
from offload.errors import ImageError
from offload.images import binary, containers, elf, fat, gcc
from offload.images.claims import claims_of, triple_claim
from offload.images.fat import SIGNATURES
from offload.images.member import Member, Part
from offload.images.origin import Origin

_MOST_UNPACKED = 2 << 30
"""What may be decompressed only to see what it is."""


class Piece(NamedTuple):
    part: Part
    claim: str
    plugin: Plugin | None
    """None if the plugin is known, but not installed."""
    depth: int


class Unpacker:
    """For one image, so that its limits hold for the whole."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._count = 0
        self._unpacked = 0
        self._claimants = {
            claim: plugin
            for plugin in reversed(installed().values())
            for claim in plugin.manifest.claims
        }

    def pieces(self, part: Part, depth: int = 0) -> Iterator[Piece]:
        self._count += 1
        binary.check_count(self._count)
        if depth > binary.DEEPEST_NESTING:
            raise ImageError(f"its containers nest deeper than {binary.DEEPEST_NESTING}, the limit")
        part = fat.verified(part)
        if callable(part.data):
            claim = triple_claim(part.strings.get("triple", ""))
            if self._is_claimed(claim):
                yield Piece(part, claim, self._claimants.get(claim), depth)
            else:
                yield from self.pieces(self._unpack(part), depth)
        elif (inner := containers.open_container(part.data)) is not None:
            yield from self._inside(part, inner, depth)
        elif found := list(self._sections(part, part.data, depth)):
            yield from found
        elif not part.optional or self._is_device_code(part.data):
            embedded = gcc.embedded_code(part.data) if depth == 0 else []
            if not embedded or elf.read_header(part.data).type == elf.ET_DYN:
                yield from self._claimed(part, part.data, depth)
            yield from self._inside(part, embedded, depth)

    def members(self, piece: Piece) -> Iterator[Member | Piece]:
        """Imports the piece's plugin. What that finds to be a container comes as more pieces."""
        part, plugin = piece.part, piece.plugin
        assert plugin is not None
        found: Sequence[Member | Part] | None
        if callable(part.data):
            if (declared := plugin.call("offload_read_part", part=part)) is None:
                yield from self.pieces(self._unpack(part), piece.depth)
                return
            found = [declared]
        elif (found := plugin.call("offload_read_image", data=part.data)) is None:
            raise ImageError(f"the {plugin.name} plugin claims it, but cannot read it")
        self._count += len(found)
        binary.check_count(self._count)
        yield from self._inside(part, (f for f in found if isinstance(f, Part)), piece.depth)
        scope = object()
        for member in (f for f in found if isinstance(f, Member)):
            member.origin = self._origin
            member.details = {**part.strings, **member.details}
            member.unit = _unit(part, member.unit, scope)
            if SIGNATURES in member.details:
                fat.list_python_kernels(member)
            yield member

    def _inside(self, outer: Part, parts: Iterable[Part], depth: int) -> Iterator[Piece]:
        scope = object()
        for part in parts:
            unit = part.strings.get(fat.UNIT) or _unit(outer, part.unit, scope)
            yield from self.pieces(part._replace(unit=unit), depth + 1)

    def _sections(self, part: Part, data: memoryview, depth: int) -> Iterator[Piece]:
        if data[: len(elf.IDENT)] != elf.IDENT:
            return
        header = elf.read_header(data)
        if hints.BY_CLAIM.get(f"elf.{header.machine}"):
            return  # device code, which may have thousands of sections
        file = elf.ElfFile(data)
        for section in file.sections:
            name = file.name(section)
            if self._is_claimed(claim := f"section.{name}"):
                inner = Part(file.contents(section), unit=part.unit)
                yield Piece(inner, claim, self._claimants.get(claim), depth + 1)
            elif containers.is_container_section(name):
                yield from self._inside(part, [Part(file.contents(section))], depth)

    def _claimed(self, part: Part, data: memoryview, depth: int) -> Iterator[Piece]:
        if not data:
            raise ImageError("it is empty" if depth == 0 else "a member of it is empty")
        claims = claims_of(data)
        if (claim := next(filter(self._is_claimed, claims), None)) is not None:
            yield Piece(part, claim, self._claimants.get(claim), depth)
            return
        what = "its format" if depth == 0 else "the format of one of its members"
        if claims[0].startswith("magic."):
            raise ImageError(f"no installed plugin knows {what}, which starts {bytes(data[:8])!r}")
        raise ImageError(f"no installed plugin knows {what}, which is {claims[0]}")

    def _is_claimed(self, claim: str) -> bool:
        return claim in self._claimants or claim in hints.BY_CLAIM

    def _is_device_code(self, data: memoryview) -> bool:
        claims = [claim for claim in claims_of(data) if self._is_claimed(claim)]
        return bool(claims) and self._claimants.get(claims[0], self) is not installed().get("host")

    def _unpack(self, part: Part) -> Part:
        assert callable(part.data)
        data = part.data()
        self._unpacked += len(data)
        binary.check_size(self._unpacked, _MOST_UNPACKED, "what must be decompressed to list it")
        return part._replace(data=data)


def _unit(outer: Part, inner: Hashable, scope: object) -> Hashable:
    return outer.unit if inner is None else (scope, inner)
