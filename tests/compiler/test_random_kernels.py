import re
from pathlib import Path

import pytest

import against_python
import differential
import offload as ol
import oracle
from offload_compiler.frontend import (
    dispatch,
    exceptions,
    fitting,
    float_range,
    mixed,
    overflow,
    recursion,
)
from offload_compiler.frontend.kinds import lists
from offload_compiler.interpreter import numbers
from offload_compiler.lower.aliasing import Aliasing
from offload_compiler.pipeline import Analysis
from plain_python import KINDS, generate


@pytest.fixture
def session():
    """None is held, since the comparison starts one for each side."""


@pytest.mark.parametrize("seed", range(90))
def test_each_vector_width_agrees_with_the_interpreter(seed):
    differential.check(seed, 3 + seed % 8, differential.NATIVE_WIDTHS)


@pytest.mark.parametrize("seed", range(200, 230))
def test_scalar_code_and_odd_widths_agree_with_the_interpreter(seed):
    differential.check(seed, 5, differential.ODD_WIDTHS)


def test_the_comparison_notices_a_wrong_operator(monkeypatch):
    right = numbers.binary
    monkeypatch.setattr(
        numbers, "binary", lambda name, a, b: right("add" if name == "xor" else name, a, b)
    )

    def compare():
        for seed in range(120):
            differential.check(seed, 3 + seed % 8, differential.NATIVE_WIDTHS[:1])

    with pytest.raises(AssertionError, match="expected"):
        compare()


@pytest.mark.parametrize("seed", [*range(19), *range(20, 50)])  # 19 alone takes ten seconds
def test_plain_python_agrees_with_cpython(seed):
    with ol.init():
        against_python.check(seed)


def test_the_oracle_notices_a_mistake_of_the_front_end(monkeypatch, tmp_path):
    right = dispatch.compare
    monkeypatch.setenv("OFFLOAD_CACHE", str(tmp_path))
    monkeypatch.setattr(
        dispatch,
        "compare",
        lambda frame, name, *sides: right(frame, name.replace("ne", "eq"), *sides),
    )
    with ol.init(), pytest.raises(AssertionError, match="expected"):
        list(map(against_python.check, range(120)))


KERNEL = ol.kernel
BROKEN_RULES = {
    "merges": (r"\bm\d+ = ", mixed, "keeps_python_numbers", lambda _: False),
    "overflows": (r"loud\d", overflow, "keeps_ints_exact", lambda _: False),
    "conversions": ("", fitting, "_to_integer", lambda f, v, type, **_: f.builder.cast(v, type)),
    "cancellations": (r"equal\d", ol, "kernel", lambda f, **o: KERNEL(f, **o | {"math": "fast"})),
    "float32-math": (r"12 / 4\n.*math.log\(math", float_range, "MAY_STRAY", ()),
    "updates": (r"counts\[", Analysis, "with_atomic", lambda analysis, _: analysis),
    "exceptions": (r"100 // unknown", exceptions, "_class_named", lambda _: None),
    "recursion": (r"\(left - 1", recursion, "is_same", lambda *_: True),
    "containers": (r"\n    nest\d+\[.*len.*\] = ", lists, "set_item", lambda *_, **__: None),
    "arrays": (r"(array\d+)\[:\] \S*= .*\1\[::-1\]", Aliasing, "may_meet", lambda *_, **__: False),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_oracle_notices_a_broken_rule(kind, monkeypatch, tmp_path):
    pattern, *patch = BROKEN_RULES[kind]
    monkeypatch.setenv("OFFLOAD_CACHE", str(tmp_path))
    monkeypatch.setattr(*patch)

    def shows(seed):
        case = generate(seed, 1, [kind], [kind])
        if kind == "conversions":
            return oracle.run(case.source, case.shape, case.group, case.arguments).errors
        return re.search(pattern, case.source)

    seeds = filter(shows, range(3000))
    signs = r"expected|only CPython|only the compiled|unreported|does not fit"
    with ol.init(), pytest.raises((AssertionError, ol.CompileError), match=signs):
        [
            against_python.check(seed, kinds=[kind], most_statements=1, always=[kind])
            for seed in seeds
        ]


def test_the_oracle_imports_nothing_of_offload(command):
    script = (
        "import sys, oracle, overflows, plain_python\n"
        "for case in (plain_python.generate(seed, 6) for seed in range(30)):\n"
        "    oracle.run(case.source, case.shape, case.group, case.arguments)\n"
        "print([name for name in sys.modules if name.startswith('offload')])"
    )
    assert command("-c", script, PYTHONPATH=Path(oracle.__file__).parent).stdout == "[]\n"
