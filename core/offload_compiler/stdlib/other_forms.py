"""The rarer ways of calling functions that the front end expands, in terms of the usual ones."""

from typing import Any

import numpy as np

from offload_compiler.stdlib.primitives import flat, typed


def _fmod_of_integers(x1: Any, x2: Any, /) -> Any:
    rest = np.remainder(x1, x2)
    return rest - x2 if rest != 0 and (x1 < 0) != (x2 < 0) else rest


def _nextafter_of_halves(x1: Any, x2: Any, /) -> Any:
    x, toward = np.float16(x1), np.float16(x2)
    if not (x < toward or x > toward):
        return x if toward == toward else toward
    if x == 0:
        return np.copysign(np.uint16(1).view(np.float16), toward)
    step = np.int16(1 if (x < toward) == (x > 0) else -1)
    return (x.view(np.int16) + step).view(np.float16)


def _conjugate_of_bools(x: Any, /) -> Any:
    return np.int8(x)


def _round_of_bools(a: Any, decimals: Any = 0) -> Any:
    return np.round(np.float16(a), decimals)


FOR_TYPES = {
    "numpy.fmod": ("?" + np.typecodes["AllInteger"], _fmod_of_integers),
    "numpy.nextafter": ("?bBe", _nextafter_of_halves),
    "numpy.conjugate": ("?", _conjugate_of_bools),
    "numpy.round": ("?", _round_of_bools),
    "numpy.around": ("?", _round_of_bools),
}
"""For a function of numbers: the dtypes that its handler lacks, and what takes them."""


def interp(x: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
    """With complex values."""
    low, high = fp[0] if left is None else left, fp[-1] if right is None else right
    real = np.interp(x, xp, fp.real, np.real(low), np.real(high))
    return from_parts(real, np.interp(x, xp, fp.imag, np.imag(low), np.imag(high)))


def from_parts(real: Any, imaginary: Any) -> Any:
    kind = np.result_type(real, 1j)
    if np.ndim(real) == 0:
        return kind.type(real, imaginary)
    made = np.empty(real.shape, kind)
    made.real[...], made.imag[...] = real, imaginary
    return made


def with_nan_first(ordered: Any, a: Any) -> Any:
    """From what `sort` or `argsort` gives for `a`."""
    return np.roll(ordered, np.count_nonzero(np.isnan(a))) if ordered.ndim == 1 else ordered


def item(a: Any, *index: Any) -> Any:
    if len(index) == 0:
        if a.size != 1:
            raise ValueError("item() takes an array of one element")
        number = a[(0,) * a.ndim]
    else:
        place = index[0] if len(index) == 1 else index
        number = a[place] if isinstance(place, tuple) else flat(a)[place]
    return complex(number) if np.iscomplexobj(number) else typed(number).item()
