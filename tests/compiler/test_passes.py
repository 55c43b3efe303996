"""Each pass on its files of IR, and the switches that dump passes and turn them off."""

import numpy as np
import pytest

import ir_cases
import offload as ol
from ir_cases import AVX2, FISSION, PASSES
from offload.errors import SettingsError
from offload_compiler import pipeline
from offload_compiler.gpu import pipeline as gpu
from offload_compiler.gpu.prologue import Prologue
from offload_compiler.ir.parser import parse_kernel
from offload_compiler.ir.printer import format_kernel
from offload_compiler.ir.verifier import InvalidIR
from offload_compiler.passes.manager import Pass, run_passes
from offload_host.compile_kernels import describe
from offload_host.options import Options
from offload_host.pipeline import prepare, variant_of, variants_of

CASES = [case for name in ir_cases.names() for case in ir_cases.cases_of(name)]
OPTIMISATIONS = [name for name, each in PASSES.items() if not each.is_required]


@pytest.fixture
def session():
    """None is held, since the comparison with CPython starts its own."""


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.name}: {case.title}")
def test_a_pass_makes_what_its_file_says(case):
    assert case.run() == case.after


def test_every_pass_has_a_file_in_which_it_changes_something():
    assert {case.name for case in CASES if case.after} == {*PASSES, FISSION}


@pytest.mark.parametrize("name", OPTIMISATIONS)
def test_switching_off_an_optimisation_changes_what_is_emitted(name, monkeypatch):
    def emitted(case):
        kernel = pipeline.optimise(run_passes(pipeline.ON_ARRAYS, parse_kernel(case.before)))
        for_host = [describe(variants_of(kernel, Options(AVX2, n))) for n in (case.lanes, None)]
        for_host.append(describe([variant_of(prepare(kernel), case.schedule)]))
        on_gpus = run_passes(gpu.PASSES, kernel, Prologue(kernel))
        for_gpus = format_kernel(gpu.lower(run_passes(pipeline.FOR_GPUS, on_gpus), case.traits))
        return format_kernel(kernel), for_gpus, for_host

    cases = ir_cases.cases_of(name)
    with_it = list(map(emitted, cases))
    monkeypatch.setenv("OFFLOAD_DISABLE_PASSES", name)
    assert list(map(emitted, cases)) != with_it


def doubled(x):
    for j in range(len(x)):
        x[j, ol.global_id()] *= 2


def launch():
    with ol.init():
        ol.kernel(doubled).over(2)(x := np.ones((3, 2)))
    assert (x == 2).all()


def test_a_dump_comes_even_from_a_warm_cache(monkeypatch, capsys):
    launch()
    monkeypatch.setenv("OFFLOAD_DUMP_PASSES", "inline,host.polling")
    launch()
    _, first, *later = capsys.readouterr().err.split("# doubled after ")
    assert first.startswith("inline\n")
    assert " for %" not in first
    assert all(dump.startswith("host.polling\n") and "poll " in dump for dump in later)
    assert parse_kernel(later[0].partition("\n")[2]).function.name == "doubled"


def test_what_is_switched_off_is_part_of_the_caches_key(monkeypatch, tmp_path):
    monkeypatch.setenv("OFFLOAD_CACHE", str(tmp_path))
    counts = []
    for names in ("", "flatten,simplify", "simplify, flatten", "flatten"):
        monkeypatch.setenv("OFFLOAD_DISABLE_PASSES", names)
        launch()
        counts.append(len(list(tmp_path.glob("*.kernel"))))
    assert [count - counts[0] for count in counts] == [0, 1, 1, 2]


@pytest.mark.parametrize(
    ("variable", "name", "message"),
    [
        ("OFFLOAD_DISABLE_PASSES", "flaten", "did you mean 'flatten'"),
        ("OFFLOAD_DUMP_PASSES", "host.speculate", "did you mean 'host.speculation'"),
        ("OFFLOAD_DISABLE_PASSES", "inline", "without which no code can be made"),
    ],
)
def test_a_bad_name_is_refused(variable, name, message, monkeypatch):
    monkeypatch.setenv(variable, name)
    with pytest.raises(SettingsError, match=message):
        launch()


def test_the_tests_verify_after_every_pass():
    broken = parse_kernel("function f():\n  b:\n    %1: int64 = add 1, 2.0\n    leave b()")
    with pytest.raises(InvalidIR) as caught:
        Pass("careless", lambda _: broken)(broken._replace(math="fast"))
    assert caught.value.__notes__ == ["after the pass careless"]


def test_inspect_shows_each_version_that_is_emitted():
    @ol.kernel(options={"host": {"lanes": 8}})
    def shift(x, out):
        out[ol.global_id()] = x[ol.global_id() + 1]

    with ol.init():
        text = shift.inspect(np.ones(9), np.ones(8)).ir
    _, speculative, general = text.split("# 8 lanes, ")
    assert "require_below" in speculative
    assert "hint=prefetch" in speculative
    assert general.startswith("general\n")
    assert "require" not in general
