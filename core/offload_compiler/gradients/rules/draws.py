"""Random draws, as functions of their location and scale at the same state of the generator."""

import random
from typing import Any

import numpy as np

from offload_compiler.gradients.primitives import NoRule, Rule, Wanted
from offload_compiler.gradients.rules.algebra import as_array, is_active
from offload_compiler.gradients.rules.declaring import Function, always_following, plain
from offload_compiler.gradients.rules.operands import holds_active, operands
from offload_compiler.gradients.rules.registry import (
    METHODS,
    Args,
    Caller,
    Handler,
    Keywords,
    Level,
)


def _standard(offset: Any, scale: Any) -> Any:
    if np.any(scale == 0):
        raise NoRule("a draw of no width has no gradient", "scale a standard draw yourself")
    return offset / scale


def _shifted(g: Any, wanted: Wanted, y: Any, loc: Any, scale: Any, **_: Any) -> Any:
    return g, g * _standard(y - loc, scale) if wanted[1] else None


def _scaled(g: Any, wanted: Wanted, y: Any, scale: Any, **_: Any) -> Any:
    return (g * _standard(y, scale),)


def _between(g: Any, wanted: Wanted, y: Any, low: Any, high: Any, **_: Any) -> Any:
    share = g * _standard(y - low, high - low)
    return g - share, share


def _exponentiated(g: Any, wanted: Wanted, y: Any, mean: Any, sigma: Any, **_: Any) -> Any:
    return _shifted(g * y, wanted, np.log(y), mean, sigma)


def _scaled_by_second(g: Any, wanted: Wanted, y: Any, shape: Any, scale: Any, **_: Any) -> Any:
    if wanted[0]:
        raise NoRule("a draw has no gradient by its shape", "pass that through ol.stop_gradient")
    return None, g * _standard(y, scale)


def _draw(name: str, vjp: Function, **defaults: Any) -> Handler:
    def run(*parameters: Any, generator: Any, size: Any) -> Any:
        return getattr(generator, name)(*parameters, size)

    rule = Rule(run, vjp, replays=False)

    def handle(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
        names = ["generator", *defaults, "size"]
        given = dict(zip(names, args, strict=False)) | kwargs
        if len(given) != len(args) + len(kwargs) or given.keys() - names:
            raise NoRule(f"{name}() has no gradient with these arguments", "leave the others out")
        values = operands(level, site, [given.get(key, usual) for key, usual in defaults.items()])
        if not holds_active(level, values):
            return getattr(args[0], name)(*args[1:], **kwargs)
        return level.apply(rule, values, {"generator": args[0], "size": given.get("size")}, site)

    return handle


@plain
def _shuffled_numbers(generator: Any, count: int) -> Any:
    return generator.permutation(count)


def _permutation(generator: Any, x: Any) -> Any:
    if not np.ndim(x):
        return _shuffled_numbers(generator, x)
    return as_array(x)[_shuffled_numbers(generator, len(x))]


@plain
def _chosen_numbers(generator: Any, count: Any, size: Any, replace: Any, p: Any) -> Any:
    return generator.choice(count, size, replace, p)


def _choice(generator: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    if not (np.ndim(a) and is_active(a)):
        return _chosen_numbers(generator, a, size, replace, p)
    return as_array(a)[_chosen_numbers(generator, len(a), size, replace, p)]


def _shuffle(generator: Any, x: Any) -> None:
    if not isinstance(x, np.ndarray):
        raise NoRule("shuffle() has a rule only for NumPy's arrays", "use permutation()")
    x[...] = x[_shuffled_numbers(generator, len(x))]


_DRAWS = {
    **{
        name: _draw(name, _shifted, loc=0.0, scale=1.0)
        for name in ("gumbel", "laplace", "logistic", "normal")
    },
    **{name: _draw(name, _scaled, scale=1.0) for name in ("exponential", "rayleigh")},
    "gamma": _draw("gamma", _scaled_by_second, shape=None, scale=1.0),
    "lognormal": _draw("lognormal", _exponentiated, mean=0.0, sigma=1.0),
    "uniform": _draw("uniform", _between, low=0.0, high=1.0),
    "shuffle": always_following(_shuffle, np.random.Generator.shuffle),
    "choice": always_following(_choice, np.random.Generator.choice),
    "permutation": always_following(_permutation, np.random.Generator.permutation),
}
METHODS[np.random.Generator] = METHODS[np.random.RandomState] = _DRAWS

# Python's own source for these scales a standard draw, and can be followed as it stands.
METHODS[random.Random] = {
    name: always_following(method := getattr(random.Random, name), method)
    for name in ("expovariate", "gauss", "lognormvariate", "normalvariate", "uniform")
}
