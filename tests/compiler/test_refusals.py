"""What a kernel cannot do is a CompileError at its line, with a hint."""

import numpy as np
import pytest

import offload as ol
from differential import define

HEAD = """\
import math, random, numpy as np, offload as ol
TABLE, ITEMS = np.ones(3), [1, 2]
def spin(n): return spin(n - 1) if n else 0
def kernel(x, n):
    i = ol.global_id()
"""
REFUSED = [
    ("v = [1, 2]", "a list", "ol.private"),
    ("v = [k for k in x]", "comprehension", "for loop"),
    ("v = {1: 2}", "a dict", "NamedTuple"),
    ("x[i] = ITEMS[0]", "a list", "tuple"),
    ("x[i] = 'a' + 'b'", "str", "text can only be printed"),
    ("x[i] = len(str(i))", "str()", "text can only be printed"),
    ("try: pass\nexcept Exception: pass", "try", "with if"),
    ("with x: pass", "with", "outside"),
    ("import os", "import", "top of the module"),
    ("def inner(): pass", "nested function", "outside"),
    ("global ITEMS", "global", "to an array"),
    ("yield 1", "yield", "to an array"),
    ("return 1", "cannot return a value", "to an array"),
    ("x[i] = 1j", "complex", "NamedTuple"),
    ("x[i] = TABLE[i]", "capture an array", "as an argument"),
    ("x[i / 2] = 1", "must be an integer, not float64", "//"),
    ("x[i] = x + 1", "1-D array", "index the array"),
    ("x[i] = x.sum()", "sum()", "index the array"),
    ("v = np.zeros(3)", "numpy.zeros()", "ol.private"),
    ("x[i] = random.random()", "cannot be called", "ol.random_uniform"),
    ("x[i] = x[i] if n else ol.i32(1)", "float32", "int32"),
    ("v = ol.private(n, ol.f32)", "known at compile time", "captured constant"),
    ("v = ol.private(10**9, ol.f32)", "over the limit", "smaller"),
    ("x[i] = ol.global_id(1)", "axis 1 does not exist", "more axes"),
    ("x[i] = missing", "'missing' is not defined", ""),
    ("x[i] = x[i] << 1", "<< does not take float32", "convert"),
    ("x[i] = 9**9**9", "too large", "float"),
    ("if x[i] > 0: ol.barrier()", "only some work-items", "every work-item"),
    ("if i > 2: x[i] = ol.group_sum(1)", "only some work-items", "every work-item"),
]


def refusal(body, group=4):
    kernel = ol.kernel(define(HEAD + "".join(f"    {line}\n" for line in body.split("\n"))))
    with pytest.raises(ol.CompileError) as caught:
        kernel.over(4, group=group)(np.zeros(4, np.float32), 3)
    return caught.value


@pytest.mark.parametrize(("body", "problem", "hint"), REFUSED)
def test_unsupported_python(body, problem, hint):
    error = refusal(body)
    first, excerpt, carets, *rest = str(error).splitlines()
    assert error.lineno == 6
    assert first.startswith(f"{error.filename}:6: ")
    assert problem in first
    assert excerpt.strip() == body.split("\n")[0]
    assert set(carets) == {" ", "^"}
    assert hint in "\n".join([first, *rest])


def test_the_caret_is_under_the_fault():
    assert str(refusal("é = x[i / 2]")).splitlines()[1:3] == ["    é = x[i / 2]", "          ^^^^^"]


def test_recursion_shows_the_chain_of_calls():
    error = refusal("x[i] = spin(n)")
    assert error.lineno == 3
    assert "write it as a loop" in str(error)
    assert f"called from kernel at {error.filename}:6" in str(error)


def test_two_types_in_one_variable_names_both():
    error = refusal("v = x[0]\nfor k in range(n):\n    v = ol.f64(k)\nx[i] = v")
    assert error.lineno == 8
    assert all(word in str(error) for word in ("'v'", "float32", "float64", "line 6"))


def test_a_barrier_after_an_uneven_return():
    assert refusal("if x[i] > 0: return\nol.barrier()").lineno == 7


def test_group_functions_need_groups():
    assert "group=" in str(refusal("ol.barrier()", group=None))


@pytest.mark.parametrize(
    "body",
    [
        "x[i] = " + " + ".join(["x[i]"] * 400),
        "x[i] = n",
        "while True:\n    if n: break\nx[i] = 3",
        "if n == 0: pass\n" + "".join(f"elif n == {k}: x[i] = {k}\n" for k in range(1, 90)),
        "for k in range(0): x[i // 0] = -ol.i64(-2**63) // -1\nx[i] = ol.u8(259)",
    ],
    ids=["long sum", "weak store", "endless loop", "long elif", "dead faults"],
)
def test_odd_but_legal_code_compiles(body):
    kernel = ol.kernel(define(HEAD + "".join(f"    {line}\n" for line in body.split("\n"))))
    kernel.over(4)(x := np.full(4, 3 / 400), 3)
    assert x == pytest.approx([3] * 4)
