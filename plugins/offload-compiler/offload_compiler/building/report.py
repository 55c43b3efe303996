"""What each kernel costs on each target: a row for each pair."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from offload.backend import Member
from offload.discovery.image import Image
from offload.errors import CompileError, ImageError
from offload.images import fat
from offload.programs.finishing import as_finished
from offload.runtime.places import Shape
from offload_compiler.building.build import Batch, Kernels, name_kernels, plan
from offload_compiler.building.targets import Chosen, find_targets
from offload_compiler.gpu import GpuTarget, inlining
from offload_compiler.language.kernel import Options
from offload_compiler.pipeline import Analysis, compiling

Row = dict[str, Any]

_NOTABLE = 0.75
"""A call is a cause if the kernel would need at most this share of its registers without it."""


def report_kernels(
    kernels: Kernels, targets: Iterable[str], options: Options, groups: Mapping[str, Shape]
) -> Iterator[Row]:
    for batch in plan(name_kernels(kernels), find_targets(targets), options, groups):
        for chosen in batch.targets:
            with compiling(batch.versions[0].name):
                yield from list(_rows(batch, chosen))


def _rows(batch: Batch, chosen: Chosen) -> Iterator[Row]:
    target: Any = chosen.target
    analyses = {version.symbol: version.analysis for version in batch.versions}
    found = _measure(chosen, analyses, batch.options) if isinstance(target, GpuTarget) else {}
    for name, (symbol, analysis) in {v.name: v[1:] for v in batch.versions[::-1]}.items():
        row: Row = {"kernel": name, "target": target.arch}
        if isinstance(target, GpuTarget):
            calls = inlining.calls_not_inlined(target, analysis, batch.options)
            row |= {**found[symbol], "leaf": not calls, "not_inlined": calls}
            row["causes"] = _causes(chosen, analysis, batch.options, row)
        else:
            row |= target.vectorisation(analysis, batch.options)
        yield row


def _measure(chosen: Chosen, analyses: Mapping[str, Analysis], options: Any) -> dict[str, Row]:
    code = chosen.target.compile(analyses, options).code
    return chosen.target.resources(
        chosen.plugin.call("offload_read_image", data=memoryview(code))[0]
    )


def _causes(chosen: Chosen, analysis: Analysis, options: Any, row: Row) -> list[Row]:
    """The calls without which the kernel would take much less, the greatest saving first."""
    if "registers" not in row:
        return []
    causes = []
    for call, lighter in inlining.without_each_large_call(analysis):
        other = _measure(chosen, {"kernel": lighter}, options)["kernel"]
        is_lighter = other["registers"] <= _NOTABLE * row["registers"]
        if is_lighter or other["scratch"] < row["scratch"] or other["occupancy"] > row["occupancy"]:
            causes.append(
                {**call, "without": {k: other[k] for k in ("registers", "scratch", "occupancy")}}
            )
    return sorted(causes, key=lambda cause: cause["without"]["registers"])


def report_image(image: Image, targets: Iterable[str]) -> Iterator[Row]:
    """For the members that the targets would run, or else for every finished one."""
    if names := list(targets):
        for chosen in find_targets(names):
            if not (units := image._ranked(chosen.plugin, chosen.target.arch)):
                raise ImageError(f"{image._describe()} does not run on {chosen.target.arch}")
            for unit in units:
                yield from _member_rows(unit[0], chosen)
        return
    seen = set()
    for plugin, member in image._owned_members():
        key = (member.arch, member.kernels)
        if plugin is not None and member.kind not in ("bitcode", "ltoir") and key not in seen:
            seen.add(key)
            try:
                chosen = Chosen(plugin, plugin.call("offload_target", arch=member.arch))
            except CompileError:  # one that we read, but do not compile for
                yield from ({"kernel": name, "target": member.arch} for name in member.kernels)
            else:
                yield from _member_rows(member, chosen)


def _member_rows(member: Member, chosen: Chosen) -> Iterator[Row]:
    if member.kind == "bitcode" and isinstance(chosen.target, GpuTarget):
        member = as_finished(member, chosen.target.finish_bitcode(member), chosen.plugin)
    symbols = {name: name for name in member.kernels}
    if fat.SIGNATURES in member.details:
        symbols = {n: k["versions"][0]["symbol"] for n, k in fat.signatures_of(member).items()}
    found = chosen.target.resources(member)
    for name, symbol in symbols.items():
        yield {"kernel": name, "target": chosen.target.arch, **found.get(symbol, {})}
