"""Released import paths whose modules now live elsewhere."""

import importlib
import importlib.util
import sys
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

_MOVED = {
    "offload.captures": "offload_compiler.language.captures",
    "offload.cli.build": "offload_compiler.commands.build",
    "offload.cli.cluster": "offload_partners.executors.cluster",
    "offload.cli.doctor": "offload_tools.doctor",
    "offload.cli.link": "offload_compiler.commands.link",
    "offload.cli.modules": "offload_tools.files",
    "offload.cli.report": "offload_compiler.commands.report",
    "offload.cli.sources": "offload_compiler.commands.options",
    "offload.cli.run": "offload_tools.run",
    "offload.compiler": "offload_compiler",
    "offload.images.host_object": "offload_compiler.building.host_object",
    "offload.language": "offload_compiler.language",
    "offload.language.algorithms": "offload_compiler.library.algorithms",
    "offload.language.arguments": "offload.launch.arguments",
    "offload.language.interpreter": "offload_compiler.interpreter",
    "offload.language.launcher": "offload.launch.launcher",
    "offload.language.math": "offload_compiler.library.math",
    "offload.plugins": "offload.discovery",
    "offload.plugins.discovery": "offload.discovery.manifests",
    "offload.programs.building": "offload_compiler.building.build",
    "offload.programs.linking": "offload_compiler.building.link",
    "offload.programs.reporting": "offload_compiler.building.report",
    "offload.programs.targets": "offload_compiler.building.targets",
    "offload.streams.remote": "offload_partners.executors.remote",
}


class _Alias(Loader):
    def __init__(self, new_name: str) -> None:
        self._new_name = new_name

    def exec_module(self, module: ModuleType) -> None:
        moved = importlib.import_module(self._new_name)
        if hasattr(moved, "__path__"):
            # With the package's own path, its modules would be loaded again under their old names.
            vars(module).update(__path__=[], __getattr__=lambda name: getattr(moved, name))
        else:
            sys.modules[module.__name__] = moved


def alias_for(name: str) -> ModuleSpec | None:
    old = max((old for old in _MOVED if f"{name}.".startswith(f"{old}.")), key=len, default=None)
    if old is None or importlib.util.find_spec(new := _MOVED[old] + name[len(old) :]) is None:
        return None
    return ModuleSpec(name, _Alias(new))
