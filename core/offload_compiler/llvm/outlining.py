"""Outlines stretches of a long function, since LLVM's time grows faster than a function does.

    b1:                             b1:
      %v3 = add i64 %v1, %v2          %b1.all = call {i32, i64} @f.b1(i64 %v1, i64 %v2)
      ...                             %v3 = extractvalue %b1.all, 1
      br %v9, label %b7, label %b8    switch (extractvalue %b1.all, 0), %b7, [1, %b8]

A stretch is a run of basic blocks that is entered only at its first. The builder makes no phi, so
all that crosses its edge is a value, a variable, or the choice of the next block.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from offload_compiler.llvm.builder import I32, Builder, Operand, Type, structure

LONG = 1500
"""Basic blocks. LLVM takes about two seconds for a function of so many."""
SHORTEST, LONGEST = 100, 300
"""Of a stretch, which is then long enough that its call costs little."""
_VALUE, _TARGET = re.compile(r"%(?:v|arg)\d+\b"), re.compile(r"label %(b\d+)")
_ACCESS = re.compile(r"(?:%v\d+ = load (?!volatile)|(store) ).*, ptr (%v\d+)")


class _Block(NamedTuple):
    label: str
    lines: list[str]

    @property
    def targets(self) -> list[str]:
        return _TARGET.findall(self.lines[-1])


def outline_stretches(function: Builder) -> None:
    if sum(line[-1] == ":" for line in function.lines) < LONG:
        return
    blocks = _reachable_blocks(function.lines)
    outliner = _Outliner(function, blocks)
    for first, end in reversed([*_stretches(blocks)]):
        blocks[first:end] = [outliner.call_of(first, end)]
    function.lines = _lines_of(blocks)[1:]  # the first block starts with the variables


def _lines_of(blocks: Sequence[_Block]) -> list[str]:
    return [line for block in blocks for line in (f"{block.label}:", *block.lines)]


def _reachable_blocks(lines: Sequence[str]) -> list[_Block]:
    blocks = [_Block("entry", [])]
    for line in lines:
        if line[-1] == ":":
            blocks.append(_Block(line[:-1], []))
        else:
            blocks[-1].lines.append(line)
    by_label, pending, seen = {block.label: block for block in blocks}, ["entry"], {"entry"}
    for label in pending:
        pending += (new := {*by_label[label].targets} - seen)
        seen |= new
    return [block for block in blocks if block.label in seen]


def _stretches(blocks: Sequence[_Block]) -> Iterator[tuple[int, int]]:
    """Each is as long as can be, and holds all of any loop whose head it holds."""
    sources = defaultdict(list)
    for at, block in enumerate(blocks):
        for label in block.targets:
            sources[label].append(at)
    first = 1
    while first < len(blocks):
        end = latest = first
        for at, block in enumerate(blocks[first : first + LONGEST], first):
            if not block.targets or (at > first and sources[block.label][0] < first):
                break
            latest = max(latest, sources[block.label][-1])
            end = at + 1 if latest <= at else end
        if end - first >= SHORTEST:
            yield first, end
        first = end if end - first >= SHORTEST else first + 1


def _live_variables(blocks: Sequence[_Block]) -> dict[str, frozenset[str]]:
    """For each block, those that may be read from its start on, before they are set."""
    accesses = {
        block.label: [found for found in map(_ACCESS.fullmatch, block.lines[::-1]) if found]
        for block in blocks
    }
    live, has_grown = dict.fromkeys(accesses, frozenset[str]()), True
    while has_grown:
        has_grown = False
        for block in reversed(blocks):
            names = {name for label in block.targets for name in live[label]}
            for access in accesses[block.label]:
                (names.discard if access[1] else names.add)(access[2])
            has_grown |= names != live[block.label]
            live[block.label] = frozenset(names)
    return live


class _Outliner:
    def __init__(self, function: Builder, blocks: Sequence[_Block]) -> None:
        self._function, self._blocks = function, [*blocks]
        self._places: defaultdict[str, list[int]] = defaultdict(list)
        """The blocks that name each value."""
        self._variables = dict(function.variables)
        """Those whose address is only loaded from and stored to."""
        for at, block in enumerate(blocks):
            for line in block.lines:
                access = _ACCESS.fullmatch(line)
                for name in _VALUE.findall(line):
                    self._places[name].append(at)
                    if not (access and access[2] == name):
                        self._variables.pop(name, None)
        self._live = _live_variables(blocks)

    def call_of(self, first: int, end: int) -> _Block:
        """Adds a function for these blocks, and gives the block that takes their place."""
        blocks, types = self._blocks[first:end], self._function.types
        lines = [line for block in blocks for line in block.lines]
        names = dict.fromkeys(name for line in lines for name in _VALUE.findall(line))
        defined = {line.partition(" ")[0] for line in lines}
        stored = {m[2] for m in map(_ACCESS.fullmatch, lines) if m and m[1]}
        shared = [n for n in names if self._places[n][0] < first or self._places[n][-1] >= end]
        variables = {name: self._variables[name] for name in names if name in self._variables}
        values = [Operand(types[n], n) for n in names if n not in defined and n not in variables]
        made = {name: types[name] for name in shared if name in defined}
        own = {block.label for block in blocks}
        exits = [*dict.fromkeys(t for block in blocks for t in block.targets if t not in own)]
        given = {n: type for n, type in variables.items() if n in self._live[blocks[0].label]}
        wanted = stored & {name for label in exits for name in self._live[label]}
        changed = {name: type for name, type in variables.items() if name in wanted}
        stretch = _Stretch(blocks, values, variables, given, changed, made, exits)
        callee = self._function.sibling(
            f"{self._function.name}.{blocks[0].label}", [], stretch.type
        )
        callee.params, callee.lines = stretch.arguments, stretch.body()
        return stretch.call(callee.name)


class _Stretch(NamedTuple):
    blocks: Sequence[_Block]
    values: Sequence[Operand]
    """Those that it takes from outside."""
    variables: Mapping[str, Type]
    """It has a copy of each."""
    given: Mapping[str, Type]
    changed: Mapping[str, Type]
    """The variables whose values go in, and those whose values come back."""
    made: Mapping[str, Type]
    """The values that are used outside it."""
    exits: Sequence[str]

    @property
    def type(self) -> Type:
        return structure([I32, *self.changed.values(), *self.made.values()])

    @property
    def arguments(self) -> list[Operand]:
        label, pairs = self.blocks[0].label, self.given.items()
        return [*self.values, *(Operand(type, f"{name}.to.{label}") for name, type in pairs)]

    def body(self) -> list[str]:
        kept = {f"{name}.kept": type for name, type in self.made.items()}
        results = {"%exit": I32, **self.changed, **kept}
        lines = [f"{name} = alloca {type}" for name, type in {**self.variables, **results}.items()]
        starts = zip(self.arguments[len(self.values) :], self.given, strict=True)
        lines += [f"store {start}, ptr {name}" for start, name in starts]
        lines.append(f"br label %{self.blocks[0].label}")
        for line in _lines_of(self.blocks):
            name = line.partition(" ")[0]
            lines.append(line)
            if name in self.made:
                lines.append(f"store {self.made[name]} {name}, ptr {name}.kept")
        for number, label in enumerate(self.exits):
            lines += [f"{label}:", f"store i32 {number}, ptr %exit", "br label %leave"]
        lines.append("leave:")
        whole = "poison"
        for at, (name, type) in enumerate(results.items()):
            lines.append(f"%part{at} = load {type}, ptr {name}")
            lines.append(f"%parts{at} = insertvalue {self.type} {whole}, {type} %part{at}, {at}")
            whole = f"%parts{at}"
        return [*lines, f"ret {self.type} {whole}"]

    def call(self, callee: str) -> _Block:
        label, whole = self.blocks[0].label, self.type
        lines = [f"{n}.to.{label} = load {type}, ptr {n}" for n, type in self.given.items()]
        arguments = ", ".join(map(str, self.arguments))
        lines.append(f'%{label}.all = call {whole} @"{callee}"({arguments})')
        results = [f"%{label}.exit", *(f"{name}.from.{label}" for name in self.changed), *self.made]
        lines += [
            f"{name} = extractvalue {whole} %{label}.all, {n}" for n, name in enumerate(results)
        ]
        lines += [f"store {type} {n}.from.{label}, ptr {n}" for n, type in self.changed.items()]
        if not self.exits:
            return _Block(label, [*lines, "unreachable"])
        cases = " ".join(f"i32 {n}, label %{to}" for n, to in enumerate(self.exits) if n)
        return _Block(
            label, [*lines, f"switch i32 %{label}.exit, label %{self.exits[0]} [{cases}]"]
        )
