"""The methods of `Generator`, `RandomState` and `random.Random`. Each takes the engine first."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from offload_compiler.stdlib.draws import distributions, engines
from offload_compiler.stdlib.draws.engines import LEGACY, MODERN, PYTHONS, ROUND, Engine
from offload_compiler.stdlib.primitives import refuse

METHODS: dict[str, dict[str, Any]] = {MODERN: {}, LEGACY: {}, PYTHONS: {}}
_INTEGERS = (int, np.integer)
_LARGEST_MEAN = 2.0**63 - 10 * 2.0**31.5
_NORMAL_RATIO = 4 * math.exp(-0.5) / math.sqrt(2.0)
_TOLERANCE_OF_A_SUM, _TOLERANCE_IN_FLOAT32 = 2.0**-26, 2.0**-11.5


def _of(*classes: str, names: str = "") -> Callable[[Any], Any]:
    def register(method: Any) -> Any:
        for each in classes:
            METHODS[each] |= dict.fromkeys(names.split() or [method.__name__], method)
        return method

    return register


def _drawn(draw: Callable[[], Any], size: Any, dtype: Any = np.float64) -> Any:
    if size is None:
        return draw()
    drawn = np.empty(size, dtype)
    flat = drawn.reshape(-1)
    for k in range(len(flat)):
        flat[k] = draw()
    return drawn


def _in_type(e: Engine, draw: Any, draw32: Any, size: Any, dtype: Any) -> Any:
    if np.dtype(dtype) == np.dtype(np.float32):
        return _drawn(lambda: float(draw32(e)) if size is None else draw32(e), size, np.float32)
    if np.dtype(dtype) != np.dtype(np.float64):
        refuse("this dtype")
    return _drawn(lambda: draw(e), size)


def _not_negative(value: Any) -> float:
    if (number := float(value)) < 0:
        raise ValueError(f"a scale or a shape of a distribution is {number}, and so < 0")
    return number


def _positive(value: Any) -> float:
    if (number := float(value)) <= 0:
        raise ValueError(f"a parameter of a distribution is {number}, and so <= 0")
    return number


def _scaled(e: Engine, draw: Any, loc: Any, scale: Any, size: Any) -> Any:
    centre, width = float(loc), _not_negative(scale)
    return _drawn(lambda: centre + width * draw(e), size)


@_of(LEGACY, PYTHONS)
def seed(e: Engine, seed: Any) -> None:
    if e.kind != ROUND:
        refuse("a seed")
    engines.start_round(e.words, seed, 0)


# NumPy's real numbers


@_of(MODERN)
def random(e: Engine, size: Any = None, dtype: Any = np.float64) -> Any:
    return _in_type(e, engines.uniform, engines.uniform32, size, dtype)


@_of(LEGACY, PYTHONS, names="random random_sample")
def _random_sample(e: Engine, size: Any = None) -> Any:
    return random(e, size)


@_of(LEGACY)
def rand(e: Engine, *shape: Any) -> Any:
    return random(e, shape) if len(shape) else random(e)


@_of(MODERN, LEGACY)
def uniform(e: Engine, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    start, width = float(low), float(high) - float(low)
    if not math.isfinite(width):
        raise OverflowError("the range of a uniform distribution exceeds valid bounds")
    if e.kind == MODERN and width < 0:
        raise ValueError("high - low < 0")
    return _drawn(lambda: start + width * engines.uniform(e), size)


@_of(MODERN, LEGACY)
def standard_normal(e: Engine, size: Any = None, dtype: Any = np.float64) -> Any:
    return _in_type(e, engines.normal, engines.normal32, size, dtype)


@_of(LEGACY)
def randn(e: Engine, *shape: Any) -> Any:
    return standard_normal(e, shape) if len(shape) else standard_normal(e)


@_of(MODERN, LEGACY)
def normal(e: Engine, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return _scaled(e, engines.normal, loc, scale, size)


@_of(MODERN, LEGACY)
def lognormal(e: Engine, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    centre, width = float(mean), _not_negative(sigma)
    return _drawn(lambda: engines.exp(e, centre + width * engines.normal(e)), size)


@_of(MODERN, LEGACY)
def laplace(e: Engine, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return _scaled(e, distributions.laplace, loc, scale, size)


@_of(MODERN, LEGACY)
def logistic(e: Engine, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return _scaled(e, distributions.logistic, loc, scale, size)


@_of(MODERN, LEGACY)
def exponential(e: Engine, scale: Any = 1.0, size: Any = None) -> Any:
    return _scaled(e, distributions.exponential, 0.0, scale, size)


@_of(MODERN, LEGACY)
def standard_exponential(e: Engine, size: Any = None) -> Any:
    return exponential(e, 1.0, size)


@_of(MODERN, LEGACY)
def rayleigh(e: Engine, scale: Any = 1.0, size: Any = None) -> Any:
    return _scaled(e, distributions.rayleigh, 0.0, scale, size)


@_of(MODERN, LEGACY)
def weibull(e: Engine, a: Any, size: Any = None) -> Any:
    shape = _not_negative(a)
    return _drawn(
        lambda: engines.power(e, distributions.exponential(e), 1.0 / shape) if shape else 0.0, size
    )


@_of(MODERN, LEGACY)
def gamma(e: Engine, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    form, width = _not_negative(shape), _not_negative(scale)
    return _drawn(lambda: width * distributions.gamma(e, form), size)


@_of(MODERN, LEGACY)
def standard_gamma(e: Engine, shape: Any, size: Any = None) -> Any:
    return gamma(e, shape, 1.0, size)


@_of(MODERN, LEGACY)
def chisquare(e: Engine, df: Any, size: Any = None) -> Any:
    return gamma(e, _positive(df) / 2.0, 2.0, size)


@_of(MODERN, LEGACY)
def beta(e: Engine, a: Any, b: Any, size: Any = None) -> Any:
    first, second = _positive(a), _positive(b)
    return _drawn(lambda: distributions.beta(e, first, second), size)


@_of(MODERN, LEGACY)
def standard_cauchy(e: Engine, size: Any = None) -> Any:
    return _drawn(lambda: engines.normal(e) / engines.normal(e), size)


@_of(MODERN, LEGACY)
def standard_t(e: Engine, df: Any, size: Any = None) -> Any:
    half = _positive(df) / 2
    return _drawn(
        lambda: math.sqrt(half) * engines.normal(e) / math.sqrt(distributions.gamma(e, half)), size
    )


# NumPy's integers


@_of(MODERN, LEGACY)
def poisson(e: Engine, lam: Any = 1.0, size: Any = None) -> Any:
    mean = float(lam)
    if not 0 <= mean <= _LARGEST_MEAN:
        raise ValueError(f"lam is {mean}, and so < 0, NaN or too large")
    return _drawn(lambda: distributions.poisson(e, mean), size, np.int64)


@_of(MODERN, LEGACY)
def binomial(e: Engine, n: Any, p: Any, size: Any = None) -> Any:
    trials, chance = int(n), float(p)
    if trials < 0 or not 0 <= chance <= 1:
        raise ValueError(f"n is {trials} and p is {chance}, so n < 0, p < 0, p > 1 or p is NaN")
    return _drawn(lambda: distributions.binomial(e, trials, chance), size, np.int64)


def _between(e: Engine, first: int, last: int, size: Any, dtype: Any) -> Any:
    if np.dtype(dtype).kind not in ("i", "u") or np.dtype(dtype).itemsize < 4:
        refuse("integers of under 32 bits")  # NumPy takes several of those from one word
    if np.dtype(dtype) == np.dtype(np.uint64):
        refuse("uint64")
    is_empty = size is not None and np.prod(size) == 0
    if first > last and not is_empty:
        raise ValueError("low >= high")
    if (first < np.iinfo(dtype).min or last > np.iinfo(dtype).max) and not is_empty:
        raise ValueError("low or high is out of bounds for the dtype")
    return _drawn(lambda: np.dtype(dtype).type(distributions.integer(e, first, last)), size, dtype)


@_of(MODERN)
def integers(
    e: Engine,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = np.int64,
    endpoint: Any = False,
) -> Any:
    first, stop = (0, int(low)) if high is None else (int(low), int(high))
    return _between(e, first, stop if endpoint else stop - 1, size, dtype)


@_of(LEGACY)
def randint(e: Engine, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    drawn = integers(e, low, high, size, dtype)
    return int(drawn) if size is None and dtype is int else drawn


# Sequences


@_of(MODERN, LEGACY, PYTHONS)
def shuffle(e: Engine, x: Any) -> None:
    has_rows = isinstance(x, np.ndarray) and (x.ndim > 1 or x.dtype.kind == "V")
    if has_rows and e.kind == PYTHONS:
        refuse("rows or records")
    if isinstance(x, np.ndarray) and x.dtype.kind == "V":
        refuse("records")
    if has_rows and x.size == 0:
        return
    for k in range(len(x) - 1, 0, -1):
        other = int(engines.up_to(e, np.uint64(k)))
        x[k], x[other] = (x[other].copy(), x[k].copy()) if has_rows else (x[other], x[k])


@_of(MODERN, LEGACY)
def permutation(e: Engine, x: Any) -> Any:
    items = np.arange(x) if isinstance(x, _INTEGERS) else np.array(x)
    shuffle(e, items)
    return items


@_of(MODERN, LEGACY)
def choice(e: Engine, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    is_count = isinstance(a, _INTEGERS)
    items: Any = None if is_count else np.asarray(a)
    count = int(a) if is_count else len(items)
    if not is_count and items.ndim > 1:
        refuse("an array with several axes")
    if not replace:
        if e.kind == MODERN or p is not None or size is None:
            refuse("replace=False")
        if not 0 <= size <= count:
            raise ValueError("cannot take a larger sample than the population with replace=False")
        picks: Any = permutation(e, count)[:size].copy()
    elif p is None:
        picks = randint(e, count, None, size)
    else:
        picks = _by_weight(e, np.asarray(p), count, size)
    return picks if is_count else items[picks]


def _by_weight(e: Engine, weights: Any, count: int, size: Any) -> Any:
    if weights.ndim != 1:
        refuse("p with several axes")
    if len(weights) != count or count == 0:
        raise ValueError("a and p must have the same size, which is not 0")
    sums, total = np.empty(count), 0.0
    for k in range(count):
        if not weights[k] >= 0:
            raise ValueError("probabilities are negative or NaN")
        sums[k] = total = total + float(weights[k])
    if abs(total - 1) > (_TOLERANCE_IN_FLOAT32 if weights.itemsize == 4 else _TOLERANCE_OF_A_SUM):
        raise ValueError("probabilities do not sum to 1")
    sums /= total
    return _drawn(lambda: int(np.searchsorted(sums, engines.uniform(e), "right")), size, np.int64)


# Python's own


@_of(PYTHONS, names="uniform")
def _between_reals(e: Engine, a: Any, b: Any) -> Any:
    return a + (b - a) * engines.uniform(e)


@_of(PYTHONS)
def gauss(e: Engine, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    return mu + engines.normal(e) * sigma


@_of(PYTHONS)
def normalvariate(e: Engine, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    """By Kinderman and Monahan's ratio."""
    while True:
        across = engines.uniform(e) - 0.5
        height = 1.0 - engines.uniform(e)
        ratio = _NORMAL_RATIO * across / height
        if ratio * ratio / 4.0 <= -engines.log(e, height):
            return mu + ratio * sigma


@_of(PYTHONS)
def expovariate(e: Engine, lambd: Any) -> Any:
    return distributions.exponential(e) / lambd


@_of(PYTHONS, names="randint")
def _between_integers(e: Engine, a: Any, b: Any) -> int:
    if not (isinstance(a, _INTEGERS) and isinstance(b, _INTEGERS)):
        refuse("floats")
    if a > b:
        raise ValueError("empty range for randrange()")
    return int(distributions.integer(e, a, b))


@_of(PYTHONS)
def randrange(e: Engine, start: Any, stop: Any = None) -> int:
    first, end = (0, start) if stop is None else (start, stop)
    return _between_integers(e, first, end - 1)  # type: ignore[no-any-return]


@_of(PYTHONS, names="choice")
def _one_of(e: Engine, seq: Any) -> Any:
    if not len(seq):
        raise IndexError("cannot choose from an empty sequence")
    return seq[randrange(e, len(seq))]
