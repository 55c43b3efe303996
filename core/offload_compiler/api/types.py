"""Types for annotations and conversions. The scalar ones are NumPy's own."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar, overload

import numpy as np

c64 = np.complex64
c128 = np.complex128
f16 = np.float16
f32 = np.float32
f64 = np.float64
i8 = np.int8
i16 = np.int16
i32 = np.int32
i64 = np.int64
u8 = np.uint8
u16 = np.uint16
u32 = np.uint32
u64 = np.uint64

T = TypeVar("T")

if TYPE_CHECKING:
    Index = int | np.integer[Any]
    Element = TypeVar("Element", covariant=True)

    # Protocols, so that a launch may be given NumPy's arrays or another library's.
    class ArrayAnnotation(Protocol[Element]):
        @property
        def ndim(self) -> int: ...
        @property
        def shape(self) -> tuple[int, ...]: ...
        @property
        def size(self) -> Any: ...
        @property
        def dtype(self) -> Any: ...
        def __array__(self) -> np.ndarray[Any, np.dtype[Element]]: ...  # type: ignore[type-var]
        def __len__(self) -> int: ...
        def __iter__(self) -> Iterator[Any]: ...
        def __setitem__(self, key: Any, value: Any, /) -> None: ...

    class Array1D(ArrayAnnotation[Element], Protocol[Element]):
        @overload
        def __getitem__(self, key: np.ndarray[Any, Any], /) -> Any: ...
        @overload
        def __getitem__(self, key: Index, /) -> Element: ...
        @overload
        def __getitem__(self, key: Any, /) -> Any: ...

    class Array2D(ArrayAnnotation[Element], Protocol[Element]):
        @overload
        def __getitem__(self, key: np.ndarray[Any, Any], /) -> Any: ...
        @overload
        def __getitem__(self, key: tuple[Index, Index], /) -> Element: ...
        @overload
        def __getitem__(self, key: Any, /) -> Any: ...

    class Array3D(ArrayAnnotation[Element], Protocol[Element]):
        @overload
        def __getitem__(self, key: np.ndarray[Any, Any], /) -> Any: ...
        @overload
        def __getitem__(self, key: tuple[Index, Index, Index], /) -> Element: ...
        @overload
        def __getitem__(self, key: Any, /) -> Any: ...

    class Array4D(ArrayAnnotation[Element], Protocol[Element]):
        @overload
        def __getitem__(self, key: np.ndarray[Any, Any], /) -> Any: ...
        @overload
        def __getitem__(self, key: tuple[Index, Index, Index, Index], /) -> Element: ...
        @overload
        def __getitem__(self, key: Any, /) -> Any: ...

else:

    class ArrayAnnotation(Generic[T]):
        ndim: ClassVar[int]

    class Array1D(ArrayAnnotation[T]):
        """An array argument with one axis: `Array1D[ol.f32]`."""

        ndim = 1

    class Array2D(ArrayAnnotation[T]):
        """An array argument with two axes."""

        ndim = 2

    class Array3D(ArrayAnnotation[T]):
        """An array argument with three axes."""

        ndim = 3

    class Array4D(ArrayAnnotation[T]):
        """An array argument with four axes."""

        ndim = 4
