"""What each kernel costs on each target: a row for each pair."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from offload.backend import Member
from offload.backend.target import Facts
from offload.discovery.image import Contents, Image, contents_of
from offload.discovery.registry import Plugin
from offload.errors import CompileError, ImageError
from offload.images import fat
from offload.runtime.places import Shape
from offload_compiler.api.kernel import Options
from offload_compiler.building.build import Kernels, name_kernels, plan
from offload_compiler.building.targets import builder_of, find_targets, split_names, target_for
from offload_compiler.pipeline import compiling

Row = dict[str, Any]


def report_kernels(
    kernels: Kernels, targets: Iterable[str], options: Options, groups: Mapping[str, Shape]
) -> Iterator[Row]:
    for batch in plan(name_kernels(kernels), find_targets(targets), options, groups):
        first = {version.name: version for version in batch.versions[::-1]}
        analyses = {version.symbol: version.analysis for version in first.values()}
        for plugin, target in batch.targets:
            measure = functools.partial(_measure_code, plugin, target.arch)
            with compiling(batch.versions[0].name):
                found = target.explain(analyses, batch.options, measure)
            for name, version in first.items():
                yield {"kernel": name, "target": target.arch, **found.get(version.symbol, {})}


def report_image(image: Image, targets: Iterable[str]) -> Iterator[Row]:
    """For the members that the targets would run, or else for every architecture that it names."""
    if names := list(targets):
        chosen = [
            found for name in split_names(names) for found in _running_on(contents_of(image), name)
        ]
    else:
        chosen = _one_of_each(contents_of(image))
    for plugin, member, arch in dict.fromkeys(chosen):
        symbols = {name: name for name in member.kernels}
        if fat.SIGNATURES in member.details:
            symbols = {n: k["versions"][0]["symbol"] for n, k in fat.signatures_of(member).items()}
        explain = _explain_bitcode if member.kind == "bitcode" else _measure
        try:
            found = explain(plugin, member, arch) if symbols else {}
        except CompileError as error:
            found = {symbol: {"unmeasured": str(error)} for symbol in symbols.values()}
        for name, symbol in symbols.items():
            yield {"kernel": name, "target": arch, **found.get(symbol, {})}


def _one_of_each(image: Contents) -> list[tuple[Plugin, Member, str]]:
    """IR counts only where no finished code has its kernels."""
    owned = [(p, m) for p, m in image.owned_members() if p is not None and m.kind != "ltoir"]
    finished = {(p, member.kernels) for p, member in owned if member.kind != "bitcode"}
    chosen: dict[object, tuple[Plugin, Member, str]] = {}
    for plugin, member in owned:
        if member.kind != "bitcode" or (plugin, member.kernels) not in finished:
            chosen.setdefault((member.arch, member.kernels), (plugin, member, member.arch))
    return list(chosen.values())


def _running_on(image: Contents, name: str) -> list[tuple[Plugin, Member, str]]:
    """A processor named with no features stands for each setting of them that the image holds."""
    plugin = builder_of(name)
    with contextlib.suppress(CompileError):  # we read code for more than we compile for
        name = target_for(plugin, name).arch
    members, found = image.members_of(plugin), []
    features = ("".join(member.arch.partition(":")[1:]) for member in members)
    for arch in [name] if ":" in name else dict.fromkeys(name + each for each in features):
        found += [(plugin, unit[0], arch) for unit in image.ranked(plugin, arch, to_launch=False)]
    if not found:
        fits = image.judge(plugin, name, to_launch=False)
        reasons = list(dict.fromkeys(fit.reason for _, fit in fits if fit.reason))[:3]
        raise ImageError("; ".join([f"{image.describe()} does not run on {name}", *reasons]))
    return found


def _measure(plugin: Plugin, member: Member, arch: str) -> Facts:
    found: Facts | None = plugin.call("offload_resources", member=member, arch=arch)
    if found is None and plugin.manifest.builds:
        with contextlib.suppress(CompileError):
            found = target_for(plugin, arch).resources(member)
    return found or {}


def _measure_code(plugin: Plugin, arch: str, code: bytes) -> Facts:
    members = plugin.call("offload_read_image", data=memoryview(code))
    return _measure(plugin, members[0], arch) if members else {}


def _explain_bitcode(plugin: Plugin, member: Member, arch: str) -> Facts:
    target = target_for(plugin, arch)
    found = {symbol: dict(facts) for symbol, facts in target.explain_bitcode(member).items()}
    try:
        measured = _measure_code(plugin, arch, target.finish_bitcode(member))
    except CompileError as error:
        if not found:
            raise
        measured = {symbol: {"unmeasured": str(error)} for symbol in found}
    return {
        symbol: {**measured.get(symbol, {}), **found.get(symbol, {})}
        for symbol in {*measured, *found}
    }
