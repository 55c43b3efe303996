"""The files of IR in tests/compiler/passes, one for each pass and named after it.

A case starts with `=== what it shows`, has the input, and then `--- unchanged`, or `--- becomes`
and what must come out. To write the outputs afresh, and then review them:

    python tests/support/ir_cases.py [PASS ...]
"""

import ast
import re
import sys
from pathlib import Path
from typing import NamedTuple

from offload_compiler import pipeline
from offload_compiler.gpu import pipeline as gpu
from offload_compiler.gpu.printing.traits import PrinterTraits
from offload_compiler.gpu.prologue import Prologue
from offload_compiler.gpu.traits import Traits
from offload_compiler.ir.parser import parse_kernel
from offload_compiler.ir.printer import format_kernel
from offload_compiler.ir.verifier import verify
from offload_host import cpu
from offload_host import pipeline as host
from offload_host.passes.barrier_fission import split_at_barriers
from offload_host.plan.variant import Schedule

FOLDER = Path(__file__).parents[1] / "compiler" / "passes"
LOWERINGS = (*gpu.LOWERINGS, *gpu.FOR_PRINTERS)
PASSES = {each.name: each for each in (*pipeline.PASSES, *host.PASSES, *gpu.PASSES, *LOWERINGS)}
FISSION = "host.barrier-fission"
AVX2 = cpu.Level("avx2", "x86-64-v3", "", 256, True, True, has_masks=False, needs=())


class Case(NamedTuple):
    name: str
    title: str
    before: str
    after: str | None

    def __str__(self):
        outcome = "unchanged\n" if self.after is None else f"becomes\n{self.after}"
        return f"=== {self.title}\n{self.before}--- {outcome}"

    @property
    def lanes(self):
        return 1 if "in scalar code" in self.title else 8

    @property
    def schedule(self):
        """A title may end in choices of the schedule, such as `with packs=True`."""
        choices = re.findall(r"(\w+)=(\S+)", self.title.partition(", with ")[2])
        return Schedule(
            AVX2, self.lanes, **{name: ast.literal_eval(text) for name, text in choices}
        )

    @property
    def traits(self):
        if (lacks := self.title.partition(", lacking ")[2]) or PASSES[
            self.name
        ] in gpu.FOR_PRINTERS:
            return PrinterTraits(frozenset(lacks.split(" and ")))
        traits = Traits()
        traits.names_lanes = traits.swaps_lanes = traits.signals_faults = (
            "as NVIDIA's" in self.title
        )
        return traits

    def run(self):
        """The text that the pass makes, or None if it changes nothing."""
        kernel = parse_kernel(self.before)
        verify(kernel.function)
        if self.name == FISSION:
            results = [part for part, _ in split_at_barriers(kernel)]
        elif PASSES[self.name] in gpu.PASSES:
            results = [PASSES[self.name](kernel, Prologue(kernel))]
        elif PASSES[self.name] in LOWERINGS:
            results = [PASSES[self.name](kernel, self.traits)]
        else:
            each = PASSES[self.name]
            takes_schedule = each in host.PASSES and each not in (
                *host.BEFORE_PLANNING,
                host.LEADER,
            )
            results = [each(kernel, self.schedule) if takes_schedule else each(kernel)]
        for result in results:
            verify(result.function)
        text = "".join(map(format_kernel, results))
        return None if text == format_kernel(kernel) else text


def cases_of(name):
    pattern = r"^=== (.*?)\n(.*?)^--- (\w+)\n(.*?)\n?(?=^===|\Z)"
    found = re.findall(pattern, (FOLDER / f"{name}.ir").read_text(), re.DOTALL | re.MULTILINE)
    return [
        Case(name, title, before, after.rstrip() + "\n" if outcome == "becomes" else None)
        for title, before, outcome, after in found
    ]


def names():
    return sorted(path.stem for path in FOLDER.glob("*.ir"))


if __name__ == "__main__":
    for name in sys.argv[1:] or names():
        fresh = [str(case._replace(after=case.run())) for case in cases_of(name)]
        (FOLDER / f"{name}.ir").write_text("\n".join(fresh))
