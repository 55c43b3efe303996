"""The manual's table of what is supported says just what the compiler takes."""

import numpy as np

import offload as ol
from differential import define
from offload_compiler.frontend.vocabulary import NAMES
from supported import MODULES, listed_functions, rows

STATEMENTS = {
    "if": "if a: pass",
    "while": "while a > 9: pass",
    "for": "for _ in x: pass",
    "else": "for _ in x: pass\nelse: pass",
    "break": "for _ in x: break",
    "continue": "for _ in x: continue",
    "return": "if a > 9: return",
    "match": "match a:\n  case 1: pass",
    "assert": "assert a",
    "raise": "if a > 9: raise RuntimeError('no')",
    "try": "try: a // b\nexcept ZeroDivisionError: pass",
    "except": "try: x[9]\nexcept (IndexError, KeyError): pass",
    "finally": "try: pass\nfinally: pass",
    "def": "def inner(): pass",
    "del": "del [a][0]",
    "pass": "pass",
}
LOOPS = {"zip": "x, x", "itertools.combinations": "x, 2", "np.ndindex": "a, b"}


def test_it_lists_every_function_and_no_other():
    known = {name for name in NAMES if name.partition(".")[0] in MODULES.values()}
    assert listed_functions() == known - {"builtins.breakpoint"}


def test_its_syntax_compiles_and_runs(capsys):
    table = dict(rows())
    kinds = (
        "operators",
        "indices and slices",
        "literals and comprehensions",
        "attributes and properties",
    )
    lines = [
        *(line for word in table["statements"] for line in STATEMENTS[word].split("\n")),
        *(f"for _ in {name}({LOOPS.get(name, 'x')}): pass" for name in table["for over"]),
        *(f"_ = {example}" for kind in kinds for example in table[kind]),
    ]
    head = "import itertools, numpy as np\ndef kernel(a, b, x, m):\n"
    kernel = ol.kernel(define(head + "".join(f"    {line}\n" for line in lines)))
    kernel.over(1)(1, 2, np.arange(3), np.eye(3))
    assert capsys.readouterr().out == "    1\n"
