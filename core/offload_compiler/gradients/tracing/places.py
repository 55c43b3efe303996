"""Where a function's regions and formulas run, under a gradient."""

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from offload.errors import GradientError
from offload.runtime.device import Device
from offload.runtime.host_arrays import HostArray
from offload.runtime.selection import device as find_device
from offload_compiler.api.kernel import Kernel
from offload_compiler.gradients.differentiating import Differentiating
from offload_compiler.gradients.levels import NO_KEYWORDS, PLAIN, current
from offload_compiler.gradients.tracing.following import tool
from offload_compiler.gradients.tracing.launches import captured
from offload_compiler.gradients.tracing.scopes import here
from offload_compiler.gradients.tracing.sites import Site
from offload_compiler.jit.inputs import Values
from offload_compiler.jit.places import Place
from offload_compiler.jit.shadows import PLAIN_CLASSES, arrays_in
from offload_compiler.jit.widths import Widths

_WIDE_STEP = 2048
"""An adjoint within one kernel must log what each step overwrites, so it repays launches sooner."""


class Recording(Place):
    """For one site. Its launches are those of formulas; a region's take another way."""

    takes_shortcuts, records = False, True

    def __init__(self, device: Device, site: Site) -> None:
        super().__init__(device)
        self.site = site

    def is_wide(self, widths: Widths) -> bool:
        return super().is_wide(widths) or max(widths.loop, widths.arrays) >= _WIDE_STEP

    def run_in_parallel(
        self, kernel: Kernel, shape: tuple[int, ...], own: Sequence[Any], values: Sequence[Any]
    ) -> None:
        launcher = kernel.over(shape, on="host")  # a formula's arrays are NumPy's
        (current() or PLAIN).launch(launcher, (*own, *values), NO_KEYWORDS, self.site)

    def column(self, numbers: Collection[Any], kind: type) -> HostArray:
        if any(map((current() or PLAIN).is_active, numbers)):
            return self.site.callee(np.array)(list(numbers), kind)  # type: ignore[no-any-return]
        return super().column(numbers, kind)

    def copy(self, array: HostArray) -> HostArray:
        return self.site.callee(array.copy)("K")  # type: ignore[no-any-return]

    def at(self, holder: Any) -> Any:
        return Items(self.site, holder)


class Items:
    """Stands for a holder whose items are assigned or deleted."""

    __slots__ = ("_holder", "_site")

    def __init__(self, site: Site, holder: Any) -> None:
        self._site, self._holder = site, holder

    def __setitem__(self, key: Any, value: Any) -> None:
        self._site.callee(operator.setitem)(self._holder, key, value)

    def __delitem__(self, key: Any) -> None:
        self._site.callee(operator.delitem)(self._holder, key)


@tool
def place(site: Site) -> Recording:
    scope = here.scope
    if (device := scope.device) is None:
        device = scope.device = find_device()
    if (found := site.places.get(device)) is None:
        site.places = {device: (found := Recording(device, site))}
    return found


class Launching:
    """Stands for a place, so that a launch's own way of taking its results still serves."""

    widest_float, keeps_arrays = np.float64, False

    def __init__(self, launch: Callable[..., None]) -> None:
        self.run_in_parallel = launch

    def run_in_order(self, kernel: Kernel, own: Sequence[Any], values: Sequence[Any]) -> None:
        self.run_in_parallel(kernel, 1, own, values)


def device_for(place: Place, values: Values, *, is_in_order: bool) -> Any:
    if not PLAIN_CLASSES.issuperset(map(type, values)):
        for array in arrays_in(values):
            return array.device
    return find_device("host") if is_in_order else place.device


def record(place: Recording, launcher: Any, args: Sequence[Any]) -> None:
    """A refusal comes before any effect, so that Python can run the region instead."""
    current().launch(launcher, tuple(args), {}, place.site, eager=True)


def check_captures(level: Differentiating, kernel: Kernel, values: Sequence[Any]) -> None:
    if captured(level, kernel, values):
        raise GradientError("a helper takes from around it a value that the gradient depends on")
