"""Containers such as those of pandas, xarray, dask and Awkward, which apply ufuncs themselves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from offload.errors import LaunchError


class _StandIn:
    """What `__array_ufunc__` gets. pandas would take a function named `add` for its own `+`."""

    def __init__(self, ufunc: Any, nin: int, nout: int, signature: str | None, on: Any) -> None:
        self._ufunc, self._on = ufunc, on
        self.nin, self.nout, self.nargs, self.signature = nin, nout, nin + nout, signature
        self.__name__ = f"offload.{ufunc.__name__}"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._ufunc(*args, **kwargs, on=self._on)


def overrides(value: Any) -> bool:
    """A plain array that DLPack can reach is ours to compute with, as CuPy's is.

    Awkward's arrays export DLPack too, but have a layout around their numbers.
    """
    kind = type(value)
    if isinstance(value, np.ndarray) or getattr(kind, "__array_ufunc__", None) is None:
        return False
    return hasattr(kind, "layout") or not hasattr(kind, "__dlpack__")


def delegate(ufunc: Any, args: Sequence[Any], nout: int, out: Any, on: Any) -> Any:
    options = {} if out is None else {"out": out if isinstance(out, tuple) else (out,)}
    # dask gives several results only for a ufunc with a signature, which the others refuse.
    spelled = ufunc.signature or ",".join(["()"] * len(args)) + "->" + ",".join(["()"] * nout)
    for signature in dict.fromkeys([ufunc.signature, spelled]):
        stand_in = _StandIn(ufunc, len(args), nout, signature, on)
        for value in filter(overrides, args):
            result = type(value).__array_ufunc__(value, stand_in, "__call__", *args, **options)
            if result is not NotImplemented:
                return result
    kinds = " and ".join(type(value).__name__ for value in args)
    raise LaunchError(f"{ufunc.__name__}() cannot be applied to {kinds}; convert them to one kind")
