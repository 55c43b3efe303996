"""Derivatives of plain Python by differences, and which of them exist."""

import warnings

import numpy as np

_STEPS = 0.02 * (1 - np.cos(np.pi * np.arange(1, 10) / 9)) / 2


def _from_one_side(function, x, sign):
    """The limits of the value and of two derivatives, from a polynomial through nearby points."""
    values = np.array([function(x + sign * step) for step in _STEPS], complex)
    fit = np.polynomial.polynomial.polyfit(sign * _STEPS / _STEPS[-1], np.nan_to_num(values), 8)
    fit[:, ~np.isfinite(values).all(axis=0)] = np.nan
    return fit[0], fit[1] / _STEPS[-1], 2 * fit[2] / _STEPS[-1] ** 2


def derivatives(function, x):
    """The first and the second, of a function that gives a vector: nan where none exists."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            value = np.array(function(x), complex)
            left, right = (_from_one_side(function, x, sign) for sign in (-1, 1))
        except (ValueError, ZeroDivisionError):  # it is outside the domain, or the length varies
            return None
        if not len(left[0]) == len(value) == len(right[0]):
            return None
        exists = np.isclose(left[0], value, 1e-9, 1e-9) & np.isclose(right[0], value, 1e-9, 1e-9)
        found = []
        for order, tolerance in ((1, 1e-7), (2, 1e-5)):
            exists &= np.isclose(left[order], right[order], tolerance, tolerance)
            found.append(np.where(exists, (left[order] + right[order]) / 2, np.nan))
        return found
