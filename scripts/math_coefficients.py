"""Writes the coefficients of the compiler's math library. Needs mpmath.

Each polynomial is a weighted least-squares fit on Chebyshev nodes, which comes within a small
factor of the minimax one. Coefficients are rounded one at a time, with the rest fitted again to
make up for it, and the degree is the lowest that meets the tolerance.
"""

import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import mpmath as mp

mp.mp.dps = 100
NODES = 120
PRECISIONS = {32: 24, 64: 53}
OUTPUT = Path(__file__).parent.parent / ("core/offload_compiler/stdlib/math/coefficients.py")


class Fit(NamedTuple):
    meaning: str
    target: Callable
    low: float
    high: float
    weight: Callable
    """Turns an error of the polynomial into a relative error of the function that uses it."""
    tolerance: float = 0.25
    """In units of 2**-precision."""


def rounded(value, precision):
    with mp.workprec(precision):
        return +value


def fit(spec: Fit, precision: int) -> list[float]:
    middle, radius = (mp.mpf(spec.high) + spec.low) / 2, (mp.mpf(spec.high) - spec.low) / 2
    nodes = [middle + radius * mp.cospi(mp.mpf(2 * k + 1) / (2 * NODES)) for k in range(NODES)]
    values, weights = [spec.target(x) for x in nodes], [abs(spec.weight(x)) for x in nodes]
    moments = [
        mp.fsum(w * w * x**n for x, w in zip(nodes, weights, strict=True)) for n in range(80)
    ]

    def solve(first, count, rest):
        powers = range(first, count)
        normal = mp.matrix([[moments[i + j] for j in powers] for i in powers])
        rows = list(zip(nodes, weights, rest, strict=True))
        return mp.lu_solve(normal, [mp.fsum(w * w * r * x**i for x, w, r in rows) for i in powers])

    for count in range(2, 40):
        exact = list(solve(0, count, values))[::-1]
        rows = zip(nodes, values, weights, strict=True)
        if (
            max(w * abs(mp.polyval(exact, x) - v) for x, v, w in rows)
            < spec.tolerance / 2**precision
        ):
            break
    coefficients, rest = [], values
    for power in range(count):
        coefficients.append(rounded(solve(power, count, rest)[0], precision))
        rest = [r - coefficients[-1] * x**power for x, r in zip(nodes, rest, strict=True)]
    return [float(c) for c in coefficients]


def fit_ratio(target: Callable, high: float, above: int, below: int) -> list[list[float]]:
    """P / Q in float32, with so many terms each, by linear fits weighted with the last Q."""
    nodes = [high * mp.cospi(mp.mpf(2 * k + 1) / (4 * NODES)) ** 4 for k in range(NODES)]
    values, divisor = [target(x) for x in nodes], [1]
    for _ in range(8):
        weights = [
            1 / (v * mp.polyval(divisor[::-1], x)) for x, v in zip(nodes, values, strict=True)
        ]
        points = list(zip(nodes, values, weights, strict=True))
        rows = [
            [w * x**n for n in range(above)] + [-w * v * x**n for n in range(1, below)]
            for x, v, w in points
        ]
        solved = list(mp.lu_solve(mp.matrix(rows), mp.matrix([w * v for _, v, w in points])))
        divisor = [1, *solved[above:]]
    return [[float(rounded(mp.mpf(c), 24)) for c in part] for part in (solved[:above], divisor)]


def odd_tail(meaning: str, function: Callable, limit: float, **options) -> Fit:
    """function(x) = x + x³ P(x²)."""

    def target(z):
        x = mp.sqrt(z)
        return (function(x) - x) / x**3

    def weight(z):
        return mp.sqrt(z) ** 3 / function(mp.sqrt(z))

    return Fit(f"{meaning} = x + x³ P(x²)", target, 0, limit**2, weight, **options)


def scaled_erfc(t):
    a = ERFC_CENTRE * (1 + t) / (1 - t)
    return (1 + 2 * a) * mp.exp(a * a) * mp.erfc(a) - 1


ERFC_CENTRE, ERF_CENTRE, ERF_RATIO_END = 3, 1.5, 4.0
ROOT_2 = float(mp.sqrt(2))
QUARTER_TURN = float(mp.pi / 4) * 1.02


def fits(bits: int) -> dict[str, Fit]:
    erf_end, erfc_end = (4, 10.1) if bits == 32 else (6, 27.3)
    return {
        "EXP": Fit(
            "exp(r) = 1 + r + r² P(r)",
            lambda r: (mp.expm1(r) - r) / r**2,
            -0.35,
            0.35,
            lambda r: r * r / mp.expm1(r),
        ),
        "LOG": Fit(
            "log(1 + f) = f + f² P(f)",
            lambda f: (mp.log1p(f) - f) / f**2,
            1 / ROOT_2 - 1,
            ROOT_2 - 1,
            lambda f: f * f / mp.log1p(f),
        )
        if bits == 32
        else odd_tail("atanh(x)", mp.atanh, 0.172, tolerance=0.1),
        "PRECISE_LOG": Fit(
            "atanh(x) = x + x³/3 + x⁵ P(x²)",
            lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
            0,
            0.172**2,
            lambda z: z * z,
            tolerance=2**-13,
        ),
        "SIN": odd_tail("sin(x)", mp.sin, QUARTER_TURN),
        "COS": Fit(
            "cos(x) = 1 + x² P(x²)",
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            0,
            QUARTER_TURN**2,
            lambda z: z / mp.cos(mp.sqrt(z)),
        ),
        "TAN": odd_tail("tan(x)", mp.tan, QUARTER_TURN),
        "ASIN": odd_tail("asin(x)", mp.asin, 0.5),
        "ATAN": odd_tail("atan(x)", mp.atan, 1),
        "ERF_NEAR": Fit(
            "erf(x) = x + x P(x²), up to 1",
            lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
            0,
            1,
            lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
            tolerance=0.5,
        ),
        "ERF_FAR": Fit(
            f"erf(x) = 1 - exp(P(x - {ERF_CENTRE})), from 1 to {erf_end}",
            lambda u: mp.log(mp.erfc(u + ERF_CENTRE)),
            1 - ERF_CENTRE,
            erf_end - ERF_CENTRE,
            lambda u: mp.erfc(u + ERF_CENTRE),
        ),
        "ERFC": Fit(
            f"(1 + 2x) exp(x²) erfc(x) = 1 + P((x - {ERFC_CENTRE}) / (x + {ERFC_CENTRE}))",
            scaled_erfc,
            -1,
            (erfc_end - ERFC_CENTRE) / (erfc_end + ERFC_CENTRE),
            lambda t: 1,
        ),
    }


def split(value, precision: int, count: int) -> list[float]:
    parts = []
    for _ in range(count):
        parts.append(float(rounded(value, precision)))
        value -= parts[-1]
    return parts


def assignment(name: str, values: list, comment: str) -> str:
    listed = textwrap.fill(
        ", ".join(map(str, values)), 98, initial_indent="    ", subsequent_indent="    "
    )
    return f"# {comment}\n{name} = (\n{listed},\n)\n"


def main() -> None:
    constants = {
        "LN2": (mp.ln2, 2),
        "LOG2_E": (1 / mp.ln2, 2),
        "LOG10_E": (1 / mp.ln10, 2),
        "LOG10_2": (mp.ln2 / mp.ln10, 2),
        "THIRD": (mp.mpf(1) / 3, 2),
        "HALF_PI": (mp.pi / 2, 3),
    }
    blocks = [
        '"""Written by scripts/math_coefficients.py. Constant terms come first."""\n',
        "# fmt: off",
        f"ERF_CENTRE, ERFC_CENTRE = {ERF_CENTRE}, {ERFC_CENTRE}",
        f"ERF_RATIO_END = {ERF_RATIO_END}\n",
    ]
    for bits, precision in PRECISIONS.items():
        for name, (value, count) in constants.items():
            parts = split(+value, precision, count)
            blocks.append(assignment(f"{name}_{bits}", parts, f"As a sum of float{bits} values"))
        for name, spec in fits(bits).items():
            blocks.append(assignment(f"{name}_{bits}", fit(spec, precision), spec.meaning))
    ratio = fit_ratio(lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z), ERF_RATIO_END**2, 6, 6)
    for name, part in zip(("ABOVE", "BELOW"), ratio, strict=True):
        blocks.append(assignment(f"ERF_{name}_32", part, "erf(x) = x ABOVE(x²) / BELOW(x²)"))
    words = 20
    with mp.workprec(64 * words + 64):
        digits = int(mp.floor(2 / mp.pi * mp.mpf(2) ** (64 * words)))
    table = [f"0x{digits >> 64 * n & 2**64 - 1:016X}" for n in range(words, -1, -1)]
    blocks.append(
        assignment("TWO_OVER_PI", table, "The integer part, then the fraction, in 64-bit words")
    )
    OUTPUT.write_text("\n".join(blocks), encoding="utf-8")


if __name__ == "__main__":
    main()
