"""Step 1: importing one plugin's light module, and calling its hooks and no other's."""

import functools
import importlib
import threading
from types import ModuleType
from typing import Any

import pluggy

from offload import system
from offload.backend import hooks
from offload.discovery.manifests import INTERFACE_VERSION, Manifest, discover
from offload.errors import BackendError, describe
from offload.trace import log, traced

_lock = threading.RLock()


class Plugin:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.name = manifest.name
        self.failure: str | None = None
        self.cause: BaseException | None = None
        self._hooks: pluggy.HookRelay | None = None
        if manifest.interface != INTERFACE_VERSION:
            older = "the plugin" if manifest.interface < INTERFACE_VERSION else "offload"
            self.failure = (
                f"it was written for plugin interface v{manifest.interface}, and this offload "
                f"has v{INTERFACE_VERSION}; upgrade {older}"
            )

    @property
    def loaded(self) -> bool:
        return self._hooks is not None

    def call(self, hook: str, **arguments: Any) -> Any:
        """The hook's result, or None if the plugin lacks it. Imports the plugin first."""
        return getattr(self._hooks or self._load_once(), hook)(**arguments)

    def fail(self, doing: str, cause: BaseException) -> None:
        """Give the plugin up for the rest of the process."""
        self.failure, self.cause = f"{doing} raised {describe(cause)}", cause

    def error(self) -> BackendError:
        error = BackendError(f"the {self.name} backend is broken: {self.failure}")
        error.__cause__ = self.cause
        return error

    def _load_once(self) -> pluggy.HookRelay:
        with _lock:
            if self._hooks is None and self.failure is None:
                try:
                    self._hooks = _relay(_import(self.manifest.module))
                except (Exception, SystemExit) as error:
                    self.fail(f"importing {self.manifest.module}", error)
            if self._hooks is None:
                raise self.error()
            return self._hooks


@traced("import_plugin")
def _import(name: str) -> ModuleType:
    log("importing the plugin %s", name)
    return importlib.import_module(name)


def _relay(module: ModuleType) -> pluggy.HookRelay:
    # A manager for each plugin: a call cannot reach another, nor a bad one spoil the rest.
    manager = pluggy.PluginManager(hooks.PROJECT)
    manager.add_hookspecs(hooks)
    manager.register(module)
    manager.check_pending()
    return manager.hook


@functools.cache
def _installed() -> dict[str, Plugin]:
    return {manifest.name: Plugin(manifest) for manifest in discover()}


def installed() -> dict[str, Plugin]:
    """Every installed plugin by name, in order of preference."""
    with _lock:
        return _installed()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


system.at_fork(after_in_child=_renew_lock)
