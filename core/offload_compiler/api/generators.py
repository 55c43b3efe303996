"""Which objects are generators of random numbers, and which callables draw from one."""

import sys
import types
from typing import Any

_CLASSES = {("numpy", "Generator"), ("numpy", "RandomState"), ("random", "Random")}


def is_generator(value: object) -> bool:
    """A subclass is none, since it may draw in its own way."""
    kind = type(value)
    return (str(kind.__module__).partition(".")[0], kind.__name__) in _CLASSES


def as_draw(value: Any) -> tuple[Any, str] | None:
    """The generator and the name of its method, for such as `np.random.normal`."""
    if isinstance(value, types.MethodType | types.BuiltinMethodType):
        return (value.__self__, value.__name__) if is_generator(value.__self__) else None
    module = sys.modules.get("numpy.random")
    is_seed = module is not None and value is getattr(module, "seed", module)
    return (module.random.__self__, "seed") if module and is_seed else None
