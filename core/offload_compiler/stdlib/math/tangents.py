"""The functions through which code speaks of its own derivative.

Differentiation replaces their calls. Each multiplies, since the front end would look through a
function that only returns its argument or a constant.
"""

import math
from typing import Any


def frozen(x: Any) -> Any:
    """The same value, with no derivative."""
    return x * 1


def slope(x: Any) -> Any:
    """The innermost derivative of `x`, frozen."""
    return x * 0


def forward_only(x: Any) -> Any:
    """Zero, for a result whose derivative depends on the direction in which the argument moves."""
    return x * 0


def chain(factor: Any, tangent: Any) -> Any:
    """What does not change adds nothing, even to a root of zero, whose factor is infinite."""
    return tangent if tangent == 0 else factor * tangent


def chain_past_a_root(factor: Any, change: Any) -> Any:
    """A smooth factor of zero also outweighs a root's infinite slope, as in sqrt(x ** 4)."""
    return factor if factor == 0 and abs(change) == math.inf else chain(factor, change)
