"""How streams are shared among backends."""

import itertools
import math
import numbers
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

from offload.errors import LaunchError

On = Mapping[str, float] | str | Iterable[str] | None


def split(weights: Iterable[float] | Mapping[str, float], streams: int) -> list[int]:
    """Each backend's number of streams. Its last is at its running share, halves rounded up."""
    exact = checked(weights.values() if isinstance(weights, Mapping) else weights)
    streams = count("streams", streams)
    shares = (running * streams / sum(exact) for running in itertools.accumulate(exact))
    ends = [0, *(math.floor(share + Fraction(1, 2)) for share in shares)]
    return [end - start for start, end in itertools.pairwise(ends)]


def checked(weights: Iterable[Any]) -> list[Fraction]:
    """As they were written, so that 0.1 + 0.2 is 0.3."""
    listed = list(weights)
    for weight in listed:
        if isinstance(weight, bool) or not (
            isinstance(weight, numbers.Real) and 0 <= float(weight) < math.inf
        ):
            raise LaunchError(f"a weight is a finite number of 0 or more, not {weight!r}")
    if not any(listed):
        raise LaunchError(f"at least one weight must be above 0, not {listed}")
    return [Fraction(str(weight)) for weight in listed]


def count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise LaunchError(f"{name} is a whole number of {least} or more, not {value!r}")
    return int(value)


def as_weights(on: On, default: str) -> dict[str, float]:
    names = [on] if isinstance(on, str) else [default] if on is None else on
    weights = dict.fromkeys(names, 1.0) if isinstance(names, Iterable) else {}
    if not isinstance(names, Iterable) or not all(isinstance(name, str) for name in weights):
        raise LaunchError(f'on= takes filters with weights, as in {{"serial": 1}}; not {on!r}')
    weights |= names if isinstance(names, Mapping) else {}
    checked(weights.values())
    return weights
