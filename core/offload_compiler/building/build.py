"""`ol.build`: kernels become one fat image, for machines that the builder has never seen."""

import functools
import hashlib
import json
import math
import os
import re
import types
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from offload.backend.target import LARGEST_GROUP, GridKind, Packed
from offload.errors import CompileError, did_you_mean
from offload.images import fat
from offload.launch.signature import Aggregate
from offload.programs.signatures import Declared
from offload.runtime.layout import as_shape
from offload.runtime.places import Shape
from offload_compiler import ir
from offload_compiler.api.captures import Captures
from offload_compiler.api.kernel import Kernel, Options, definition_of, is_for, targets_of
from offload_compiler.building import writing
from offload_compiler.building.declarations import declared_by
from offload_compiler.building.targets import (
    Chosen,
    Progress,
    find_targets,
    in_parallel,
    options_by_backend,
)
from offload_compiler.pipeline import Analysis, Request, analyse, analyse_for_any_launch, compiling
from offload_compiler.stdlib.math import find

Kernels = Kernel | Iterable[Kernel] | Mapping[str, Kernel] | types.ModuleType


class Version(NamedTuple):
    """A kernel for one of its signatures, and one kind of launch."""

    name: str
    symbol: str
    analysis: Analysis
    races: Mapping[str, Any] | None
    """None where it is the version before it, with fewer of its updates atomic."""


class Batch(NamedTuple):
    """Kernels that go into one module, for each of a backend's targets."""

    targets: Sequence[Chosen]
    options: dict[str, Any]
    versions: list[Version]


def build(
    kernels: Kernels,
    targets: str | Iterable[str],
    *,
    options: Options | None = None,
    groups: Mapping[str, Shape] | None = None,
    progress: Progress | None = None,
) -> bytes:
    """A fat image of annotated kernels, for architectures, "host", "spirv64" and "vulkan".

    `options` go by backend, and override a kernel's own. A kernel takes any group; `groups` gives
    some, by name, one that they are specialised for instead.
    """
    named, jobs = name_kernels(kernels), []
    for batch in plan(named, find_targets(targets), options or {}, groups or {}):
        first = min(batch.targets, key=lambda c: c.target.largest_shared).target
        with compiling(batch.versions[0].name):
            lowered, facts = first.lower(
                {v.symbol: v.analysis for v in batch.versions}, batch.options
            )
        strings = _strings(named, batch, facts)
        for _, target in batch.targets:
            job = functools.partial(target.package, lowered, batch.options)
            jobs.append((target.arch, functools.partial(write, job, target.triple, strings)))
        job = functools.partial(first.package_ir, lowered)
        jobs.append(
            (
                f"{batch.targets[0].plugin.name} IR",
                functools.partial(write, job, first.triple, strings),
            )
        )
    members = (member for done in in_parallel(jobs, progress) for member in done)
    return b"".join(dict.fromkeys(members))  # two targets may share their PTX


def write(package: Any, triple: str, strings: Mapping[str, str]) -> list[bytes]:
    packed: list[Packed] = package()
    common = {**strings, "triple": triple}
    return [
        writing.write_member(p.kind, p.code, {**common, **p.strings, "arch": p.arch})
        for p in packed
    ]


def name_kernels(kernels: Kernels) -> dict[str, Kernel]:
    if isinstance(kernels, types.ModuleType):
        found = {n: k for n, k in vars(kernels).items() if isinstance(k, Kernel)}
        if not found:
            raise CompileError(f"{kernels.__name__} has no kernels; mark them with @ol.kernel")
        return dict(sorted(found.items()))
    listed: Any = kernels if isinstance(kernels, Iterable) else [kernels]
    pairs = (
        listed.items()
        if isinstance(listed, Mapping)
        else [(getattr(k, "__name__", ""), k) for k in listed]
    )
    named: dict[str, Kernel] = {}
    for name, kernel in pairs:
        if not isinstance(kernel, Kernel):
            raise CompileError(f"build() takes kernels from @ol.kernel, not {kernel!r}")
        if named.setdefault(str(name), kernel) is not kernel:
            raise CompileError(f"two kernels are named {name}; pass a dict that names each")
    if not named:
        raise CompileError("build() needs at least one kernel")
    return dict(sorted(named.items()))


def plan(
    kernels: Mapping[str, Kernel],
    chosen: Sequence[Chosen],
    options: Options,
    groups: Mapping[str, Shape],
) -> Iterator[Batch]:
    for name in groups.keys() - kernels.keys():
        raise CompileError(
            f"a group is given for {name!r}, which is no kernel; {did_you_mean(name, kernels)}"
        )
    given, backends = options_by_backend(options, chosen), [plugin.name for plugin, _ in chosen]
    if not any(is_for(k, backend) for k in kernels.values() for backend in backends):
        name, kernel = next(iter(kernels.items()))
        raise CompileError(f"{name} is only for {targets_of(kernel)}; add such a target")
    for backend in dict.fromkeys(backends):
        targets = [each for each in chosen if each.plugin.name == backend]
        batches: defaultdict[str, list[Version]] = defaultdict(list)
        for number, (name, kernel) in enumerate(kernels.items()):
            if is_for(kernel, backend):
                own = {**definition_of(kernel).options.get(backend, {}), **given.get(backend, {})}
                targets[0].target.identity(own)
                symbol = (
                    name if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) else f"kernel__{number}"
                )
                for suffix, analysis in _versions(kernel, backend, groups.get(name)):
                    for ending, each, races in _by_atomic_updates(analysis):
                        whole = targets[0].target.symbol(symbol + suffix + ending)
                        version = Version(name, whole, each, races)
                        batches[json.dumps(own, sort_keys=True)].append(version)
        yield from (Batch(targets, json.loads(key), versions) for key, versions in batches.items())


def _versions(kernel: Kernel, backend: str, group: Shape | None) -> Iterator[tuple[str, Analysis]]:
    """Each with the end of its symbol, in the order of the signatures."""
    found = [_analyses(kernel, declared, backend, group) for declared in declared_by(kernel)]
    if len({tuple(a.kernel.grid for a in analyses.values()) for analyses in found}) > 1:
        raise CompileError(
            f"the signatures of {kernel.__name__} need different axes or groups in their launches; "
            "make a kernel for each"
        )
    for number, analyses in enumerate(found):
        for suffix, analysis in analyses.items():
            yield f"__{number}" * bool(number) + suffix, analysis


def _by_atomic_updates(analysis: Analysis) -> list[tuple[str, Analysis, dict[str, Any] | None]]:
    """With all that may need it atomic; with those that surely do; and with none."""
    with compiling(analysis.kernel.function.name):
        races = analysis.races(with_folders=False)
        choices = dict.fromkeys(map(frozenset, (races["unproved"], races["shared"], ())))
        return [
            (f"__plainer{n}" * bool(n), analysis.with_atomic(shared), None if n else races)
            for n, shared in enumerate(choices)
        ]


def _analyses(
    kernel: Kernel, parameters: Sequence[Declared], backend: str, group: Shape | None
) -> dict[str, Analysis]:
    function, checked, mode, _, overflow, *_ = definition_of(kernel)
    signature = {declared.name: declared.compiled_for for declared in parameters}
    captures, sizes = Captures(), None if group is None else as_shape(group, "a group")
    if sizes is not None and not (1 <= len(sizes) <= 3 and 0 < math.prod(sizes) <= LARGEST_GROUP):
        raise CompileError(
            f"a group has 1 to 3 axes and 1 to {LARGEST_GROUP} work-items, not {group}"
        )
    captures.add(function)
    for part in (parts := list(signature.values())):
        if isinstance(part, Aggregate):  # the kernel may call its methods
            captures.add(part.kind)
            parts += part.items
    grid = GridKind(len(sizes) if sizes else 1, sizes, small=True)
    request = Request(
        function, signature, captures, grid, backend, checked, mode, find, overflow=overflow
    )
    with compiling(function.__name__):
        try:
            analysis = analyse_for_any_launch(request)
        except CompileError as error:
            if "constant" in str(error) and sizes is None:
                error.args = (
                    f"{error}\nol.group_size() is one only with --group {function.__name__}=SIZE",
                )
            raise
        found, grid = {"": analysis}, analysis.kernel.grid
        names = {op.name for op in ir.operations([analysis.kernel.function.body])}
        if grid.group is None and "global_size" in names:  # it could tell a rounded shape
            found["__grouped"] = analyse(
                request._replace(grid=grid._replace(group=(0,) * grid.rank))
            )
    return found


def _strings(kernels: Mapping[str, Kernel], batch: Batch, facts: Any) -> dict[str, str]:
    described: dict[str, Any] = {}
    for name, symbol, analysis, races in batch.versions:
        signatures = declared_by(kernels[name])
        first, *others = ([writing.to_json(declared) for declared in each] for each in signatures)
        entry = described.setdefault(name, {"parameters": first, "versions": []})
        entry |= {"overloads": others} if others else {}
        metadata, grid = analysis.metadata(), analysis.kernel.grid
        # With no folders, the image is the same wherever it is built.
        metadata["sites"] = [
            s._replace(filename=os.path.basename(s.filename)) for s in metadata["sites"]
        ]
        launch = {"symbol": symbol, "rank": grid.rank, "group": grid.group}
        launch["convention"] = batch.targets[0].target.convention(facts[symbol])
        version = {**launch, **metadata, **facts[symbol]}
        if races is None:
            entry["versions"][-1].setdefault("plainer", []).append(version)
        else:
            entry["versions"].append({**version, "races": races})
    text = json.dumps(described, separators=(",", ":"))
    unit = hashlib.sha256(text.encode()).hexdigest()[:16]
    return {fat.SIGNATURES: text, fat.OPTIONS: json.dumps(batch.options), fat.UNIT: unit}
