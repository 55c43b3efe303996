"""The memory that a program shares with a library: that one's variables, and bare addresses."""

from typing import Any

import numpy as np

from offload_compiler.gradients import levels
from offload_compiler.gradients.tracing.libraries import FOREIGN
from offload_compiler.gradients.tracing.reach import Reach
from offload_compiler.gradients.tracing.scopes import here
from offload_compiler.gradients.tracing.sites import Site
from offload_compiler.gradients.tracing.watches import Watch, holds_floats

_CURE = "give a function that uses the library a rule with ol.custom_vjp"


def _watch(site: Site, what: str, given: Any, library: str) -> Watch:
    why = f"the gradient would go through {what}", _CURE
    return Watch(levels.current(), site, why, [given], libraries=[library])


def from_library(site: Site, holder: Any, name: str, value: Any) -> Any:
    """The value of an attribute, which may be a variable of a library's."""
    scope, level = here.scope, levels.current()
    is_array = type(value) is np.ndarray and holds_floats(value)
    if not (is_array or type(value) in levels.NUMBERS):
        return value
    if (library := scope.library_behind(holder)) is None:
        return value
    if is_array and not value.flags.owndata:
        scope.libraries[library].share(value)
    if library not in scope.libraries or level.is_active(value):
        return value
    watch = _watch(site, f"a library's variable {name}", None, library)
    return value if scope.libraries[library].token is None else watch.taint(value, fresh=True)


def to_library(site: Site, holder: Any, name: str, value: Any) -> None:
    if (library := here.scope.library_behind(holder)) is not None:
        _watch(site, f"a library's variable {name}", value, library).tell_libraries()


def expose(site: Site, holder: Any) -> None:
    """The address of its array is taken as an integer, which any foreign function may be given."""
    for array in filter(holds_floats, Reach(here.scope, [holder]).arrays):
        if isinstance(array, np.ndarray):
            here.scope.libraries[FOREIGN].share(array)
    if site.reached([holder]):
        _watch(site, "the address of an array", holder, FOREIGN).tell_libraries()
