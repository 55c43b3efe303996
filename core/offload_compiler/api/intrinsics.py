"""The functions that only make sense inside a kernel. The compiler knows them by name."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from offload.errors import LaunchError
from offload_compiler.api.callables import mark_intrinsic

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


def intrinsic(function: F) -> F:
    mark_intrinsic(function, f"offload.{function.__name__}")
    return function


def _outside() -> NoReturn:
    raise LaunchError(
        "this function works only inside a running kernel; launch one with "
        "kernel.over(shape)(...), and set OFFLOAD_INTERPRET=1 to step through it"
    )


@intrinsic
def global_id(axis: int = 0) -> int:
    """The work-item's index along an axis of the launch's shape."""
    _outside()


@intrinsic
def global_size(axis: int = 0) -> int:
    """The launch's shape along an axis, as it was given."""
    _outside()


@intrinsic
def local_id(axis: int = 0) -> int:
    """The work-item's index within its group."""
    _outside()


@intrinsic
def group_id(axis: int = 0) -> int:
    """The index of the work-item's group."""
    _outside()


@intrinsic
def group_size(axis: int = 0) -> int:
    """The size of a group along an axis: a compile-time constant."""
    _outside()


@intrinsic
def group_count(axis: int = 0) -> int:
    """The number of groups along an axis."""
    _outside()


@intrinsic
def shared(shape: int | tuple[int, ...], dtype: Any) -> Any:
    """An array for each group. Its elements start out unset.

    With a length of 0 it is all the memory that the launch asks for with `shared_bytes`.
    """
    _outside()


@intrinsic
def private(shape: int | tuple[int, ...], dtype: Any) -> Any:
    """An array for each work-item. Its elements start out unset."""
    _outside()


@intrinsic
def barrier() -> None:
    """Wait for the whole group, whose writes are then visible to it."""
    _outside()


@intrinsic
def fence() -> None:
    """The whole device sees this work-item's earlier writes before its later ones."""
    _outside()


@intrinsic
def atomic_add(array: Any, index: Any, value: Any) -> Any:
    """Add to an element, and return its old value."""
    _outside()


@intrinsic
def atomic_min(array: Any, index: Any, value: Any) -> Any:
    """Lower an element to `value`, and return its old value."""
    _outside()


@intrinsic
def atomic_max(array: Any, index: Any, value: Any) -> Any:
    """Raise an element to `value`, and return its old value."""
    _outside()


@intrinsic
def atomic_and(array: Any, index: Any, value: Any) -> Any:
    """Bitwise and into an element, and return its old value."""
    _outside()


@intrinsic
def atomic_or(array: Any, index: Any, value: Any) -> Any:
    """Bitwise or into an element, and return its old value."""
    _outside()


@intrinsic
def atomic_xor(array: Any, index: Any, value: Any) -> Any:
    """Bitwise exclusive or into an element, and return its old value."""
    _outside()


@intrinsic
def atomic_exchange(array: Any, index: Any, value: Any) -> Any:
    """Replace an element, and return its old value."""
    _outside()


@intrinsic
def atomic_cas(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Replace an element if it has the bits of `expected`, and return its old value."""
    _outside()


@intrinsic
def group_sum(v: T) -> T:
    """The sum over the group, in one fixed order."""
    _outside()


@intrinsic
def group_min(v: T) -> T:
    """The least over the group."""
    _outside()


@intrinsic
def group_max(v: T) -> T:
    """The greatest over the group."""
    _outside()


@intrinsic
def group_scan(v: T) -> T:
    """The sum over this work-item and those before it in the group."""
    _outside()


@intrinsic
def group_sort(keys: Any, values: Any = None) -> None:
    """Sort shared arrays in place, by key and then by value. The whole group calls it."""
    _outside()


@intrinsic
def lane_id() -> int:
    """The work-item's index within its subgroup."""
    _outside()


@intrinsic
def subgroup_size() -> int:
    """The lanes in a warp, a wavefront or a host vector."""
    _outside()


@intrinsic
def shuffle(v: T, lane: Any) -> T:
    """The `v` of another lane of the subgroup, which must be making the same call."""
    _outside()


@intrinsic
def ballot(p: Any) -> Any:
    """A uint64 with a bit set for each lane that makes this call with a true `p`."""
    _outside()


@intrinsic
def host_call(name: str, *scalars: Any) -> None:
    """Post a call to the function registered with `Platform.on_call`. It runs by the next wait."""
    _outside()


@intrinsic
def matched_argument(subject: Any, kind: Any, position: int) -> Any:
    """What a positional part of a class pattern is matched against."""
    names = getattr(kind, "__match_args__", None)
    return subject if names is None else getattr(subject, names[position])


@intrinsic
def matched_items(subject: Any) -> Any:
    """What the parts of a sequence pattern are matched against."""
    return subject if isinstance(subject, list) else tuple(subject)
