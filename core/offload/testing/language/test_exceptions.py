"""`try` and `raise`, each piece beside CPython running the same function."""

import cmath
import contextlib
import math

import numpy as np
import pytest

import offload as ol
from offload.testing.evaluating import each

TABLE = np.array([3, 0, 5, -2])
PRICES = {1: 10, 4: 40}


class TooSteep(ValueError):
    def __init__(self, *reasons):
        super().__init__(*reasons)


class Vertical(TooSteep):
    pass


EXPECTED = (TooSteep, LookupError)


def failed_checks(n):
    total = 0
    try:
        total += 1
        total += 100 // (n - 1)
        total += 1000 * int(TABLE[n - 2])
        total += PRICES[n]
        assert n != 4, "four"
    except ZeroDivisionError:
        total += 7
    except (IndexError, AssertionError):
        total = -total
    except LookupError:
        total *= 3
    else:
        total = 0
    return total


def climb(n):
    if n == 1:
        raise TooSteep("by", n)
    if n == 2:
        raise Vertical
    if n == 3:
        raise ValueError(f"{n} is odd")
    return PRICES[n]


def own_classes(n):
    try:
        try:
            return climb(n)
        except Vertical:
            return -1
        except EXPECTED:
            return -2
    except Exception:
        return -3


def in_a_loop(n):
    total = skipped = 0
    for k in range(-6, n):
        try:
            a, b = k, 60 // (k + 2)
            total += b
            if (entry := int(TABLE[k])) < 0 and n > 5:
                break
            total += a // entry
        except IndexError:
            continue
        except ArithmeticError:
            skipped += 1
        total += 1
    return 100 * total + skipped


def with_finally(n):
    steps = 0
    for k in range(4):
        try:
            try:
                steps = 10 * steps + 1
                if k == n:
                    continue
                if k + n == 6:
                    break
                if k * n == 6:
                    return -steps
                steps += 12 // (n - 2 * k)
            finally:
                steps = 10 * steps + 2
        except ZeroDivisionError:
            steps += 5
    return steps


def finally_decides(n):
    try:
        try:
            return 10 // (n - 3)
        finally:
            if n in (3, 5):
                raise LookupError
    except LookupError:
        return -1


def raised_again(n):
    seen = 0
    try:
        try:
            seen = climb(n)
        except TooSteep as error:
            seen = 1
            if n == 1:
                raise error
            raise KeyError(n) from error
        except Exception:
            seen = 2
            raise
    except KeyError:
        seen += 10
    except ValueError:
        seen += 20
    return seen


def floats(n):
    x, total = n - 3.0, 0.0
    for k in range(8):
        try:
            if k == 0:
                total += 1 / x
            elif k == 1:
                total += math.sqrt(x * x * x)
            elif k == 2:
                total += math.log(x) > 0
            elif k == 3:
                total += math.exp(300 * x) > 1
            elif k == 4:
                total += (abs(x) * 1e200) ** (n - 4) > 1
            elif k == 5:
                total += 5.5 % x
            elif k == 6:
                total += int((math.inf if n else 1.0) * x)
            else:
                total += (1 / complex(x, 0)).real
        except ZeroDivisionError:
            total += 2**10
        except ValueError:
            total += 2**20
        except OverflowError:
            total += 2**30
    return total


def containers(n):
    items, found = [1, 2, 3], 0
    try:
        for _ in range(n):
            found += items.pop()
        found += 10 * items.index(2)
    except IndexError:
        found += 100
    except ValueError:
        found += 1000 * len(items)
    return found


def arrays(n):
    try:
        return round(np.linalg.inv(np.array([[2.0, n], [1, 2]]))[0, 0] * 120)
    except np.linalg.LinAlgError:
        return -1


@pytest.mark.parametrize(
    "function",
    [
        failed_checks,
        own_classes,
        in_a_loop,
        with_finally,
        finally_decides,
        raised_again,
        floats,
        containers,
        arrays,
    ],
)
def test_it_catches_what_python_does(function):
    computed = each(lambda n: function(int(n)), np.arange(8))
    assert computed.tolist() == list(map(function, range(8)))


@ol.kernel
def tidies_up(x, marks):
    i = ol.global_id()
    try:
        try:
            marks[i] = x[i + 5]
        except IndexError:
            marks[i] = 1
            raise
    finally:
        marks[i] += 10


def test_what_is_raised_again_keeps_its_line_and_its_values(device):
    marks = device.array(np.zeros(1))
    with pytest.raises(IndexError, match=r"index 5 is out of bounds for shape \(3,\)") as caught:
        tidies_up.over(1)(np.zeros(3), marks)
    assert "x[i + 5]" in str(caught.value)
    assert marks.numpy().tolist() == [11]


def test_no_update_is_lost_in_a_try():
    @ol.kernel
    def count(keys, counts):
        try:
            counts[keys[ol.global_id()]] += 1
        except IndexError:
            counts[0] += 1

    count.over(600)(np.arange(600) % 6, counts := np.zeros(4, int))
    assert counts.tolist() == [300, 100, 100, 100]


def test_numpys_scalars_raise_what_a_handler_can_catch():
    def product_or_quotient(a, b):
        try:
            return a * b + a // b
        except OverflowError:
            return -1
        except ZeroDivisionError:
            return -2

    assert each(product_or_quotient, np.int8([6, 100, 1]), np.int8([3, 2, 0])).tolist() == [
        20,
        -1,
        -2,
    ]


def test_no_handler_catches_what_python_would_have_computed():
    def cube(n):
        try:
            return int(n) ** 3 / 2
        except Exception:
            return 0.0

    with pytest.raises(OverflowError, match="overflows int64"):
        each(cube, 10**7)

    def added(n):
        try:
            return (np.ones(n) + np.ones(3)).sum()
        except ValueError:
            return 0.0

    assert each(added, [2, 3]).tolist() == [0, 6]
    with contextlib.suppress(ValueError):  # the interpreter leaves it to NumPy
        assert each(added, 1).tolist() == [6]


def shows_the_error(n):
    try:
        return 1 // n
    except ZeroDivisionError as error:
        print(error)


def raises_nothing(n):
    raise


def complex_logarithm(n):
    try:
        return cmath.log(n).real
    except ValueError:
        return 0.0


@pytest.mark.parametrize(
    ("function", "settings", "problem"),
    [
        (shows_the_error, {}, "can only be raised again"),
        (raises_nothing, {}, "must stand in an except block"),
        (complex_logarithm, {}, "cannot catch what Python raises for cmath.log"),
        (failed_checks, {"checked": False}, "checked=False does not raise"),
    ],
)
def test_what_is_not_modelled_is_refused(function, settings, problem):
    with pytest.raises(ol.CompileError, match=problem):
        each(function, 1, **settings)
