"""Kernels that are large as written, or once their helpers are inlined."""

import numpy as np
import pytest

import differential
import offload as ol
from differential import define
from offload_compiler.frontend.carried import Carried
from offload_host.plan import strategy


def long_sum(lines):
    body = "".join(f"    o[i] += a[i + {k}]\n" for k in range(lines))
    source = f"import offload as ol\ndef kernel(o, a):\n    i = ol.global_id() - 1\n{body}"
    return ol.kernel(define(source), options={"host": {"lanes": 8}})


def test_a_kernel_with_many_checks_has_them_only_in_scalar_code():
    kernel, o, a = long_sum(30), np.zeros(50), np.arange(80.0)
    listing = kernel.inspect(o, a)
    assert "general, lane by lane" in listing.ir
    assert "llvm.masked" not in listing.llvm
    kernel.over(50)(o, a)
    assert np.roll(o, 1).tolist() == [sum(a[i + k] for k in range(30)) for i in range(-1, 49)]
    with pytest.raises(IndexError, match="index 70 is out"):
        kernel.over(50)(o, a[:70])


@pytest.mark.parametrize("session", [None])
@pytest.mark.parametrize("seed", range(400, 410))
def test_any_kernel_may_fall_back_lane_by_lane(seed, session, monkeypatch, tmp_path):
    monkeypatch.setenv("OFFLOAD_CACHE", str(tmp_path))
    monkeypatch.setattr(strategy, "MANY_CHECKS", 0)
    differential.check(seed, 5, differential.NATIVE_WIDTHS[1:2])


def tree(leaf, depth, **settings):
    lines = ["import offload as ol", f"def f0(x, a): return {leaf}"]
    lines += [f"def f{n + 1}(x, a): return f{n}(f{n}(x, a), a)" for n in range(depth)]
    lines += [f"def kernel(a): a[ol.global_id()] = f{depth}(a[ol.global_id()], a)", ""]
    return ol.kernel(define("\n".join(lines)), **settings)


def test_a_tree_of_helpers_that_only_compute_stays_a_tree():
    kernel, a = tree("(x ^ x >> 3) + 1", 14, overflow="wrap"), np.arange(9)
    assert len(kernel.inspect(a).ir.splitlines()) < 10_000
    expected = a.copy()
    for _ in range(1 << 14):
        expected = (expected ^ expected >> 3) + 1
    kernel.over(9)(a)
    assert (a == expected).all()


def test_such_a_tree_still_reports_an_overflow_with_its_operands():
    launch = tree("(x | 1) + 1", 14, options={"host": {"lanes": 1}}).over(2)
    launch(a := np.array([0, 6]))
    assert a.tolist() == [2**15, 2**15 + 6]
    with pytest.raises(OverflowError, match=rf"{2**63 - 1} \+ 1 overflows int64"):
        launch(np.array([0, 2**63 - 1000]))


def test_one_that_must_be_inlined_is_refused_with_the_cure():
    with pytest.raises(ol.CompileError, match=r"calls in f\d+\(\) are inlined.*calls in a loop"):
        tree("x + a[0]", 14).over(1)(np.zeros(1))


def nested_sums(depth):
    lines = [line for k in range(depth) for line in (f"s{k} = 0.0", "for _ in range(n):")]
    lines = [" " * (place // 2) + line for place, line in enumerate(lines)]
    lines.append(f"{' ' * depth}s{depth} = x[0]" + "".join(f" + s{k}" for k in range(depth)))
    return [*lines, *(f"{' ' * k}s{k - 1} += s{k}" for k in range(depth, 0, -1)), "x[1] = s0"]


def nested_extremes(depth):
    return [f"x[1] = {'max(' * depth}x[0]{' for _ in range(n))' * depth}"]


@pytest.mark.parametrize("lines", [nested_sums, nested_extremes])
def test_a_further_level_of_loops_does_not_double_the_translation(lines, monkeypatch):
    rounds, widen = [], Carried.widen
    monkeypatch.setattr(Carried, "widen", lambda self: rounds.append(self) or widen(self))
    plain = define("def kernel(x, n):\n" + "".join(f" {line}\n" for line in lines(11)))
    x, expected = np.float32([[0.3, 0], [0.3, 0]])
    ol.kernel(plain).over(1)(x, 1)
    plain(expected, 1)
    assert x.tolist() == expected.tolist()
    assert 11 < len(rounds) < 2**10
