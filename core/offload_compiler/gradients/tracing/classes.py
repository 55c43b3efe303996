"""Making an instance of one of the user's classes."""

import functools
import types
from typing import Any

from offload_compiler.gradients.levels import current
from offload_compiler.gradients.tracing import members
from offload_compiler.gradients.tracing.calls import callee, is_traceable, way_for
from offload_compiler.gradients.tracing.scopes import here
from offload_compiler.gradients.tracing.sites import Site
from offload_compiler.gradients.tracing.watches import Watch

_OF_A_FACTORY = (
    "the gradient would go through a field's default_factory",
    "pass the field's value, or set it in __post_init__",
)


def _is_generated(function: Any) -> bool:
    return type(function) is types.FunctionType and function.__code__.co_filename == "<string>"


@way_for(type)
def _of_class(site: Site, kind: Any) -> Any:
    if type(kind).__call__ is not type.__call__:
        return None
    if (
        hasattr(kind, "_fields")
        and _is_generated(kind.__new__)
        and kind.__init__ is object.__init__
    ):
        return kind
    if issubclass(kind, BaseException) and not is_traceable(kind.__init__):
        return kind
    is_own = here.scope.owns(str(kind.__module__)) or is_traceable(kind.__init__)
    return functools.partial(_instance, site, kind) if is_own else None


def _instance(site: Site, kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    if kind.__new__ is object.__new__:
        if kind.__init__ is object.__init__:
            return kind(*args, **kwargs)
        instance = object.__new__(kind)
    else:
        instance = callee(site, kind.__new__)(kind, *args, **kwargs)
    if not isinstance(instance, kind) or (initialise := type(instance).__init__) is object.__init__:
        return instance
    callee(site, initialise)(instance, *args, **kwargs)
    return instance


class _Fields:
    """Takes the place of `self` in the `__init__` that a dataclass was given."""

    def __post_init__(self, *args: Any) -> None:
        vars(self)["__post_init__"] = args


def _initialiser(site: Site, function: Any) -> Any:

    def initialise(instance: Any, /, *args: Any, **kwargs: Any) -> None:
        watch = Watch(current(), site, _OF_A_FACTORY, [function])
        function(fields := _Fields(), *args, **kwargs)
        later, given = (
            vars(fields).pop("__post_init__", None),
            {*map(id, (*args, *kwargs.values()))},
        )
        is_frozen = instance.__dataclass_params__.frozen
        store = members.set_plain_attribute if is_frozen else members.set_attribute
        for name, value in vars(fields).items():
            store(site, instance, name, value if id(value) in given else watch.result(value))
        if later is not None:
            callee(site, instance.__post_init__)(*later)

    return initialise


@way_for(types.FunctionType)
def _of_generated(site: Site, function: Any) -> Any:
    if not _is_generated(function):
        return None
    if function.__globals__.get("__name__", "").startswith("namedtuple_"):
        return function
    is_made = function.__name__ == "__init__" and "__create_fn__" in function.__code__.co_qualname
    return _initialiser(site, function) if is_made else None
