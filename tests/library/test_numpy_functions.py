"""Each function of the manual's table beside NumPy: a sample, or with EVERY_TARGET=1 all trials."""

import ast
import inspect
import operator
import random

import numpy as np
import pytest

import against_numpy
import offload as ol
from differential import define
from function_cases import CASES
from supported import listed_functions
from systems import IS_THOROUGH

OF_UFUNCS = ("out", "where", "casting", "order", "dtype", "subok", "signature")
PARTS, SAMPLED_TRIALS = 4, 150


def trials():
    if IS_THOROUGH:
        return against_numpy.trials()
    return random.Random(0).sample(list(against_numpy.in_turns(CASES, 0, 1)), SAMPLED_TRIALS)


def test_every_function_of_the_table_has_cases():
    assert listed_functions() == CASES.keys()


@pytest.mark.parametrize("part", range(PARTS))
def test_calls_give_numpys_results(part):
    chosen = [t for t in trials() if against_numpy.DTYPES.index(t.dtype) % PARTS == part]
    assert chosen
    assert [f"{trial}: {problem}" for trial, problem in against_numpy.faults(chosen)] == []


def calls_of(name):
    spelled = name.replace("numpy.", "np.")
    nodes = (node for case in CASES[name] for node in ast.walk(ast.parse(case)))
    return [n for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func) == spelled]


def keywords_with_no_case(name):
    function, calls = operator.attrgetter(name.removeprefix("numpy."))(np), calls_of(name)
    used = {keyword.arg for call in calls for keyword in call.keywords}
    if isinstance(function, np.ufunc):
        return [key for key in OF_UFUNCS if key not in used]
    if isinstance(function, type):
        return []
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # older releases publish none for their built-in functions
        return []
    by_position = max(len(call.args) for call in calls)
    return [
        each.name
        for at, each in enumerate(parameters)
        if each.kind is each.KEYWORD_ONLY
        or (each.kind is each.POSITIONAL_OR_KEYWORD and at >= by_position)
        if each.name not in used
    ]


def first_line_of_refusal(name, key):
    call = min(calls_of(name), key=lambda call: len(call.args))
    arguments = ", ".join([*["x"] * len(call.args), f"{key}=x"])
    source = f"import numpy as np\ndef kernel(x):\n    {ast.unparse(call.func)}({arguments})\n"
    try:
        ol.kernel(define(source)).over(1)(np.ones(3))
    except ol.CompileError as error:
        return str(error).splitlines()[0]
    return "it is taken"


def test_a_keyword_has_a_case_or_is_refused_by_name_at_its_line():
    names = [name for name in CASES if name.startswith("numpy.")]
    pairs = [(name, key) for name in names for key in keywords_with_no_case(name)]
    wrong = {}
    for name, key in pairs:
        expected = f":3: {name.replace('numpy', 'np')}() does not take {key}= in a kernel"
        if expected not in (found := first_line_of_refusal(name, key)):
            wrong[name, key] = found
    assert wrong == {}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("np.median(t)", ol.CompileError, r"np.median\(\)"),
        ("np.nanstd(x, axis=2)", ol.CompileError, r"np.nanstd\(\): axis 2 does not exist"),
        ("np.lcm(x, 2)", ol.CompileError, r"np.lcm\(\) does not take a 1-D array of float64"),
        ("np.tile(x, 1.5)", ol.CompileError, r"np.tile\(\): reps must be an integer"),
        ("np.percentile(x, 150 * x[0])", ValueError, r"np.percentile\(\): a quantile lies"),
        ("np.nanmax(x[: int(x[0]) - 1])", ValueError, r"np.nanmax\(\): an empty array"),
    ],
)
def test_an_error_speaks_of_the_users_call(call, error, message):
    kernel = ol.kernel(define(f"import numpy as np\ndef kernel(x, t):\n    _ = {call}\n"))
    with pytest.raises(error, match=f">:3: {message}") as caught:
        kernel.over(1)(np.ones(3), np.zeros(3, "M8[D]"))
    assert call in str(caught.value)
    assert "offload_compiler" not in str(caught.value)


def test_a_result_whose_size_depends_on_the_data_may_be_long():
    @ol.kernel
    def count(x, out):
        out[0] = len(np.unique(x[: x[-1]]))

    count.over(1)(np.arange(2000), out := np.zeros(1, int))
    assert out[0] == 1999


def test_rows_whose_length_depends_on_the_data_make_an_array():
    @ol.kernel
    def add(x, out):
        row = x[: x[-1]]
        out[0] = np.array((row, row)).sum()

    add.over(1)(np.arange(4), out := np.zeros(1, int))
    assert out[0] == 6
