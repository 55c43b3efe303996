"""Step 0: what the entry points say of each backend. No plugin is imported."""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import importlib_metadata

INTERFACE_VERSION = 1
_DEFAULT_ORDER = 1000
_GROUP = re.compile(r"offload\.(backends|traits|images)\.v(\d+)")


class Manifest(NamedTuple):
    name: str
    module: str
    distribution: importlib_metadata.Distribution
    interface: int
    kinds: frozenset[str]
    aliases: dict[str, str | None]
    """Each alias, with the label of the device that it stands for, if only one."""
    claims: frozenset[str]
    order: int
    adopts: frozenset[str]
    """Whose arrays it takes: "dlpack.<device type>", "cuda_array_interface" or "package.<name>"."""
    builds: tuple[str, ...]
    """How the names of the targets that it compiles for start."""


def discover() -> list[Manifest]:
    """Every installed backend, in the order that they declare."""
    found: dict[str, Manifest] = {}
    for distribution, points in _entry_points():
        for manifest in _manifests(distribution, points):
            # As for imports, the first on sys.path wins, but never over one that we can use.
            first = found.setdefault(manifest.name, manifest)
            if first.interface != INTERFACE_VERSION == manifest.interface:
                found[manifest.name] = manifest
    return sorted(found.values(), key=lambda manifest: (manifest.order, manifest.name))


def modules_in(group: str) -> dict[str, str]:
    """The module that each name in a group of entry points stands for."""
    listed = (point for _, points in reversed(_entry_points()) for point in points)
    return {point.name: point.module for point in listed if point.group == group}


@functools.cache
def _entry_points() -> list[tuple[Any, list[importlib_metadata.EntryPoint]]]:
    found = []
    distributions: Iterable[Any] = importlib_metadata.distributions()
    for distribution in distributions:
        try:
            if "offload." in (distribution.read_text("entry_points.txt") or ""):
                found.append((distribution, list(distribution.entry_points)))
        except Exception as error:  # one package's broken metadata must not hide the others
            import logging  # slow to import, and needed only here

            logger, where = logging.getLogger("offload"), distribution.locate_file("")
            logger.warning("malformed entry points under %s: %s", where, error)
    return found


def _manifests(
    distribution: importlib_metadata.Distribution, points: list[importlib_metadata.EntryPoint]
) -> Iterator[Manifest]:
    groups: dict[tuple[str, int], list[importlib_metadata.EntryPoint]] = {}
    for point in points:
        if match := _GROUP.fullmatch(point.group):
            groups.setdefault((match[1], int(match[2])), []).append(point)
    for (group, version), backends in groups.items():
        for backend in backends if group == "backends" else ():
            traits = _belonging_to(backend, groups.get(("traits", version), ()))
            claims = _belonging_to(backend, groups.get(("images", version), ()))
            orders = [int(order) for order in _traits(traits, "order") if order.isdecimal()]
            yield Manifest(
                name=backend.name.lower(),
                module=backend.module,
                distribution=distribution,
                interface=version,
                kinds=frozenset(_traits(traits, "kind")),
                aliases=_traits(traits, "alias"),
                claims=frozenset(_normalise_claim(point.name) for point in claims),
                order=min(orders, default=_DEFAULT_ORDER),
                adopts=frozenset(_traits(traits, "adopts")),
                builds=tuple(_traits(traits, "builds")),
            )


def _belonging_to(
    backend: importlib_metadata.EntryPoint, points: Iterable[importlib_metadata.EntryPoint]
) -> list[importlib_metadata.EntryPoint]:
    return [point for point in points if point.module == backend.module]


def _traits(points: Iterable[importlib_metadata.EntryPoint], family: str) -> dict[str, str | None]:
    prefix = family + "."
    return {
        p.name.removeprefix(prefix).lower(): p.attr for p in points if p.name.startswith(prefix)
    }


def _normalise_claim(claim: str) -> str:
    return claim.lower() if claim.startswith("magic.") else claim
