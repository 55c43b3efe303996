"""Wherever a kernel is defined, its source is found, or the error says that it is gone."""

import enum
import functools
import json
import math
import warnings

import numpy as np
import pytest

import offload as ol
from offload.backend.quiet import ignoring
from offload.testing.evaluating import each

PROGRAM = """\
import numpy as np, offload as ol
def twice(x): return 2 * x
def make(shift):
    @ol.kernel
    def fill(out):
        out[ol.global_id()] = twice(ol.global_id()) + shift
    return fill

make(5).over(3)(out := np.zeros(3, int))
print(out)
"""


def test_a_set_of_constants_is_the_same_in_any_order():
    def is_listed(n):
        return n in {0, 8, 16}

    code = is_listed.__code__
    listed = next(c for c in code.co_consts if isinstance(c, frozenset))
    other = frozenset(list(listed)[::-1])  # as a .pyc may have it
    assert repr(other) != repr(listed)
    is_listed.__code__ = code.replace(
        co_consts=tuple(other if c is listed else c for c in code.co_consts)
    )
    assert each(is_listed, [8, 9]).tolist() == [True, False]


def test_python_dash_c(command):
    assert command("-c", PROGRAM).stdout == "[5 7 9]\n"


def test_standard_input_from_a_file(command, tmp_path):
    (tmp_path / "input").write_text(PROGRAM)
    with open(tmp_path / "input") as file:
        assert command("-", stdin=file).stdout == "[5 7 9]\n"


def test_a_pipe_keeps_no_source(command, tmp_path):
    message = command("-", stdin=PROGRAM, status=1, OFFLOAD_CACHE=tmp_path).stderr
    assert "the source of fill was not kept by Python\ndefine it in a file" in message


def test_exec_keeps_no_source(command):
    other = PROGRAM.replace("2 * x", "3 * x")
    script = f"{PROGRAM}exec(bytes.fromhex('{other.encode().hex()}').decode())"
    assert "the source of twice was not kept" in command("-c", script, status=1).stderr


def test_notebook_cells(command, tmp_path):
    first, second = PROGRAM.split("\n\n")
    cells = [first, f"%time 0\n{second}", "def twice(x): return 20 * x", second]
    notebook = {
        "cells": [{"cell_type": "code", "source": c, "metadata": {}, "outputs": []} for c in cells]
    }
    script = (
        "import json, sys; from IPython import InteractiveShell\n"
        "for cell in json.load(sys.stdin)['cells']:\n"
        "    InteractiveShell.instance().run_cell(cell['source'], True).raise_error()"
    )
    output = command("-c", script, stdin=json.dumps(notebook), IPYTHONDIR=tmp_path).stdout
    assert output.endswith("[5 7 9]\n[ 5 25 45]\n")


def test_source_as_people_save_it(command, tmp_path):
    text = PROGRAM.replace("    ", "\t").replace("shift", "décalage").replace("\n", "\r\n")
    (tmp_path / "bom.py").write_bytes(text.encode("utf-8-sig"))
    (tmp_path / "latin.py").write_bytes(f"# coding: latin-1\r\n\f\r\n{text}".encode("latin-1"))
    assert command("bom.py").stdout == command("latin.py").stdout == "[5 7 9]\n"


def test_a_file_edited_while_it_runs_is_never_misread(command, tmp_path):
    edit = "open(__file__, 'w').write(text.replace('2 * x', '3 * x'))"
    program = PROGRAM.replace("\n\n", f"\nkernel, text = make(5), open(__file__).read(); {edit}\n")
    (tmp_path / "job.py").write_text(program.replace("make(5).over", "kernel.over"))
    assert command("job.py").stdout == "[5 7 9]\n"


def test_overlapping_threads_leave_the_warning_filters_as_they_were():
    before, first, second = list(warnings.filters), ignoring(UserWarning), ignoring(UserWarning)
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    with warnings.catch_warnings(record=True) as seen:
        warnings.warn("hidden", stacklevel=1)
    second.__exit__(None, None, None)
    assert (seen, warnings.filters) == ([], before)


def wrapping(function):
    @functools.wraps(function)
    def wrapper(*args):
        return 2 * function(*args)

    return wrapper


@ol.function
def thrice(x):
    return 3 * x


# fmt: off
plus_one = lambda v: v + 1; plus_two = lambda v: v + 2  # noqa: E702, E731
# fmt: on
EITHER = (lambda v: v * 5, lambda v: v * 7, lambda v: v * 5)


@pytest.mark.parametrize(
    "function",
    [
        wrapping(ol.popcount),
        wrapping(math.sqrt),
        wrapping(thrice),
        ol.function(wrapping(thrice)),
        plus_one,
        plus_two,
        *EITHER,
    ],
)
def test_the_body_that_python_runs_is_compiled(function):
    assert each(function, 9) == function(9)


def test_a_kernel_made_of_a_wrapper_runs_the_wrapper():
    @ol.kernel
    def first(out):
        out[0] = 1

    @ol.kernel
    @functools.wraps(first)
    def second(out):
        out[0] = 2

    first.over(1)(out := np.zeros(1))
    second.over(1)(out)
    assert out[0] == 2


@pytest.mark.parametrize("function", [np.emath.sqrt, functools.singledispatch(math.sqrt)])
def test_a_namesake_of_a_known_function_is_not_taken_for_it(function):
    with pytest.raises(ol.CompileError, match="cannot be called"):
        each(function, -4.0)


def test_captures_that_print_alike_get_code_of_their_own():
    def closure(number, text):
        return lambda x: math.copysign(x, number) + (text == "a")

    letters = enum.StrEnum("letters", "a b")
    cases = [(math.nan, letters.a), (-math.nan, letters.a), (math.nan, letters.b)]
    assert [each(closure(*case), 5.0)[0] for case in cases] == [6, -4, 5]


EDITED_UNDER_PYTEST = """\
import pathlib, numpy as np, offload as ol, pytest
def shift(x):
    assert x > 0
    return x + 3
def kept(x):
    assert x > 0
    return x + 4
def run(a, function): a[0] = function(a[0])
def test_it():
    path = pathlib.Path(__file__)
    path.write_text(path.read_text().replace({!r}, {!r}, 1))
    ol.kernel(run).over(1)(a := np.ones(1), kept)
    assert a[0] == 5
    with pytest.raises(ol.CompileError, match="has changed since"):
        ol.kernel(run).over(1)(a, shift)
"""


@pytest.mark.parametrize(
    ("edit", "hook"), [(("x + 3", "x * 3"), "false"), (("x > 0", "x < 0"), "true")]
)
def test_an_edit_is_seen_where_pytest_rewrote_the_asserts(command, tmp_path, edit, hook):
    (tmp_path / "test_edit.py").write_text(EDITED_UNDER_PYTEST.format(*edit))
    command("-m", "pytest", "-p", "no:cacheprovider", "-o", f"enable_assertion_pass_hook={hook}")


CHECKED = """\
import offload as ol, typeguard
@ol.kernel
{}
def fill(a: ol.Array1D[ol.f64]) -> None:
    a[0] = 1
"""
LAUNCH = "import checked, numpy; checked.fill.over(1)(a := numpy.zeros(1)); print(a)"


@pytest.mark.parametrize(
    ("decorator", "start", "cause"),
    [
        ("", "typeguard.install_import_hook('checked')", "rewritten by the import hook typeguard"),
        ("@typeguard.typechecked", "0", "@typeguard.typechecked has rewritten it"),
    ],
)
def test_a_tool_that_rewrites_code_is_named(command, tmp_path, decorator, start, cause):
    (tmp_path / "checked.py").write_text(CHECKED.format(decorator))
    assert cause in command("-c", f"import typeguard; {start}; {LAUNCH}", status=1).stderr


def test_a_kernel_stays_one_under_beartypes_import_hook(command, tmp_path):
    (tmp_path / "checked.py").write_text(CHECKED.format(""))
    script = f"import beartype.claw; beartype.claw.beartype_package('checked'); {LAUNCH}"
    assert command("-c", script).stdout == "[1.]\n"
