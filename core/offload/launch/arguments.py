"""A call's arguments, split into what the code is compiled for and what it gets at run time."""

import copy
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from offload.backend.target import SMALL, Guard, Parameter
from offload.discovery.adapters import adapter_for
from offload.errors import LaunchError
from offload.launch.signature import (
    COMPLEX,
    Aggregate,
    Annotation,
    Constant,
    Fields,
    Signature,
    class_of,
    contents,
    extra_attributes,
    field_names,
    own_operator,
)
from offload.runtime.host_arrays import in_native_order
from offload.runtime.platform import adopt

MOST_AXES = 8

_NUMBER_CODES = frozenset("?bBhHiIlLqQefd")
_BOOL, _INT, _FLOAT = (Parameter(np.dtype(kind), weak=True) for kind in (bool, int, float))
_SMALL_INT = _INT._replace(small=True)
_INT64 = (-(1 << 63), (1 << 63) - 1)


class Arguments:
    def __init__(
        self,
        kernel_name: str,
        is_constant: Callable[[object], bool] = lambda _: False,
        reads_axisless: bool = False,
    ) -> None:
        """`reads_axisless`: the code is built for scalars, so the host reads arrays of no axes."""
        self._reads_axisless = reads_axisless
        self._is_constant = is_constant
        self._kernel_name = kernel_name
        self.values: list[Any] = []
        """The scalars and arrays, with those inside tuples and dataclasses in their places."""
        self.names: list[str] = []
        self.adapted: dict[int, Any] = {}
        """By position, the other library's value that an adapter made one of them from."""
        self.split: dict[int, Any] = {}
        """By the position of its real part, each number that is passed as a complex one."""
        self.conversions = 0
        """How many numbers an annotation gives another type."""
        self.guards: list[Guard] = []
        """They hold while no record's fields are renamed, which NumPy does in place."""

    def add(
        self, name: str, value: Any, annotation: Annotation | Fields | None = None
    ) -> Signature:
        kind: Any = type(value)
        if (adapter := adapter_for(kind)) is None:
            return self._add(name, value, annotation)
        first, part = len(self.values), self._add(name, adapter.convert(value), annotation)
        self.adapted.update(dict.fromkeys(range(first, len(self.values)), value))
        return part

    def _add(self, name: str, value: Any, annotation: Annotation | Fields | None) -> Signature:
        if isinstance(annotation, Fields):
            return self._fields(name, value, annotation)
        if isinstance(value, np.datetime64 | np.timedelta64):
            parameter, value = Parameter(value.dtype), value.view(np.int64)
        elif isinstance(value, int | float | complex | np.number | np.bool_):
            if isinstance(value, COMPLEX) or (annotation and annotation.is_complex):
                return self._complex(name, value, annotation)
            value = self._fitted(name, value, annotation)
            parameter = self._scalar(name, value)
        elif isinstance(value, np.void):
            return self._add(name, np.asarray(value), annotation)
        elif (array := value if type(value) is np.ndarray else adopt(value)) is not None:
            if self._reads_axisless and not array.shape and not array.dtype.names:
                read = array if isinstance(array, np.ndarray) else array.numpy()
                return self._add(name, read[()], annotation)
            parameter, value = self._array(name, array), array
        elif annotation is not None:
            raise self.refuse(name, f"must be {annotation}, not {type(value).__name__}")
        else:
            return self._other(name, value)
        self.values.append(value)
        self.names.append(name)
        return (
            parameter if annotation is None else self._conform(name, value, parameter, annotation)
        )

    def refuse(self, name: str, problem: str) -> LaunchError:
        return LaunchError(f"the argument {name!r} of {self._kernel_name} {problem}")

    def _complex(self, name: str, value: Any, wanted: Annotation | None) -> Signature:
        self.split[len(self.values)] = value
        if wanted is not None:
            if wanted.dtype is None or not wanted.is_complex:
                raise self.refuse(name, f"must be {wanted}, not {type(value).__name__}")
            self.conversions += np.asarray(value).dtype != wanted.dtype
            value = complex(value) if wanted.weak else wanted.dtype.type(value)
        return Aggregate(type(value), (self.add(name, value.real), self.add(name, value.imag)))

    def _fitted(self, name: str, value: Any, annotation: Annotation | None) -> Any:
        """A Python int past 64 signed bits can only be meant for an annotation that holds it."""
        if not isinstance(value, int) or _INT64[0] <= value <= _INT64[1]:
            return value
        dtype = annotation and annotation.dtype
        if dtype is not None and dtype.kind == "f" and value.bit_length() < 1024:
            return float(value)
        if dtype is not None and dtype == np.uint64 and 0 <= value < 1 << 64:
            return np.uint64(value)
        raise self.refuse(name, f"does not fit 64 signed bits: {value}; pass np.uint64 or a float")

    def _scalar(self, name: str, value: Any) -> Parameter:
        if isinstance(value, np.generic):
            if value.dtype.char not in _NUMBER_CODES:
                raise self.refuse(name, f"is {value.dtype}, which kernels lack; convert it")
            return Parameter(value.dtype)
        if type(value) not in (int, float) and (method := own_operator(value)):
            raise self.refuse(
                name, f"has {method}, which a kernel cannot call; pass a plain number"
            )
        if isinstance(value, float | bool):
            return _FLOAT if isinstance(value, float) else _BOOL
        return _SMALL_INT if -SMALL <= value <= SMALL else _INT

    def _array(self, name: str, value: Any) -> Parameter:
        dtype, shape = in_native_order(value.dtype), value.shape
        if dtype.hasobject or not (dtype.names or dtype.char in _NUMBER_CODES | {*"FDMm"}):
            cure = "pass complex128 instead" if dtype.kind == "c" else "convert it with astype"
            raise self.refuse(name, f"is an array of {dtype}, which kernels lack; {cure}")
        if len(shape) > MOST_AXES:
            raise self.refuse(
                name, f"has {len(shape)} axes, and the limit is {MOST_AXES}; reshape it"
            )
        is_unit = bool(shape) and (value.strides[-1] == dtype.itemsize or shape[-1] <= 1)
        dtype = in_native_order(self._frozen(value.dtype)) if dtype.names else dtype
        return Parameter(dtype, len(shape), False, is_unit, max(shape, default=0) <= SMALL)

    def _frozen(self, dtype: Any) -> Any:
        records = [dtype]
        for record in records:
            self.guards.append(Guard(record, "names", record.names, is_item=False))
            records += [field.base for field, *_ in record.fields.values() if field.base.names]
        return copy.deepcopy(dtype)

    def _fields(self, name: str, value: Any, wanted: Fields) -> Signature:
        names = field_names(type(value))
        if wanted.names is None:
            is_alike = isinstance(value, tuple) and len(value) == len(wanted.items)
        else:
            is_alike = names == wanted.names
        if not is_alike:
            given = type(value).__name__ + (f"({', '.join(names)})" if names else "")
            raise self.refuse(name, f"must be {wanted}, not {given}")
        return self._aggregate(name, value, wanted.items)

    def _aggregate(self, name: str, value: Any, wanted: Iterable[Any]) -> Signature:
        items, fields = contents(value), field_names(type(value))
        names = (
            [f"{name}.{f}" for f in fields]
            if fields
            else [f"{name}[{n}]" for n in range(len(items))]
        )
        parts = [self.add(*each) for each in zip(names, items, wanted, strict=False)]
        return Aggregate(class_of(value), tuple(parts), extra_attributes(value))

    def _other(self, name: str, value: Any) -> Signature:
        if isinstance(value, tuple) or field_names(type(value)) is not None:
            return self._aggregate(name, value, itertools.repeat(None))
        if self._is_constant(value):
            is_record = isinstance(value, np.dtype) and value.names
            return Constant(self._frozen(value) if is_record else value)
        cure = "pass numbers, arrays, tuples, NamedTuples, frozen dataclasses or functions"
        if isinstance(value, list):
            cure = "convert it with np.array() or tuple()"
        elif type(value).__module__.startswith("numpy.random"):
            cure = "pass a seed, for ol.random_uniform() or ol.random_normal()"
        elif hasattr(value, "__dataclass_fields__"):
            cure = "declare it with @dataclass(frozen=True)"
        raise self.refuse(name, f"is a {type(value).__name__}, which a kernel cannot take; {cure}")

    def _conform(self, name: str, value: Any, given: Parameter, wanted: Annotation) -> Parameter:
        if given.rank == 0 and wanted.rank is None and wanted.dtype is not None:
            return self._conform_axisless(name, given, wanted, wanted.dtype)
        is_array = given.rank is not None
        has_other_dtype = wanted.dtype is not None and wanted.dtype != given.dtype
        if given.rank != wanted.rank or (
            (is_array or given.dtype.kind in "Mm") and has_other_dtype
        ):
            actual = Annotation(given.dtype, given.rank, given.weak)
            raise self.refuse(name, f"must be {wanted}, not {actual}")
        if is_array or wanted.dtype is None:
            return given
        if wanted.dtype.char not in _NUMBER_CODES:
            raise self.refuse(name, f"is annotated as {wanted}, which kernels lack")
        self.conversions += has_other_dtype
        converted = given._replace(becomes=(wanted.dtype, wanted.weak))
        if wanted.dtype.kind != "f":
            low, high = accepted_integers(converted._replace(small=False))
            if given.dtype.kind == "f" or not low <= int(value) <= high:
                raise self.refuse(name, f"must be {wanted}, which cannot hold {value!r}")
        return converted

    def _conform_axisless(
        self, name: str, given: Parameter, wanted: Annotation, dtype: np.dtype[Any]
    ) -> Parameter:
        """Its value is not known here, so the annotation must hold any of its dtype."""
        if given.dtype == dtype and dtype.char not in _NUMBER_CODES:
            return given
        are_real = {given.dtype.char, dtype.char} <= _NUMBER_CODES
        if not (are_real and (dtype.kind == "f" or np.can_cast(given.dtype, dtype))):
            raise self.refuse(name, f"must be {wanted}, not {given.dtype}; convert it with astype")
        return given._replace(becomes=(dtype, wanted.weak))


def accepted_integers(parameter: Parameter) -> tuple[int, int]:
    """The least and the greatest value for which a scalar parameter's code is right."""
    low, high = (-SMALL, SMALL) if parameter.small else _INT64
    if parameter.becomes is not None and (dtype := parameter.becomes[0]).kind != "f":
        least, greatest = (
            (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
        return max(low, least), min(high, greatest) if parameter.small else greatest
    return low, high
