"""The targets of a build. Each one's compiler is found by name among the installed plugins."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from offload.backend import Target
from offload.discovery import hints
from offload.discovery.filters import parse_filter
from offload.discovery.registry import Plugin, installed
from offload.errors import CompileError
from offload_compiler.gpu.llvm_target import as_target

T = TypeVar("T")
Progress = Callable[[str, int, int], None]
"""Is told the target that has just ended, how many have, and how many there are."""


class Chosen(NamedTuple):
    plugin: Plugin
    target: Target


def find_targets(names: str | Iterable[str]) -> list[Chosen]:
    """In one order, whatever that of the names."""
    listed = sorted(split_names(names), key="host".__ne__)  # its own architecture covers more
    found = {chosen.target.arch: chosen for chosen in map(_find, listed)}
    return sorted(found.values(), key=lambda c: (c.plugin.manifest.order, c.target.arch))


def split_names(names: str | Iterable[str]) -> list[str]:
    listed = [names] if isinstance(names, str) else list(names)
    if not all(isinstance(name, str) for name in listed):
        raise CompileError(f'targets are names such as "host" and "sm_90", not {names!r}')
    words = {word.strip().lower() for name in listed for word in name.split(",") if word.strip()}
    if not words:
        raise CompileError('name at least one target, such as "host", "sm_90" or "gfx90a"')
    return sorted(words)


def _find(name: str) -> Chosen:
    plugin = builder_of(name)
    return Chosen(plugin, target_for(plugin, name))


def target_for(plugin: Plugin, arch: str) -> Target:
    target = plugin.call("offload_target", arch=arch)
    if target is None:
        raise CompileError(f"the {plugin.name} plugin has no compiler for {arch}")
    return as_target(target)


def builder_of(name: str) -> Plugin:
    for plugin in installed().values():
        if name.startswith(plugin.manifest.builds):
            return plugin
    if (known := hints.backend_for_target(name)) is not None:
        raise CompileError(f"cannot compile for {name}: {known.advice}")
    raise CompileError(
        f"no installed plugin compiles for {name!r}; a target is host, spirv64, vulkan, or an "
        "architecture such as aarch64, sm_90 or gfx90a"
    )


def options_by_backend(
    options: Mapping[str, Mapping[str, Any]], chosen: Sequence[Chosen]
) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for name, given in options.items():
        backends = [term.name for term in parse_filter(name, "the options").wanted]
        targets = [target for plugin, target in chosen if [plugin.name] == backends]
        if not targets or not isinstance(given, Mapping):
            built = ", ".join(dict.fromkeys(plugin.name for plugin, _ in chosen))
            raise CompileError(
                f"options go by backend, and {name!r} is not among those built: {built}"
            )
        targets[0].identity(given)
        found.setdefault(backends[0], {}).update(given)
    return found


def in_parallel(jobs: Sequence[tuple[str, Callable[[], T]]], progress: Progress | None) -> list[T]:
    """The results in the order of the jobs. Their work is mostly in other processes."""
    ended: list[str] = []

    def run(name: str, job: Callable[[], T]) -> T:
        result = job()
        ended.append(name)
        if progress is not None:
            progress(name, len(ended), len(jobs))
        return result

    pool = ThreadPoolExecutor(os.cpu_count(), "offload-build")
    try:
        return [future.result() for future in [pool.submit(run, *job) for job in jobs]]
    finally:
        pool.shutdown(cancel_futures=True)
