"""What type checkers see of `kernel.over(shape)`: a call with the kernel's own parameters.

A launch takes more than a kernel's annotations say: any number for a number, and an `ol.Array` for
an array. No type maps over parameters, so that is spelled out for each count of them, and allowed
in any place.
"""

from collections.abc import Callable as Fn
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeAlias, TypeVar, overload

if TYPE_CHECKING:
    import numpy as np

    from offload.runtime.array import Array
    from offload.runtime.grids import Occupancy

    P = ParamSpec("P")
    T = TypeVar("T")
    Body = TypeVar("Body", covariant=True)
    A = TypeVar("A")
    B = TypeVar("B")
    C = TypeVar("C")
    D = TypeVar("D")
    E = TypeVar("E")
    F = TypeVar("F")
    G = TypeVar("G")
    H = TypeVar("H")
    J = TypeVar("J")
    K = TypeVar("K")
    L = TypeVar("L")
    M = TypeVar("M")

    To: TypeAlias = T | float | np.number[Any] | Array

    # fmt: off
    class Launcher(Protocol[Body]):
        def occupancy(self, /, *args: Any, **kwargs: Any) -> Occupancy: ...
        @overload
        def __call__(self: "Launcher[Fn[P, Any]]", /, *args: P.args, **named: P.kwargs) -> None: ...
        @overload
        def __call__(self: "Launcher[Fn[[A], Any]]", a: To[A], /) -> None: ...
        @overload
        def __call__(self: "Launcher[Fn[[A, B], Any]]", a: To[A], b: To[B], /) -> None: ...
        @overload
        def __call__(
            self: "Launcher[Fn[[A, B, C], Any]]", a: To[A], b: To[B], c: To[C], /
        ) -> None: ...
        @overload
        def __call__(
            self: "Launcher[Fn[[A, B, C, D], Any]]", a: To[A], b: To[B], c: To[C], d: To[D], /
        ) -> None: ...
        @overload
        def __call__(
            self: "Launcher[Fn[[A, B, C, D, E], Any]]", a: To[A], b: To[B], c: To[C], d: To[D],
            e: To[E], /
        ) -> None: ...
        @overload
        def __call__(
            self: "Launcher[Fn[[A, B, C, D, E, F], Any]]", a: To[A], b: To[B], c: To[C], d: To[D],
            e: To[E], f: To[F], /
        ) -> None: ...
        @overload
        def __call__(
            self: "Launcher[Fn[[A, B, C, D, E, F, G], Any]]", a: To[A], b: To[B], c: To[C],
            d: To[D], e: To[E], f: To[F], g: To[G], /
        ) -> None: ...
        @overload
        def __call__(
            self: "Launcher[Fn[[A, B, C, D, E, F, G, H], Any]]", a: To[A], b: To[B], c: To[C],
            d: To[D], e: To[E], f: To[F], g: To[G], h: To[H], /
        ) -> None: ...
        @overload
        def __call__(
            self: "Launcher[Fn[[A, B, C, D, E, F, G, H, J], Any]]", a: To[A], b: To[B], c: To[C],
            d: To[D], e: To[E], f: To[F], g: To[G], h: To[H], j: To[J], /
        ) -> None: ...
        @overload
        def __call__(
            self: "Launcher[Fn[[A, B, C, D, E, F, G, H, J, K], Any]]", a: To[A], b: To[B], c: To[C],
            d: To[D], e: To[E], f: To[F], g: To[G], h: To[H], j: To[J], k: To[K], /
        ) -> None: ...
        @overload
        def __call__(
            self: "Launcher[Fn[[A, B, C, D, E, F, G, H, J, K, L], Any]]", a: To[A], b: To[B],
            c: To[C], d: To[D], e: To[E], f: To[F], g: To[G], h: To[H], j: To[J], k: To[K],
            l_: To[L], /
        ) -> None: ...
        @overload
        def __call__(
            self: "Launcher[Fn[[A, B, C, D, E, F, G, H, J, K, L, M], Any]]", a: To[A], b: To[B],
            c: To[C], d: To[D], e: To[E], f: To[F], g: To[G], h: To[H], j: To[J], k: To[K],
            l_: To[L], m: To[M], /
        ) -> None: ...
    # fmt: on
