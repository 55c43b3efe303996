"""Merges images, strips them to some targets, and finishes their IR for others."""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from offload.backend import Member
from offload.discovery.image import Image, ImageSource, contents_of
from offload.discovery.registry import Plugin
from offload.errors import ImageError
from offload.images import fat
from offload.images.member import UNLAUNCHABLE
from offload_compiler.building import writing
from offload_compiler.building.build import write
from offload_compiler.building.targets import Chosen, Progress, find_targets, in_parallel

Unit = list[tuple[Plugin, Member]]
"""Members that hold the same kernels."""


def link(
    sources: Sequence[ImageSource],
    targets: Iterable[str] = (),
    *,
    strip: bool = False,
    progress: Progress | None = None,
) -> bytes:
    """All the members, and code for each target. With `strip`, only what the targets run."""
    chosen = find_targets(names) if (names := list(targets)) or strip else []
    units = _units([Image.read(source) for source in sources])
    _check_names(units)
    needed: set[Member] = set()
    jobs = []
    for each in chosen:
        ours = {key: [m for p, m in unit if p is each.plugin] for key, unit in units.items()}
        if not any(ours.values()):
            raise ImageError(
                f"the images have no code or IR for {each.target.arch}; build them for it"
            )
        for key, members in ((key, members) for key, members in ours.items() if members):
            serving = _serving(members, each)
            ir = [member for member in members if member.kind == "bitcode"]
            if ir and not any(member.arch == each.target.arch for member in serving):
                jobs.append((each.target.arch, functools.partial(_finish, ir[0], each, key)))
            elif serving:
                needed.update(serving)
            else:
                origin, listed = members[0].origin.name, ", ".join(m.arch for m in members)
                raise ImageError(f"{origin} ({listed}) has no IR to finish for {each.target.arch}")
    kept = [
        _rewrite(member, plugin, key)
        for key, unit in units.items()
        for plugin, member in unit
        if member in needed or not strip
    ]
    finished = (member for done in in_parallel(jobs, progress) for member in done)
    return b"".join(dict.fromkeys([*kept, *finished]))


def _units(images: Sequence[Image]) -> dict[str, Unit]:
    grouped: defaultdict[Hashable, Unit] = defaultdict(list)
    for image in map(contents_of, images):
        owned = image.owned_members()
        if all(UNLAUNCHABLE in member.details for _, member in owned):
            raise ImageError(
                f"cannot link {image.origin.name}: {owned[0][1].details[UNLAUNCHABLE]}"
            )
        for plugin, member in (pair for pair in owned if UNLAUNCHABLE not in pair[1].details):
            if plugin is None:
                raise ImageError(f"cannot link {image.origin.name}: {member.details['unread']}")
            key = member.details.get(fat.UNIT) or (member.unit or member.kernels)
            grouped[key].append((plugin, member))
    named = {}
    for key, unit in grouped.items():
        digest = hashlib.sha256(b"".join(hashlib.sha256(m.data).digest() for _, m in unit))
        named[key if isinstance(key, str) else digest.hexdigest()[:16]] = unit
    return named


def _check_names(units: dict[str, Unit]) -> None:
    """Of two different kernels with one name, a program would offer only one."""
    seen: dict[tuple[Plugin, str, str, str, str], Member] = {}
    for plugin, member in (pair for unit in units.values() for pair in unit):
        is_ours = fat.SIGNATURES in member.details
        for name in member.kernels:
            level = member.details.get("offload.cpu", "")
            other = seen.setdefault((plugin, member.kind, member.arch, level, name), member)
            # A library's units may each have a copy of one template.
            if (is_ours or other.origin is not member.origin) and other.data != member.data:
                raise ImageError(
                    f"{other.origin.name} and {member.origin.name} both have a kernel {name!r} for "
                    f"{member.arch}; rename one, or leave one out"
                )


def _serving(members: Sequence[Member], chosen: Chosen) -> list[Member]:
    """The best finished member of each kind, and on the host those for every level of CPU."""
    plugin, target = chosen
    if target.keeps_every_variant:
        return [member for member in members if member.arch == target.arch]
    best: dict[str, Member] = {}
    fits = [(plugin.call("offload_fit", member=m, arch=target.arch).rank, m) for m in members]
    for _, member in sorted((f for f in fits if f[0] is not None), key=lambda fit: fit[0]):
        best.setdefault(member.kind, member)
    return [member for kind, member in best.items() if kind != "bitcode"]


def _strings(member: Member, unit: str) -> dict[str, str]:
    kept = {key: value for key, value in member.details.items() if key.startswith("offload.")}
    return {**kept, fat.UNIT: unit}


def _rewrite(member: Member, plugin: Plugin, unit: str) -> bytes:
    triples = [c.partition(".")[2] for c in plugin.manifest.claims if c.startswith("triple.")]
    triple = member.details.get("triple") or min(triples, default=member.arch)
    strings = {**_strings(member, unit), "arch": member.arch, "triple": triple}
    return writing.write_member(member.kind, bytes(member.data), strings)


def _finish(bitcode: Member, chosen: Chosen, unit: str) -> list[bytes]:
    from offload_compiler.gpu.source import Source

    source, target = Source(bytes(bitcode.data)), chosen.target
    package = functools.partial(target.package, source, fat.options_of(bitcode))
    return write(package, target.triple, _strings(bitcode, unit))
