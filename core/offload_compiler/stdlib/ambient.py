"""What a region gives to all the helpers that it calls, with no argument of theirs."""

from typing import Any

from offload_compiler.api.callables import mark_intrinsic


def generator(interface: str, engine: str, words: Any, log: Any = None) -> Any:
    """It has the methods of the class that `interface` names. See `draws/engines.py`."""
    raise NotImplementedError


def provide(captured: Any, value: Any) -> None:
    """From here on, `value` stands for that generator, or is the result of that function."""
    raise NotImplementedError


def take_numbas_types(error_model: str, **declared: Any) -> None:
    """For the rest of the kernel. `declared` are the dtypes of some variables."""
    raise NotImplementedError


for _primitive in (generator, provide, take_numbas_types):
    mark_intrinsic(_primitive, f"ambient.{_primitive.__name__}")


def converted_like(sample: Any, number: int) -> Any:
    """Under Numba's types a kernel's own code cannot ask for a class."""
    return type(sample)(number)
