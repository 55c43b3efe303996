"""What the streams' `end()` returned, whole, as JSON or as NumPy's .npz."""

import dataclasses
import io
import json
import os
import pickle
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Set
from typing import Any

import numpy as np

from offload.cli.files import write_whole
from offload.errors import UsageError
from offload.streams import Report


def check_output(path: str, stream_class: Any) -> None:
    """Before the run, and not after hours of it."""
    if not path.lower().endswith((".npz", ".json")):
        raise UsageError(f"cannot tell the format of {path}; end its name in .npz or .json")
    if os.path.isdir(path) or not os.access(os.path.dirname(os.path.realpath(path)), os.W_OK):
        raise UsageError(f"cannot write {path}; name a file in a folder that you can write to")
    if not hasattr(stream_class, "end"):
        raise UsageError(f"-o saves what end() returns; give {stream_class.__name__} that method")


def save(path: str, report: Report, *, is_partial: bool) -> None:
    if is_partial and not report.events:
        return  # an earlier run's file is worth more
    name, value = ("ends", report.ends) if report.merged is None else ("merged", report.merged)
    if report.merged is not None and report.ends:  # a merge failed
        name, value = "", {"merged": report.merged, "ends": report.ends}
    try:
        is_json = path.lower().endswith(".json")
        write_whole(path, json.dumps(for_json(value)).encode() if is_json else _npz(name, value))
    except Exception as error:
        problem = error if isinstance(error, UsageError) else f"cannot write {path}: {error}"
        raise UsageError(f"{problem}; {_rescue(value)}") from None
    if is_partial:
        print(f"offload: the run ended early; {path} has the results so far", file=sys.stderr)


def _rescue(value: Any) -> str:
    try:
        with tempfile.NamedTemporaryFile(prefix="offload-", suffix=".pickle", delete=False) as file:
            pickle.dump(value, file)
    except Exception as error:
        return f"nor can the results be pickled: {error}"
    return f"the results are in {file.name}"


def _refuse(value: Any) -> Any:
    raise TypeError(f"end() may return numbers, text and arrays, but no {type(value).__name__}")


def _opened(value: Any) -> Any:
    """As a dict, a list or an array, if it is like one."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        named = {str(key): item for key, item in value.items()}
        return named if len(named) == len(value) else {repr(k): v for k, v in value.items()}
    if isinstance(value, list | tuple | Set | range):
        return list(value)
    if not hasattr(value, "__array__") or isinstance(value, np.ndarray):
        return value
    return np.asarray(value.numpy() if hasattr(value, "numpy") else value)


def for_json(value: Any, otherwise: Callable[[Any], Any] = _refuse) -> Any:
    if isinstance(value := _opened(value), np.ndarray):
        if value.dtype.kind in "biuf" and value.dtype != np.longdouble:
            return value.tolist()
        if value.dtype.kind in "fMm":  # Python has no such types
            return value.astype(str).tolist()
        return for_json(value.tolist(), otherwise)
    if isinstance(value, dict):
        return {key: for_json(item, otherwise) for key, item in value.items()}
    if isinstance(value, list | complex):
        items = value if isinstance(value, list) else (value.real, value.imag)
        return [for_json(item, otherwise) for item in items]
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        return value if isinstance(value, str | int | float | None) else otherwise(value)


def _npz(name: str, value: Any) -> bytes:
    arrays, data = (
        list(_arrays("" if isinstance(_opened(value), dict) else name, value)),
        io.BytesIO(),
    )
    if len(dict(arrays)) < len(arrays):
        raise ValueError("two results would have one name; leave / out of the keys")
    with zipfile.ZipFile(data, "w") as archive:  # np.savez keeps some names for itself
        for key, array in arrays:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)
    return data.getvalue()


def _arrays(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Each is named by the keys and positions that lead to it."""
    if isinstance(value := _opened(value), np.ma.MaskedArray):
        value = {"data": value.data, "mask": np.ma.getmaskarray(value)}
    if isinstance(value, list) and not all(
        isinstance(item, float | int | np.number) for item in value
    ):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _arrays(f"{path}/{key}" if path else key, item)
    elif value is not None:
        yield path, _refuse(value) if np.asarray(value).dtype.hasobject else value
