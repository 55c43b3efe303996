"""Platforms. Step 2 of laziness: a driver is initialised when its devices are needed."""

import os
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from offload.backend import Driver, Unavailable
from offload.discovery.adapters import adapter_for
from offload.discovery.registry import Plugin, installed
from offload.errors import LaunchError, NoDeviceError
from offload.runtime import partners
from offload.runtime import session as sessions
from offload.runtime.array import Array
from offload.runtime.device import Device
from offload.runtime.host_arrays import HostArray, as_host_array
from offload.runtime.session import Session
from offload.runtime.state import DeviceState
from offload.settings import read_settings
from offload.trace import log, traced


class Platform:
    """An installed backend. Found with `ol.platforms()`."""

    def __init__(self, state: "PlatformState") -> None:
        self._state = state

    @property
    def name(self) -> str:
        return self._state.name

    @property
    def state(self) -> str:
        """One of "idle", "loaded", "ready", "absent", "failed" and "excluded"."""
        return self._state.status()[0]

    @property
    def reason(self) -> str | None:
        """Why the platform is absent, failed or excluded."""
        return self._state.status()[1]

    @property
    def vendor(self) -> str | None:
        """Who makes its devices, if its driver tells. Initialises the platform."""
        return self._detail("vendor")

    @property
    def version(self) -> str | None:
        """Its driver's, if that tells. Initialises the platform."""
        return self._detail("driver_version")

    def _detail(self, key: str) -> str | None:
        values = (str(device.info[key]) for device in self.devices() if device.info.get(key))
        return ", ".join(dict.fromkeys(values)) or None

    @traced("Platform.devices")
    def devices(self) -> list[Device]:
        """Initialise the platform and list its devices. Raises if it cannot start."""
        devices = self._state.start(sessions.current())
        return [device.public for device in devices if not device.description.named_only]

    @traced("Platform.on_call")
    def on_call(self, name: str, fn: Callable[..., object]) -> None:
        """Register what `ol.host_call(name, ...)` runs here. Initialises the platform."""
        if not isinstance(name, str) or not callable(fn):
            raise LaunchError(f"on_call() takes a name and a function, not {name!r} and {fn!r}")
        self._state.start(sessions.current())
        self._state.host_functions[name] = fn

    def __repr__(self) -> str:
        return repr(self._state)


class PlatformState:
    """A backend as the runtime sees it."""

    def __init__(self, plugin: Plugin) -> None:
        self.plugin, self.name = plugin, plugin.name
        self.public = Platform(self)
        self.devices: dict[Session, list[DeviceState]] = {}
        self.host_functions: dict[str, Callable[..., object]] = {}
        self.has_warned = False
        self._absence: str | None = None
        self._driver_processes: weakref.WeakKeyDictionary[Driver, int] = weakref.WeakKeyDictionary()

    def adopt(self, value: Any) -> Array | HostArray | None:
        return adopt(value)

    def status(self) -> tuple[str, str | None]:
        session = sessions.active()
        excluded = session.excluded if session else sessions.excluded_by_settings(read_settings())
        if self.name in excluded:
            return "excluded", f"excluded by {excluded[self.name]}"
        if self.plugin.failure is not None:
            return "failed", self.plugin.failure
        if self._absence is not None:
            return "absent", self._absence
        if session in self.devices:
            return "ready", None
        return "loaded" if self.plugin.loaded else "idle", None

    def start(self, session: Session) -> list[DeviceState]:
        if (devices := self.devices.get(session)) is not None:
            return devices
        with session.lock:
            session.check_open(self)
            if session not in self.devices:
                self._check_usable(session)
                self._initialise(session)
                self._check_usable(session)
            return self.devices[session]

    def probe(self, session: Session) -> Sequence[str] | None:
        """The architectures that the machine's files show, or None if they do not tell."""
        with session.lock:
            self._check_usable(session)
            architectures: Sequence[str] | None = None
            try:
                architectures = self.plugin.call("offload_probe", root=Path("/"))
            except (Exception, SystemExit) as error:
                self._give_up("probing for hardware", error)
            self._check_usable(session)
            return architectures

    def _check_usable(self, session: Session) -> None:
        if self.name in session.excluded:
            by = session.excluded[self.name]
            raise NoDeviceError(f"the {self.name} backend is excluded by {by}; add it there")
        if self.plugin.failure is not None:
            raise self.plugin.error()
        if self._absence is not None:
            raise NoDeviceError(f"the {self.name} backend has no device here: {self._absence}")

    @traced("initialise_platform")
    def _initialise(self, session: Session) -> None:
        self.probe(session)
        try:
            driver = self.plugin.call("offload_driver", settings=session.settings)
            if not isinstance(driver, Driver):
                raise TypeError(f"its offload_driver hook gave {driver!r}, and not a Driver")
            self._driver_processes[driver] = os.getpid()
            session.on_close(self.name, lambda: self._stop(session, driver))
            if not (descriptions := driver.devices()):
                raise Unavailable("its driver found none")
            states = [DeviceState(self, session, driver, *pair) for pair in enumerate(descriptions)]
            for state in states:
                Device(self.public, state)
            self.devices[session] = states
        except (Exception, SystemExit) as error:
            self._give_up("initialising it", error)
        else:
            log("%s is ready, with %s", self.name, self.devices[session])

    def _give_up(self, doing: str, error: BaseException) -> None:
        log("%s is given up, after %s: %s", self.name, doing, error)
        if isinstance(error, Unavailable):
            self._absence = str(error)
        elif self.plugin.failure is None:
            self.plugin.fail(doing, error)

    @traced("shut_down_platform")
    def _stop(self, session: Session, driver: Driver) -> None:
        self.devices.pop(session, None)
        if self.works_here(driver):
            driver.close()

    def works_here(self, driver: Driver) -> bool:
        return driver.survives_fork or self._driver_processes[driver] == os.getpid()

    def __repr__(self) -> str:
        return f"<Platform {self.name}>"


_platforms: dict[Plugin, PlatformState] = {}


def platform_of(plugin: Plugin) -> PlatformState:
    return _platforms.get(plugin) or _platforms.setdefault(plugin, PlatformState(plugin))


def platforms() -> list[Platform]:
    """Every installed backend, from metadata alone: none is imported."""
    return [platform_of(plugin).public for plugin in installed().values()]


def adopt(value: Any) -> Array | HostArray | None:
    """Any library's array, with no copy: as NumPy's if the host holds it. None if it is none."""
    kind: Any = type(value)
    if (adapter := adapter_for(kind)) is not None:
        value = adapter.convert(value)
    if isinstance(value, Array):
        return value
    if (plugin := partners.plugin_for(value)) is None:
        return as_host_array(value)
    return partners.borrow(value, platform_of(plugin).start(sessions.current()))
