"""`c[k] += h(c)`, where the call may write to `c`: no update is lost, or it is refused."""

import numpy as np
import pytest

import offload as ol

KEYS = np.arange(64) % 4


def straight(c, k):
    c[1] += 1
    return 2


def same_element(c, k):
    c[k] += 1
    return 2


def in_a_loop(c, k):
    for j in range(2, len(c)):
        c[j] += 1
    return 2


def atomically(c, k):
    ol.atomic_add(c, 3, 1)
    return 2


HELPERS = [straight, same_element, in_a_loop]


@pytest.mark.parametrize("helper", [*HELPERS, atomically])
def test_a_shared_element_is_refused_with_both_lines(helper):
    @ol.kernel
    def count(c, keys):
        k = keys[ol.global_id()]
        c[k] += helper(c, k)

    with pytest.raises(ol.CompileError, match=r"c\[k\] \+= helper.*\n.*:\d+: the call writes here"):
        count.over(len(KEYS))(np.zeros(5, int), KEYS)


@pytest.mark.parametrize("helper", HELPERS)
def test_a_work_items_own_element_is_as_in_python(helper):
    def step(c, keys, i):
        c[i, keys[i]] += helper(c[i], keys[i])

    found, wanted = np.zeros((2, len(KEYS), 5), int)
    ol.kernel(lambda c, keys: step(c, keys, ol.global_id())).over(len(KEYS))(found, KEYS)
    for i in range(len(KEYS)):
        step(wanted, KEYS, i)
    assert (found == wanted).all()


def test_calling_first_loses_nothing():
    @ol.kernel
    def count(c, keys):
        k = keys[ol.global_id()]
        v = in_a_loop(c, k)
        c[k] += v

    count.over(len(KEYS))(c := np.zeros(5, int), KEYS)
    assert c.tolist() == [32, 32, 96, 96, 64]


def test_a_prange_runs_in_order():
    def count(c, keys):
        for i in ol.prange(len(keys)):
            c[keys[i]] += in_a_loop(c, keys[i])

    ol.jit(count)(found := np.zeros(5, int), keys := np.tile(KEYS, 1000))
    count(wanted := np.zeros(5, int), keys)
    assert (found == wanted).all()


def in_turns(a, b, n):
    if n:
        a[n % 2] += in_turns(b, a, n - 1)
    return n + 1


def from_a_list(arrays, n):
    if n:
        arrays[n % 2][0] += from_a_list(arrays, n - 1)
    return n + 1


@pytest.mark.parametrize(
    "call",
    [
        lambda a, b, i: in_turns(a[0], b[0], i),
        lambda a, b, i: in_turns(a[i], b[0], i),
        lambda a, b, i: from_a_list([a[0], b[0]], i),
    ],
)
def test_recursion_is_refused_however_it_reaches_a_shared_array(call):
    kernel = ol.kernel(lambda a, b: print(call(a, b, ol.global_id())))
    with pytest.raises(ol.CompileError, match="make the call first"):
        kernel.over(4)(np.zeros((4, 2), int), np.zeros((4, 2), int))


def test_recursion_may_exchange_its_own_rows_and_arrays():
    def step(a, b, i):
        in_turns(a[i], b[i], i + in_turns(np.zeros(i + 2, int), np.zeros(i + 3, int), i))

    found, wanted = np.zeros((2, 2, 4, 2), int)
    ol.kernel(lambda a, b: step(a, b, ol.global_id())).over(4)(*found)
    for i in range(4):
        step(*wanted, i)
    assert (found == wanted).all()


def test_an_update_behind_two_looks_at_a_changed_element_is_not_lost():
    @ol.kernel
    def drain(x, emptied, steps):
        i = ol.global_id(0)
        if x[i] > 0:
            for _ in range(steps):
                x[i] -= 1
            if x[i] <= 0:
                emptied[0] += 1

    drain.over(1000, on="host")(np.ones(1000, int), emptied := np.zeros(1, int), 3)
    assert emptied[0] == 1000
