"""An `ol.jit` function gives what the plain one does."""

import copy
import math
import sys
import types

import numpy as np
import pytest

import offload as ol

X = np.linspace(-1, 2, 50) ** 3
TABLE = np.arange(20_000.0)
scale = 2.0


def assert_same(ours, theirs):
    assert type(ours) is type(theirs), (ours, theirs)
    if isinstance(ours, tuple | list):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(ours, dict):
        assert_same(list(ours.items()), list(theirs.items()))
    elif isinstance(ours, types.SimpleNamespace):
        assert_same(vars(ours), vars(theirs))
    elif isinstance(ours, np.ndarray | np.generic | float | complex):
        np.testing.assert_allclose(
            ours, theirs, rtol=1e-6 if "32" in str(np.result_type(ours)) else 1e-12, strict=True
        )
    else:
        assert ours == theirs


def check(function, *args, how=None):
    """`how`: what becomes of its first loop."""
    jitted = ol.jit(function)
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    assert_same(jitted(*ours), function(*theirs))
    assert_same(ours, theirs)
    if how is not None:
        report = jitted.inspect(*args)
        loops = [n for n in report.lines.values() if n.text.split()[0] in ("for", "while")]
        assert loops[0].how == how, report


def relax(u, sweeps):
    new = u.copy()
    for _ in range(sweeps):
        change = 0.0
        for i in ol.prange(1, len(u) - 1):
            new[i] = 0.5 * (u[i - 1] + u[i + 1])
            change = max(change, abs(new[i] - u[i]))
        u, new = new, u
    return u, change


@pytest.mark.parametrize(("size", "how"), [(50, "in order"), (5000, "Python")])
def test_time_loop_is_native_only_while_its_steps_are_small(size, how):
    check(relax, np.sin(np.arange(size)), 3, how=how)


@pytest.mark.parametrize("size", [50, 5000])
def test_swapped_arrays_keep_their_identity(size):
    u, jitted = np.sin(np.arange(size)), ol.jit(relax)
    assert jitted(u, 2)[0] is u
    assert not np.shares_memory(jitted(u, 1)[0], u)


def test_views_that_leave_a_loop_are_views():
    @ol.jit
    def first_positive(m):
        for row in m:
            if row[0] > 0:
                return row[1:], row

    m = np.array([[0.0, 1, 2], [3, 4, 5]])
    tail, row = first_positive(m)
    row[2] = -1
    assert tail.tolist() == [4, -1]
    assert m[1, 2] == -1


def test_new_arrays_that_leave_a_loop_still_share_memory():
    @ol.jit
    def last(n):
        for i in range(n):
            whole = np.full(4, i)
            same, part = whole, whole[1::2]
        return whole, same, part

    whole, same, part = last(3)
    part[:] = 7
    assert whole is same
    assert whole.tolist() == [2, 7, 2, 7]


def whole_view(x):
    return x[:]


@pytest.mark.parametrize(
    "view",
    [whole_view, lambda x: x[...], lambda x: x.T, lambda x: x.ravel(), lambda x: x.reshape(-1)],
)
def test_view_of_a_whole_array_is_another_object(view):
    @ol.jit
    def views(x, pair):
        for _ in range(2):
            own = np.ones(3)
            found = x, view(x), pair[0], view(pair[0]), own, view(own)
        return found

    x, pair = X.copy(), (X.copy(),)
    found = views(x, pair)
    assert "in order" in views.inspect(x, pair)
    assert found[0] is x
    assert found[2] is pair[0]
    for array, its_view in zip(found[::2], found[1::2], strict=True):
        assert its_view is not array
        assert np.shares_memory(its_view, array)


def ints_or_floats(x, big):
    best, total, steps, sentinel, kept = 0, 0, [], 100_000_000_000_000_000_000, 0.0
    for i in range(len(x)):
        best, sentinel = max(best, x[i]), min(sentinel, x[i] * 1e30)
        mixed = big + i if x[i] < 0 else 0.5
        steps.append(mixed * 2 + 1)
        if x[i] > 0:
            total += x[i]
            kept = x[i]
    return best, total, steps, mixed // 3, float(sentinel), kept


def sum_from_int(x):
    total, last = 0, 0.5
    for i in ol.prange(len(x)):
        last = i if x[i] < 0 else x[i]
        if x[i] > 0:
            total += x[i]
    return total, last


def whole_or_not(x, k):
    total, best = 0, 0.5
    for i in ol.prange(len(x)):
        total += 1 if x[i] < 0 else 0.5
        best = max(best, k[i])
    return total, best


@pytest.mark.parametrize("x", [X, X[:10], X[::-1]])
def test_integer_that_meets_a_float_keeps_its_value_and_class(x):
    check(ints_or_floats, x, 2**60 + 1, how="in order")
    check(sum_from_int, x, how="parallel")
    check(whole_or_not, x, np.arange(50) + 2**53, how="parallel")


@pytest.mark.parametrize("length", [0, 3])
def test_containers_that_leave_a_loop_are_one_where_they_were(length):
    @ol.jit
    def collect(x, given):
        for _ in range(2):
            own, other, seen = [], [], set()
            for value in x:
                own.append(value), other.append(value), given.append(1), seen.add(1)
            same, rows, again, both = own, [own, other, own], given, (seen, seen)
        return own, other, same, rows, again, both

    given = [0]
    own, other, same, rows, again, both = collect(X[:length], given)
    assert "Python" not in [n.how for n in collect.inspect(X, [0]).lines.values()][:-1]
    assert own is same is rows[0] is rows[2]
    assert own is not other is rows[1]
    assert again is given
    assert both[0] is both[1]


def reductions(x, k):
    total, product, least, bits, z, count = 1.5, 1, math.inf, 0, 0j, 0
    for i in ol.prange(len(x)):
        total = total + x[i] - 1
        product *= 1 + x[i] / 100
        if x[i] < least:
            least = x[i]
        if k[i] % 2:
            bits |= k[i]
            count += 1
            continue
        z += x[i] * 1j
    return total, product, least, bits, z, count, i


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_reductions_have_pythons_values_and_types(dtype):
    check(reductions, X.astype(dtype), np.arange(50, dtype=np.int32), how="parallel")


def test_arrays_are_reduced():
    def column_sums(m):
        sums = np.zeros(m.shape[1])
        for i in ol.prange(len(m)):
            sums += m[i]
        return sums

    check(column_sums, X.reshape(10, 5), how="parallel")


def test_plain_float_sum_keeps_its_order():
    def total(x):
        s = 0.0
        for i in range(len(x)):
            s += x[i]
        return s

    x = np.random.default_rng(0).normal(size=5000) * 10.0 ** np.arange(-10, 10).repeat(250)
    assert ol.jit(total)(x) == total(x)
    assert "floats" in ol.jit(total).inspect(x)


def shift(source, target):
    for i in range(len(target)):
        target[i] = source[i] + 1


def test_overlap_is_tested_at_each_call():
    jitted = ol.jit(shift)
    for _ in range(3):
        for pick in (lambda a: (a[:99], a[101:]), lambda a: (a[:-1], a[1:]), lambda a: (a, a)):
            ours, theirs = np.zeros(200), np.zeros(200)
            jitted(*pick(ours)), shift(*pick(theirs))
            assert (ours == theirs).all()
    assert "parallel" in jitted.inspect(ours[:99], ours[101:])
    assert "overlap" in jitted.inspect(ours[:-1], ours[1:])


def test_dependence_through_a_helper_is_found():
    def before(x, i):
        return x[i - 1]

    def running(x):
        for i in range(1, len(x)):
            x[i] += before(x, i)

    check(running, X, how="in order")


def scattered(x, k):
    for i, value in enumerate(k):
        j = value % 2
        x[j] += i


def gathered(x, k):
    for i in range(len(k)):
        j = k[i]
        x[i] = x[j] + 1


def guarded(x, k):
    for i in range(len(k)):
        half = i // 2
        if k[i] > 0:
            x[half] += x[i]


@pytest.mark.parametrize("function", [scattered, gathered, guarded])
def test_rounds_that_the_data_may_bring_together_run_in_order(function):
    check(function, X, np.arange(50) % 3, how="in order")


def reloaded(x, _, y, m):
    for i in range(len(x)):
        if x[i] > 0:
            for _ in range(m):
                x[i] -= 1
            if x[i] <= 0:
                y[i + 9] = y[i + 8] + 1


def reloaded_by_another_name(x, twin, y, m):
    for i in range(len(x)):
        if x[i] > 0:
            twin[i] = 0
            if x[i] <= 0:
                y[i + 9] = y[i + 8] + m


def wrapped(x, _, y, m):
    for i in range(len(x)):
        if m > 0 and ol.i64(np.int64(i) << 60) < 0:
            y[i + 9] = y[i + 8] + 1


@pytest.mark.parametrize("function", [reloaded, reloaded_by_another_name, wrapped])
def test_a_branch_that_only_seems_dead_counts_against_the_proof(function):
    check(function, x := np.ones(50, int), x, np.zeros(60), 3, how="in order")


def test_rounds_of_an_inner_loop_share_an_array_that_the_outer_one_makes():
    def push(total, x):
        total[0] += x
        return total[0]

    def running(a):
        for i in range(len(a)):
            total = np.zeros(1)
            for j in range(a.shape[1]):
                a[i, j] = push(total, a[i, j])

    check(running, np.outer(X, X), how="parallel")


def test_an_empty_middle_loop_leaves_the_outer_counter():
    def filling(a):
        i = -1
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                for k in range(a.shape[2]):
                    a[i, j, k] = 1
        return i

    check(filling, np.zeros((9, 0, 9)))


def to_the_greatest(out, counts, _):
    for i in range(max(counts)):
        out[i] = 1


def to_a_variable_named_max(out, _, max):
    for i in range(max):
        out[i] = 1


@pytest.mark.parametrize("function", [to_the_greatest, to_a_variable_named_max])
def test_a_repeated_launch_follows_its_bounds(function):
    jitted = ol.jit(function)
    for count in (20, 20, 20, 20, 21):
        jitted(out := np.zeros(50), np.array([1, count]), count)
        assert out.sum() == count


def test_racing_prange_is_refused_with_its_lines():
    @ol.jit
    def smooth(u):
        for i in ol.prange(1, len(u)):
            u[i] = u[i - 1]

    with pytest.raises(ol.LaunchError, match=r"(?s)race.*u\[i\] = u\[i - 1\]"):
        smooth(X.copy())


def after_loops(x, n):
    found = last = "never"
    for i in range(n):
        last = x[i] * 2
        if x[i] > 1:
            found = i
            break
    else:
        i = -1
    return found, last, i


@pytest.mark.parametrize("n", [0, 5, 50])
def test_variables_after_a_loop(n):
    check(after_loops, X, n, how="in order")


def test_variable_that_no_round_set_is_unbound():
    with pytest.raises(UnboundLocalError):
        ol.jit(relax)(X.copy(), 0)


def test_variable_may_be_unbound_at_the_start():
    def differences(x):
        for i in range(len(x)):
            now = x[i]
            if i:
                x[i] = now - earlier  # noqa: F821
            earlier = now

    check(differences, X, how="in order")


class Negative(Exception):
    def __init__(self, where):
        self.where = where


@pytest.mark.parametrize("loop", ["range", "prange"])
def test_own_exception_has_its_class_and_line(loop):
    def in_range(x):
        for i in range(len(x)):
            if x[i] < 0:
                raise Negative(where=i)

    def in_prange(x):
        for i in ol.prange(len(x)):
            if x[i] < 0:
                raise Negative(where=i)

    x, function = np.ones(100), locals()[f"in_{loop}"]
    x[37] = -1
    with pytest.raises(Negative) as caught:
        ol.jit(function)(x)
    assert caught.value.where == 37
    assert caught.traceback[-1].lineno + 1 == function.__code__.co_firstlineno + 3


def test_rounds_before_a_bad_index_are_done():
    target = np.zeros(51)
    with pytest.raises(IndexError, match=r"target.i. = source"):
        ol.jit(shift)(X, target)
    assert target.tolist() == [*(X + 1), 0]


def test_handler_sees_the_variables():
    def guarded(x):
        total = 0.0
        try:
            for i in range(100):
                total += x[i]
        except IndexError:
            return total, i

    check(guarded, X, how=None)


def test_any_python_between_regions(capsys):
    def steps(x, log):
        for step in range(2):
            log[f"step {step}"] = sorted(map(str, x[:2]))
            for i in range(len(x)):
                x[i] *= scale
        return f"{x.sum():.3}"

    check(steps, X, {}, how="Python")


def test_loop_over_elements_never_stays_python_in_silence():
    @ol.jit
    def parse(x):
        for i in range(len(x)):
            x[i] = float(repr(x[i] + 1)[11:-1])

    with pytest.raises(ol.CompileError, match=r"(?s)repr.*must compile it"):
        parse(X.copy())


def test_large_global_array_is_read_and_written(monkeypatch):
    def bump():
        for i in range(len(TABLE)):
            TABLE[i] += scale

    jitted, before = ol.jit(bump), TABLE.copy()
    for value in range(8):
        monkeypatch.setitem(globals(), "scale", float(value))
        jitted()
    assert (before + 28 == TABLE).all()


def test_attributes_and_containers():
    def advance(state, weights, out, settings):
        for i in range(len(weights)):
            state.time += settings["step"]
            state.grid.u[i] *= weights[i]
            out.append(state.time)

    state = types.SimpleNamespace(time=0.0, grid=types.SimpleNamespace(u=X))
    check(advance, state, [1.5, 2.5, 3.0], ["first"], {"step": 0.25}, how="in order")


def test_list_made_ahead_of_a_loop_stays_in_the_kernel():
    def peaks(x):
        found = []
        for i in range(1, len(x) - 1):
            if x[i - 1] < x[i] > x[i + 1]:
                found.append((i, x[i]))
        return found

    check(peaks, np.sin(np.arange(500.0)), how="in order")


def test_closures_keywords_and_defaults():
    def make(power):
        def weigh(x, /, factor=2, *more, offset=1.0, **named):
            def weight(v):
                return factor * v**power + offset

            out = np.empty_like(x)
            for i in range(len(x)):
                out[i] = weight(x[i])
            return out, more, named

        return weigh

    for power in (2, 3):
        check(make(power), X, how="parallel")
    assert_same(ol.jit(make(2))(X, 3, 4, offset=0.5, a=1), make(2)(X, 3, 4, offset=0.5, a=1))


def test_methods():
    class Base:
        def size(self):
            return 3

    class Field(Base):
        def __init__(self):
            self.__u = np.ones(20)

        @ol.jit
        def grown(self, by):
            for i in ol.prange(super().size()):
                self.__u[i] += by
            return self.__u

    assert Field().grown(by=2).sum() == 26
    assert "parallel" in Field().grown.inspect(2)


def test_nonlocal_variable_is_assigned():
    count = 0

    @ol.jit
    def tally(x):
        nonlocal count
        for value in x:
            count += int(value > 0)

    tally(X), tally(X)
    assert count == 2 * (X > 0).sum()


def test_generator():
    def sums(m):
        for row in m:
            total = 0.0
            for value in row:
                total += value
            yield total

    assert list(ol.jit(sums)(X.reshape(5, 10))) == list(sums(X.reshape(5, 10)))


def test_python_ints_may_grow_where_no_array_is_at_stake():
    def factorial(n):
        product = 1
        for k in range(2, n + 1):
            product *= k
        return product

    check(factorial, 10)
    check(factorial, 30)


def test_it_is_a_helper_in_a_kernel():
    total = ol.jit(lambda row: sum(row[k] for k in ol.prange(len(row))))

    @ol.kernel
    def row_sums(m, out):
        out[ol.global_id()] = total(m[ol.global_id()])

    row_sums.over(5)(X.reshape(5, 10), out := np.empty(5))
    np.testing.assert_allclose(out, X.reshape(5, 10).sum(axis=1))


@pytest.mark.parametrize("start", [0.1, 1e9 + 0.5])
def test_python_number_that_meets_float32_keeps_its_class(start):
    def highest(x, best):
        for value in x:
            if value > best:
                best = value
        return best

    check(highest, X.astype(np.float32), start)


def test_products_of_slices():
    def substitute(m, x):
        for i in range(1, len(x)):
            x[i] -= m[i, :i] @ x[:i] + np.dot(np.flip(x[:i]), m[:i, 0]) + (m[:2, :i] @ x[:i])[1]

    check(substitute, np.outer(X, X) / 500, X, how="in order")
    with pytest.raises(ValueError, match=r"m\[i, :i\] @ x"):
        ol.jit(substitute)(np.ones((50, 20)), X.copy())


class Spring:
    def __init__(self):
        self.stiffness, self.time = 2.0, 0.0

    @property
    def softness(self):
        return 1 / self.stiffness

    def force(self, x, offset=1):
        return (offset - x) / self.softness + self.time


def test_methods_and_properties_in_a_loop():
    def forces(x):
        spring = Spring()
        for i in range(len(x)):
            x[i] = spring.force(x[i])

    def in_time(x):
        spring = Spring()
        for i in range(len(x)):
            x[i] = spring.force(x[i], 2)
            spring.time = i * 0.5
        return spring.time

    check(forces, X, how="parallel")
    check(in_time, X, how="in order")


def test_nested_function_sees_the_last_rounds_variable():
    def delay(x, y):
        def earlier():
            return held

        held = 0.0
        for i in range(len(x)):
            y[i] = earlier()
            held = x[i]

    check(delay, X, np.zeros(50), how="in order")


@pytest.mark.parametrize("limit", [1, 100])
def test_status_is_text(limit):
    def search(x, limit):
        status = "not found"
        for i in range(len(x)):
            if x[i] * 2 > limit:
                status = "found"
                break
        return status

    check(search, X, limit, how="in order")


def halves(x, low, high):
    if high - low < 2:
        return x[low:high].sum()
    return halves(x, low, (low + high) // 2) + halves(x, (low + high) // 2, high)


def test_recursion_is_native_wherever_its_slices_are_short():
    """The ends of a short slice are as great as those of a long one."""
    x, jitted, calls = np.arange(60_000.0), ol.jit(halves), []
    assert jitted(x, 0, len(x)) == x.sum()
    sys.setprofile(lambda frame, event, _: calls.append((event, frame.f_code.co_name)))
    try:
        jitted(x, 0, len(x))
    finally:
        sys.setprofile(None)
    assert 1 < calls.count(("call", "halves")) < 100


def test_read_only_array_gets_numpys_error():
    with pytest.raises(ValueError, match="destination is read-only"):
        ol.jit(shift)(X, np.broadcast_to(1.0, 50))


def test_a_list_that_grows_keeps_its_own_items():
    def grow(items, x):
        for i in range(len(x)):
            x[i] += len(items) + items[0]
            items.append(i + 2)

    check(grow, [True, False], X, how="in order")


def test_a_guard_that_fails_leaves_its_captures_bound():
    def last_even(x):
        even = -1
        for i in range(len(x)):
            match i % 2, i:
                case 0, even if even > 100:
                    x[i] = 0
        return even

    check(last_even, X, how="in order")
