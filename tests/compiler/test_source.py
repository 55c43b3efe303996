"""Wherever a kernel is defined, its source is found, or the error says that it is gone."""

import json
import warnings

from offload.backend.quiet import ignoring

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
