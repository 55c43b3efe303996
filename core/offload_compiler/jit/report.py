"""What became of each line of a function."""

import ast
from collections.abc import Sequence
from typing import NamedTuple

from offload_compiler.jit.outlines import Outline
from offload_compiler.jit.surroundings import Surroundings
from offload_compiler.jit.syntax import LOOPS, find

PARALLEL, COMPILED, PYTHON, BY_NUMBA = "parallel", "in order", "Python", "Numba"


class Line(NamedTuple):
    how: str
    why: str
    text: str


class Inspection(str):
    """What `inspect` returns: a table, and in `lines` its rows by line number."""

    lines: dict[int, Line]


class Report:
    def __init__(self, around: Surroundings) -> None:
        self._around = around
        self._notes: dict[int, tuple[str, str]] = {}

    def note(self, outline: Outline, how: str, why: str, launched: Sequence[ast.For] = ()) -> None:
        first, last = outline.first.lineno, max(s.end_lineno or 0 for s in outline.body)
        if how != PYTHON:
            self.note_lines(first, last, how, "")
            for inner in find(LOOPS, outline.body):
                if how == PARALLEL and inner.lineno not in [loop.lineno for loop in launched]:
                    self._notes[inner.lineno] = how, "each work-item runs this loop in order"
        self._notes[first] = how, why

    def reason_at(self, outline: Outline) -> str:
        return self._notes.get(outline.first.lineno, ("", ""))[1]

    def note_lines(self, first: int, last: int, how: str, why: str) -> None:
        self._notes.update(dict.fromkeys(range(first, last + 1), (how, "")))
        self._notes[first] = how, why

    def finish(self) -> Inspection:
        around, lines = self._around, dict[int, Line]()
        for number in range(around.body[0].lineno, (around.body[-1].end_lineno or 0) + 1):
            text = around.lines[number - 1].rstrip()
            if text and not text.lstrip().startswith("#"):
                lines[number] = Line(*self._notes.get(number, (PYTHON, "")), text)
        rows = [f"{around.function.__name__} in {around.filename}"]
        for number, (how, why, text) in lines.items():
            rows.append(f"{number:5} {how:8} {text}" + f"  # {why}" * bool(why))
        inspection = Inspection("\n".join(rows))
        inspection.lines = lines
        return inspection
