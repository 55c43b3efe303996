"""Whether a program is still loaded, for the kernels that were taken from it."""

from collections.abc import Callable

from offload.errors import LaunchError


class Residence:
    def __init__(self, name: str) -> None:
        self._name, self._is_loaded = name, True
        self._callbacks: list[Callable[[], None]] = []

    def check(self) -> None:
        if not self._is_loaded:
            raise LaunchError(f"{self._name} has been unloaded; load it again with ol.load()")

    def on_end(self, callback: Callable[[], None]) -> None:
        """It lets go of what would keep the driver's module alive."""
        self._callbacks.append(callback)

    def end(self) -> None:
        self._is_loaded = False
        while self._callbacks:
            self._callbacks.pop()()
