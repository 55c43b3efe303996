"""The functions through which code speaks of its own derivative.

Differentiation replaces their calls. Each multiplies, since the front end would look through a
function that only returns its argument or a constant.
"""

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


def absorbing(factor: Any, change: Any) -> Any:
    """A factor of zero also outweighs what a root has made of a cotangent, as in sqrt(x ** 4)."""
    return type(change)(0) if (factor == 0) | (change == 0) else factor * change
