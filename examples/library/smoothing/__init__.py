"""A library that ships its kernels compiled, for whatever device its user has."""

import functools
from importlib import resources

import numpy as np
from numpy.typing import ArrayLike, NDArray

import offload as ol


@functools.cache
def _program() -> ol.Program:
    return ol.load(resources.files(__name__).joinpath("kernels.fat").read_bytes())


def moving_mean(signal: ArrayLike, width: int) -> NDArray[np.float32]:
    samples = np.asarray(signal, np.float32)
    out = np.empty(len(samples) - width + 1, np.float32)
    _program()["moving_mean"].over(len(out))(samples, width, out)
    return out
