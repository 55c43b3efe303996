"""What a kernel cannot do is a CompileError at its line, with a hint."""

import numpy as np
import pytest

import offload as ol
from differential import define

HEAD = """\
import math, random, numpy as np, offload as ol
TABLE, LARGE, ITEMS = np.ones(3), np.ones(10**4), [1, 2]
def spin(n): return spin(n - 1) if n else np.ones(2) @ n
def kernel(x, n):
    i = ol.global_id()
"""
REFUSED = [
    ("v = [1]; v.append((1, 2))", "both int and (int, int)", "of one kind"),
    ("v = [x, 1]; v.pop()", "cannot keep both", "of one kind"),
    ("v = [0]; v[0] = x", "int and a 1-D array", "of one kind"),
    ("v = []; v.append(lambda: n)", "cannot keep the function", "a tuple"),
    ("v = ITEMS if n else []; v.append(1)", "may be such a one", "list()"),
    ("for k in x: v = (v,) if k else None", "more deeply nested", "a list"),
    ("v = {x}", "cannot be a key", "tuples"),
    ("for _ in x: v = None; x[0] = v + 1", "does not take None", "every path"),
    ("TABLE[i:] = TABLE[: len(x) * i]", "cannot write to a captured array", "as an argument"),
    ("TABLE[x.astype(int)] = TABLE[: len(x) * i]", "write to a captured array", "as an argument"),
    ("v = [1]; v.push(2)", "has no push()", ""),
    ("v = [1]; v *= 2", "has no *=", "a = a * b"),
    ("v = tuple([k for k in range(i)])", "known at compile time", "a list"),
    ("v = [k for k in range(i)]; np.zeros(v)", "known at compile time", "index it"),
    ("v = tuple(k for k in (1, 2) if k > i)", "depends on a condition", "a list"),
    ("v = list(zip())", "zip() cannot be called", "for ... in"),
    ("ITEMS.append(1)", "is captured", "list()"),
    ("v = (k for k in x)", "cannot be kept", "sum()"),
    ("f = lambda v: n; x[i] = f(n := 2)", "a nested function reads", "statement"),
    ("v = x.flat", "indexed or looped over", ".ravel()"),
    ("x.flat[:2] = 1", "one integer", ".ravel()"),
    ("{1, n}.pop()", "a set has no pop()", "discard"),
    ("for k in {1, n}: pass", "cannot run over a set", "sorted()"),
    ("v = list({1, n})", "a set", "sorted()"),
    ("v = np.asarray(n); v += 1", "cannot be changed", "a = a + b"),
    ("x[i] = (x[i] > 0) is True", "Python's own bools", ""),
    ("v = {}; v['a'] = 1", "are numbers", "an Enum"),
    ("v = {'a': 1}; v['a'] = 2", "its keys are text", "mutable dataclass"),
    ("{1: 2}.popitem()", "no such popitem()", "setdefault"),
    ("raise SystemExit", "cannot raise that", "a class of Exception"),
    ("min(1, **x)", "** takes a dict", "name each"),
    ("np.transpose(np.eye(2), (0, 0))", "do not name each", ""),
    ("ITEMS.sort()", "is captured", "list()"),
    ("ITEMS[0] = 1", "is captured", "list()"),
    ("x[i] = 'a' + 'b'", "str", "text can only be printed"),
    ("x[i] = len(str(i))", "str()", "text can only be printed"),
    ("try: pass\nexcept* Exception: pass", "except*", "a plain except"),
    ("with x: pass", "with", "outside"),
    ("import os", "import", "top of the module"),
    ("global ITEMS", "global", "to an array"),
    ("yield 1", "yield", "to an array"),
    ("return 1", "cannot return a value", "to an array"),
    ("x[i] = 1j", "complex", ".real"),
    ("TABLE[i] = 1", "captured array", "as an argument"),
    ("x[i] = LARGE[i]", "cannot capture an array", "as an argument"),
    ("x[i / 2] = 1", "must be an integer, not float64", "//"),
    ("x[i] = x + 1", "1-D array", "index the array"),
    ("v = np.arange(3); v *= 0.5", "holds int64", "astype"),
    ("v = x[:2] if i else np.zeros(2)", "array of float64", "the dtype that holds"),
    ("v = np.ones(2); v *= 1j", "the result is complex128", "keep its .real"),
    ("x[i] = np.random.default_rng(1).normal()", "cannot be called", "ol.random_uniform"),
    ("x[i] = np.random.RandomState(i).rand()", "cannot be called", "ol.random_uniform"),
    ("np.random.seed(1)", "cannot be called", "ol.random_uniform"),
    ("print(x[i] if i else None)", "float32 or None", "is None"),
    ("x[i] = np.random.normal()", "cannot be called", "ol.random_uniform"),
    ("x[i] = random.random()", "cannot be called", "ol.random_uniform"),
    ("x[i] = ol.u64(i) if n else ol.i32(1)", "uint64", "int32"),
    ("x[i] = ol.global_id(1)", "axis 1 does not exist", "more axes"),
    ("x[i] = missing", "'missing' is not defined", ""),
    ("x[i] = x[i] << 1", "<< does not take float32", "convert"),
    ("x[i] = 9**9**9", "too large", "float"),
    ("if x[i] > 0: ol.barrier()", "only some work-items", "every work-item"),
    ("ol.group_sort(np.zeros(3))", "takes shared arrays", "ol.shared()"),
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


@pytest.mark.parametrize(
    "made", ["np.ones(int(x[0]))", "np.ones((1, int(x[0])))[0]", "np.flatnonzero(x[: int(x[0])])"]
)
def test_an_array_sized_by_the_data_may_be_long(made):
    kernel = ol.kernel(define(HEAD + f"    v = {made}\n    v[-1] = 2\n    x[1] = v[-1] * len(v)"))
    kernel.over(1)(x := np.full(200_000, 1e5), 0)
    assert x[1] == 2e5


def test_the_caret_is_under_the_fault():
    assert str(refusal("é = x[i / 2]")).splitlines()[1:3] == ["    é = x[i / 2]", "          ^^^^^"]


def test_a_refusal_in_a_helper_shows_the_chain_of_calls():
    error = refusal("x[i] = spin(n)")
    assert error.lineno == 3
    assert f"called from kernel at {error.filename}:6" in str(error)


def test_two_types_in_one_variable_names_both():
    error = refusal("v = ol.u64(0)\nfor k in range(n):\n    v = ol.i64(k)\nx[i] = v")
    assert error.lineno == 8
    assert all(word in str(error) for word in ("'v'", "uint64", " int64", "line 6"))


def test_a_barrier_in_a_loop_of_uneven_length():
    assert refusal("if i > n: return\nfor k in range(i): ol.barrier()\nx[i] = 1").lineno == 7


def test_group_functions_need_groups():
    assert "group=" in str(refusal("ol.barrier()", group=None))


@pytest.mark.parametrize(
    "body",
    [
        "x[i] = " + " + ".join(["x[i]"] * 400),
        "x[i] = n",
        "while True:\n    if n: break\nx[i] = 3",
        "if n == 0: pass\n" + "".join(f"elif n == {k}: x[i] = {k}\n" for k in range(1, 90)),
        "for k in range(0): x[i // 0] = -ol.i64(-2**63) // -1\nx[i] = ol.u8(ol.i64(259))",
    ],
    ids=["long sum", "weak store", "endless loop", "long elif", "dead faults"],
)
def test_odd_but_legal_code_compiles(body):
    kernel = ol.kernel(define(HEAD + "".join(f"    {line}\n" for line in body.split("\n"))))
    kernel.over(4)(x := np.full(4, 3 / 400), 3)
    assert x == pytest.approx([3] * 4)


@pytest.mark.parametrize(
    ("padded", "problem"),
    [
        (lambda x: np.pad(x, (1, -1)), "none negative"),
        (lambda x: np.pad(x, 1, "mean"), "mode is constant, edge"),
        (lambda x: np.pad(x, 1, constant_values=(1, 2, 3)), "made of pairs"),
    ],
)
def test_padding_that_is_not_modelled_is_an_error(padded, problem):
    @ol.kernel
    def first(x):
        x[0] = padded(x)[0]

    with pytest.raises(ValueError, match=problem):
        first.over(1)(np.ones(2))
