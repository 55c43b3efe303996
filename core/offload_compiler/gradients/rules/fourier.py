"""`np.fft`. A transform's adjoint is the inverse one, with the opposite scaling."""

from typing import Any

import numpy as np

from offload_compiler.gradients.primitives import Wanted
from offload_compiler.gradients.rules.algebra import along, conj
from offload_compiler.gradients.rules.declaring import LINEAR, Function, composite, plain, primitive

_OPPOSITE: dict[Any, Any] = {
    None: "forward",
    "backward": "forward",
    "ortho": "ortho",
    "forward": "backward",
}


def _resized(values: Any, count: int, axis: int) -> Any:
    """A transform cuts its argument short, or pads it with zeros."""
    if values.shape[axis] >= count:
        return values[along(axis, slice(count))]
    widths = [(0, 0)] * values.ndim
    widths[axis] = (0, count - values.shape[axis])
    return np.pad(values, widths)


@plain
def _multiplicities(count: int, spectrum: Any, axis: int) -> Any:
    """Of a real signal's frequencies, all but 0 and the highest stand for two."""
    frequencies = np.arange(count // 2 + 1)
    twice = 2 - (2 * frequencies % count == 0).astype(np.finfo(spectrum.dtype).dtype)
    return twice.reshape([-1] + [1] * (spectrum.ndim - 1 - axis % spectrum.ndim))


def _back_from_real(g: Any, count: int, axis: int, norm: Any) -> Any:
    spectrum = np.fft.rfft(g, count, axis, norm)
    return spectrum * _multiplicities(count, spectrum, axis)


def _back_to_real(g: Any, count: int, axis: int, norm: Any) -> Any:
    return np.fft.irfft(g / _multiplicities(count, g, axis), count, axis, norm)


def _transform(function: Function, back: Function) -> None:
    @primitive(function, needs=(), jvp=LINEAR)
    def vjp(
        g: Any, wanted: Wanted, y: Any, a: Any, /, n: Any = None, axis: int = -1, norm: Any = None
    ) -> Any:
        count = n or (a if function is np.fft.rfft else g).shape[axis]
        return (_resized(back(g, count, axis, _OPPOSITE[norm]), a.shape[axis], axis),)


_transform(np.fft.fft, np.fft.ifft)
_transform(np.fft.ifft, np.fft.fft)
_transform(np.fft.rfft, _back_to_real)
_transform(np.fft.irfft, _back_from_real)


@composite(np.fft.hfft)
def _hfft(a: Any, /, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return np.fft.irfft(conj(a), n, axis, _OPPOSITE[norm])


@composite(np.fft.ihfft)
def _ihfft(a: Any, /, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return conj(np.fft.rfft(a, n, axis, _OPPOSITE[norm]))


def _along_several(function: Function, usual: Any, last: Function, others: Function) -> None:
    @composite(function)
    def definition(a: Any, /, s: Any = None, axes: Any = usual, norm: Any = None) -> Any:
        if axes is None:
            axes = range(-(a.ndim if s is None else len(s)), 0)
        lengths = [None] * len(axes) if s is None else s
        steps = [
            (others, a.shape[axis] if n == -1 else n, axis)
            for n, axis in zip(lengths, axes, strict=True)
        ]
        steps[-1] = (last, *steps[-1][1:])
        for transform, n, axis in steps if last is np.fft.irfft else steps[::-1]:
            a = transform(a, n, axis, norm)
        return a


for _name in ("fft", "ifft", "rfft", "irfft"):
    _last, _others = getattr(np.fft, _name), getattr(np.fft, _name.replace("r", ""))
    _along_several(getattr(np.fft, f"{_name}n"), None, _last, _others)
    _along_several(getattr(np.fft, f"{_name}2"), (-2, -1), _last, _others)
