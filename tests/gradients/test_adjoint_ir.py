"""What the passes make of small kernels. Each case fails if its optimisation is lost."""

import math
from collections import Counter

import numpy as np
import pytest

import offload as ol
from launch_gradients import derivative_of
from offload.launch.launcher import described
from offload_compiler import ir
from offload_compiler.gradients.adjoint.jumps import with_jumps
from offload_compiler.gradients.adjoint.pruning import prune
from offload_compiler.gradients.adjoint.storage import name_storage_once
from offload_compiler.gradients.adjoint.structure import structured
from offload_compiler.ir.parser import parse_kernel
from offload_compiler.ir.printer import format_kernel
from offload_compiler.ir.verifier import verify

HEAD = "kernel rank=1\nfunction f(%0: global pointer, %1: bool, %2: bool, %3: int64):\n"


def as_a_tree(text):
    kernel = parse_kernel(HEAD + text)
    prune(body := structured(kernel.function), params := kernel.function.params)
    verify(function := with_jumps("f", params, body))
    return format_kernel(kernel.with_function(function)).removeprefix(HEAD)


def test_two_tests_with_one_target_are_one_branch_and_a_raise_is_no_path():
    before = """\
  block0:
    block1:
      leave block1() if %1
      leave block1() if %2
      block2:
        %4: bool = lt %3, 5
        leave block2() if %4
        check<0> True
      store (%0 + 0)[], 1.0
      leave block1()
    leave block0()
"""
    assert (
        as_a_tree(before)
        == """\
  block0:
    %4: bool = or %1, %2
    block1:
      leave block1() if %4
      store (%0 + 0)[], 1.0
      leave block1()
    leave block0()
"""
    )


def test_a_loop_whose_results_nothing_reads_is_dropped():
    before = """\
  block0:
    %4: int64 = block1:
      loop with (%5: int64) = (%3):
        %6: bool = lt %5, 2
        leave block1(%5) if %6
        %7: int64 = shr %5, 1
        again(%7)
    leave block0()
"""
    assert as_a_tree(before) == "  block0:\n    leave block0()\n"


def test_a_storage_gets_one_name():
    twice = """\
  block0:
    block1:
      %4: private pointer = storage<@0 size=8 unit=8>
      store (%4 + 0)[], 1.0
      leave block1()
    %5: private pointer = storage<@0 size=8 unit=8>
    store (%5 + 0)[], 2.0
    leave block0()
"""
    verify(function := name_storage_once(parse_kernel(HEAD + twice)).function)
    assert [op.name for op in ir.operations([function.body])] == ["storage", "store", "store"]


def census(function, shape=8):
    """How many of each statement the adjoint's launches have."""
    args, found = (np.ones(9), np.ones(9)), Counter()

    def count(launcher, args):
        analysis = described(launcher, args, {}).found.executable.subject.analyse()
        statements = ir.walk([analysis.kernel.function.body])
        found.update(getattr(each, "name", type(each).__name__) for each in statements)
        found["launches"] += 1

    derivative_of(ol.kernel(function).over(shape), *args).backward(
        args, (np.ones(9), np.ones(9)), count
    )
    return found


def squared_sum(x, y):
    total, seed = 0.0, ol.global_id()
    for j in range(len(x)):
        seed = seed * 5 % 7
        total += x[ol.global_id()] ** 2 * j * seed
    y[ol.global_id()] = total * total


def recurrence(x, y):
    v = x[ol.global_id()]
    for _ in range(len(x)):
        v = math.sqrt(v + 1)
    y[ol.global_id()] = v


def linear_sweeps(x, y):
    for _ in range(len(x)):
        for i in range(1, len(x)):
            x[i] += 0.5 * x[i - 1] + y[i]


def difference(x, y):
    y[ol.global_id()] = x[ol.global_id() + 1] - x[ol.global_id()]


def products(x, y):
    i = ol.global_id()
    y[i] = x[i] * x[i + 1] * (1 + x[i])


@pytest.mark.parametrize(
    ("function", "shape", "expected"),
    [
        (squared_sum, 8, {"allocate": 0, "storage": 0, "For": 2, "store": 2, "atomic": 0}),
        (recurrence, 8, {"allocate": 0, "storage": 1}),
        (linear_sweeps, 1, {"allocate": 0, "For": 2}),
        (difference, 8, {"launches": 2, "atomic": 0, "store": 2}),
        (products, 8, {"launches": 2, "ne": 1}),
    ],
)
def test_an_adjoint_keeps_no_more_than_it_must(function, shape, expected):
    found = census(function, shape)
    assert {name: found[name] for name in expected} == expected
