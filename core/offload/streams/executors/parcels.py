"""A value on its way back from a worker. One that cannot be pickled spoils no other."""

import contextlib
import pickle
import sys
import traceback
from typing import Any, NamedTuple

from offload.errors import LaunchError, describe


class Parcel(NamedTuple):
    """It is pickled only if the executor does so, which one of threads does not."""

    value: Any
    error: BaseException | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        error = self.error
        if error is None:
            try:
                return _open_value, (_dumps(self.value),)
            except Exception as raised:
                error = _not_picklable(raised)
        forms = []
        for form in (error, (type(error), error.args, vars(error)), (type(error), error.args, {})):
            with contextlib.suppress(Exception):
                forms.append(_dumps(form))
        return _open_error, (forms, describe(error), "".join(traceback.format_exception(error)))


def _dumps(value: Any) -> bytes:
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except Exception:
        # dask sends a script's classes by value, and only cloudpickle can send them back.
        return bytes(sys.modules.get("cloudpickle", pickle).dumps(value))


def _not_picklable(error: Exception) -> LaunchError:
    return LaunchError(
        f"a result cannot leave its worker, since pickle raised {describe(error)}; "
        "return plain data, such as NumPy's arrays"
    )


def _open_value(data: bytes) -> Parcel:
    try:
        return Parcel(pickle.loads(data))
    except Exception as error:
        return Parcel(None, _not_picklable(error))


def _open_error(forms: list[bytes], description: str, trace: str) -> Parcel:
    """Pickle calls an exception's class with its `args`, which few `__init__`s of users take."""
    error: BaseException = RuntimeError(description)
    for form in forms:
        with contextlib.suppress(Exception):
            if isinstance(found := pickle.loads(form), tuple):
                kind, args, attributes = found
                found = kind.__new__(kind)
                found.args = args
                vars(found).update(attributes)
            if describe(found) == description:
                error = found
                break
    with contextlib.suppress(AttributeError):  # a frozen dataclass
        error.__cause__ = RuntimeError(f"on the worker:\n{trace}")
    return Parcel(None, error)
