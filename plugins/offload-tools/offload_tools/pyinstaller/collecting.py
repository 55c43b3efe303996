"""What a frozen program needs, and PyInstaller cannot see: offload imports by name, and lazily."""

import os
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import importlib_metadata
from PyInstaller.utils.hooks import collect_submodules, copy_metadata

from offload.cache import folder_of
from offload.discovery.manifests import discover, modules_in

_COMPILER = "offload_compiler"
_FOR_COMMANDS = ("offload.__main__", "offload.cli", "offload.testing", f"{_COMPILER}.commands")
_WITH_SOURCE = "pyz+py"


def hook(api: Any) -> None:
    excluded = set(api.analysis.excludes)
    backends = {manifest.module.partition(".")[0] for manifest in discover()} - excluded
    for package in {"offload", _COMPILER, *backends} - excluded:
        api.add_imports(*_modules_of(package))
        # The cache's keys cover this source, and some of it is compiled.
        api.set_module_collection_mode(package, _WITH_SOURCE)
    for library, adapter in modules_in("offload.arguments.v1").items():
        # Or the adapter would bring its library along.
        if getattr(api.graph.find_node(library), "code", None):
            api.add_imports(adapter)
    if "offload_cuda" in backends:
        api.add_imports(*collect_submodules("cuda.bindings", on_error="ignore"))  # all Cython
    points = (p for p in importlib_metadata.entry_points() if p.group.startswith("offload."))
    for owner in {p.dist.name for p in points if p.dist and p.module.split(".")[0] not in excluded}:
        api.add_datas(copy_metadata(owner))
    if _COMPILER not in excluded:
        api.set_module_collection_mode("llvmlite._version", _WITH_SOURCE)
        api.add_datas([(script, ".") for script in api.analysis.inputs])
        for package in _may_hold_kernels(api.graph):
            api.set_module_collection_mode(package, _WITH_SOURCE)


def _modules_of(package: str) -> Iterator[str]:
    """From the files, since importing a backend's modules would load its vendor's library."""
    folder = Path(folder_of(package))
    for path in folder.rglob("*.py") if folder.name == package else ():
        name = ".".join([package, *path.relative_to(folder).with_suffix("").parts])
        if not name.startswith(_FOR_COMMANDS):
            yield name.removesuffix(".__init__")
    yield package


def _may_hold_kernels(graph: Any) -> set[str]:
    """The program's own modules, and the packages that use offload. Compiling needs the source."""
    installed = tuple(sysconfig.get_path(kind) + os.sep for kind in ("purelib", "platlib"))
    own = [
        node.identifier
        for node in graph.iter_graph()
        if str(node.filename).endswith(".py") and not node.filename.startswith(installed)
    ]
    names = {name.partition(".")[0] for name in (*own, *graph.get_code_using("offload"))}
    return {name for name in names if name.isidentifier()} - sys.stdlib_module_names
