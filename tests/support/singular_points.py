"""Functions that pass a root or a pole at the origin, judged by differences in many digits.

    python tests/support/singular_points.py [--compiled] [EVERY]

Each is an outer function of a singular one of an inner one. A derivative may be refused, or be nan.
If it is a number, and the function has a derivative, they must agree.
"""

import itertools
import linecache
import math
import sys

import mpmath
import numpy as np

import offload as ol

INNER = [
    *("x", "x * x + y * y", "x * x * x", "x - sin(x)", "x * y + x", "1 - cos(x)", "x - x"),
    *("x ** 4", "x ** 1.5"),
]
SINGULAR = [
    *("sqrt(u)", "u ** 0.5", "u ** 1.5", "cbrt(u)", "u ** (1 / 3)", "u ** (2 / 3)"),
    *("arccos(1 - u)", "hypot(u, y)", "1 / u", "u ** -1.0", "log(u)", "arctanh(1 - u)"),
    *("cbrt(1 / u)", "u ** (-1 / 3)", "(1 / u) ** (1 / 3)", "-log(1 / u)"),
]
OUTER = [
    *("r * r", "r ** 2", "cos(r)", "exp(r) + exp(-r)", "x * r", "r * r * r + y", "r + x"),
    *(
        "1 / (1 + r * r)",
        "1 / (r + 1)",
        "exp(r)",
        "exp(r / 3)",
        "exp(-r * r) + x",
        "arctan(r) * y",
        "hypot(r, 1)",
    ),
]
NAMES = "sin cos exp log sqrt cbrt hypot arccos arctan arctanh".split()
HEADING, STEP = (1.0, 0.5), mpmath.mpf(10) ** -40
EXACT = {name: getattr(mpmath, name.replace("arc", "a")) for name in NAMES}
EXACT["cbrt"] = lambda u: mpmath.sign(u) * mpmath.cbrt(abs(u))
EXACT["hypot"] = lambda a, b: mpmath.sqrt(a * a + b * b)


def formulas():
    return list(itertools.product(INNER, SINGULAR, OUTER))


def defined(formula, names):
    inner, singular, outer = formula
    source = f"def f(x, y):\n    u = {inner}\n    r = {singular}\n    return {outer}\n"
    name = f"<{formula}>"
    linecache.cache[name] = (len(source), None, source.splitlines(True), name)
    exec(compile(source, name, "exec"), scope := {"__name__": __name__, **names})
    return scope["f"]


def truth(formula):
    """The first and second derivative along the heading. None for one that does not exist."""
    f, found = defined(formula, EXACT), []
    with mpmath.workdps(1000):
        for step in (STEP, -STEP, STEP**2, -(STEP**2)):
            try:
                a, b, c = (f(*(k * step * each for each in HEADING)) for k in (1, 2, 3))
            except ZeroDivisionError:
                return None, None
            if not any(mpmath.im(each) for each in (a, b, c)):
                slopes = (b - a) / step, (a - 2 * b + c) / step**2
                found.append([float(mpmath.re(each)) for each in (a, *slopes)])
    if not found or not np.isfinite(found).all():
        return None, None
    agree = np.logical_and.accumulate(np.ptp(found, axis=0) < 1e-6)
    return [found[0][order] if agree[order] else None for order in (1, 2)]


@ol.kernel
def apply(f, x, out):
    out[0] = f(x[0], x[1])


def along(t, f):
    return f(t * HEADING[0], t * HEADING[1])


@ol.kernel
def differentiate(f, t, out):
    out[0], out[1] = ol.derivative(along)(t[0], f), ol.derivative(ol.derivative(along))(t[0], f)


def derivatives(formula, *, is_compiled):
    """Each way's name, order and a function that takes it."""
    f, heading = defined(formula, {name: getattr(np, name) for name in NAMES}), np.array(HEADING)

    def program(x):
        if not is_compiled:
            return f(x[0], x[1])
        apply.over(1)(f, x, out := np.zeros(1))
        return out[0]

    def forward(g):
        return lambda x: ol.jvp(g, (x,), (heading,))[1]

    def reverse(g):
        return lambda x: ol.grad(g)(x) @ heading

    def in_a_kernel(x):
        differentiate.over(1)(f, x, out := np.zeros(2))
        return out

    yield "value", 0, program
    yield "forward", 1, forward(program)
    yield "reverse", 1, reverse(program)
    yield "forward over reverse", 2, forward(reverse(program))
    yield "forward twice", 2, forward(forward(program))
    yield "reverse twice", 2, reverse(reverse(program))
    yield "reverse over forward", 2, reverse(forward(program))
    if is_compiled:
        yield "ol.derivative", 1, lambda x: in_a_kernel(x)[0]
        yield "ol.derivative twice", 2, lambda x: in_a_kernel(x)[1]


def disagreements(formula, *, is_compiled=False):
    expected = (None, *truth(formula))
    for name, order, way in derivatives(formula, is_compiled=is_compiled):
        if order and expected[order] is None:
            continue
        try:
            with np.errstate(all="ignore"):
                found = float(way(np.zeros(2)))
        except ol.GradientError:
            continue
        if not order and not math.isfinite(found):
            return
        if order and math.isfinite(found) and not abs(found - expected[order]) < 1e-6:
            yield f"{formula}: {name} gives {found}, not {expected[order]:.3g}"


if __name__ == "__main__":
    every = int(sys.argv[-1]) if sys.argv[-1].isdigit() else 1
    for each in formulas()[::every]:
        for line in disagreements(each, is_compiled="--compiled" in sys.argv):
            print(line, flush=True)
