"""Has every kernel of this process compiled with checks, and collects what they find."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

from offload.backend.loader import Library, keep_for_good
from offload.backend.target import ENTRY, Parameter, python_kernel
from offload.launch.signature import Aggregate, Signature, field_names
from offload.launch.variant import Variant
from offload.races.footprint import WRITE, Footprint
from offload.races.judge import Judge
from offload.races.suspects import SuspiciousJudge
from offload.runtime import selection
from offload.runtime.executable import Executable, make_executable
from offload.runtime.timing import Subject
from offload_compiler import ir
from offload_compiler.analysis.footprint import accessing_ops
from offload_compiler.analysis.uses import names_in
from offload_compiler.api import instruments
from offload_compiler.api.making import target_of
from offload_compiler.ir.types import GLOBAL
from offload_compiler.pipeline import Analysis, compiling
from offload_host import cpu
from offload_host.compile_runtime import compile_part
from offload_host.explain import vector_width
from offload_tools.check.findings import Finding
from offload_tools.check.heap import Heap
from offload_tools.check.instrumenting import Orders, instrument, shared_arrays, without_locks
from offload_tools.check.own_arrays import mark_loads, poison_new_arrays
from offload_tools.check.unset import UnsetReads
from offload_tools.check.watching import OnOneThread, Shadow, Watch, Watched


class Checker:
    def __init__(self) -> None:
        with compiling("the checks"):
            code = compile_part("offload_tools.check.native", cpu.levels()[cpu.BASELINE])
        self._library = Library(code)
        self._heap, self._shadow = Heap(self._library), Shadow()
        self._reads = UnsetReads(self._library, self._heap, self._note)
        self._findings: dict[object, Finding] = {}
        self.kernels: set[Subject] = set()

    @property
    def findings(self) -> list[Finding]:
        return list(self._findings.values())

    def start(self) -> None:
        """For the rest of the process's life. No kernel may have been launched yet."""
        keep_for_good(self)
        self._heap.start_poisoning()
        poison_new_arrays()
        selection.keep_to_host()
        instruments.current = self

    def _note(self, finding: Finding) -> None:
        """One for each set of lines, whichever version of the code met it."""
        lines = frozenset((access.line, access.does) for access in finding.accesses)
        self._findings.setdefault((finding.kind, finding.kernel, lines, finding.made_at), finding)

    def mark(self, kernel: ir.Kernel) -> ir.Kernel:
        return mark_loads(kernel, self._reads)

    def code_for(
        self,
        subject: Subject,
        variant: Variant,
        analysis: Analysis,
        options: Mapping[str, Any],
        judge: Judge | None,
    ) -> tuple[Executable, Judge | None]:
        self.kernels.add(subject)
        kernel, device = analysis.kernel, variant.device
        named = (name for each in variant.signature for name in _arrays_in(*each))
        arrays = dict(zip(kernel.arrays, named, strict=True))
        footprint = Footprint([], [], [])
        if type(judge) is Judge:  # any other kind admits a launch only with a proof
            footprint = (judge := SuspiciousJudge(judge)).footprint
        watched = Watched(subject.name, footprint, arrays, [*shared_arrays(kernel).values()])

        @functools.cache
        def version(numbers: frozenset[int]) -> Executable:
            atomic, doubted = {n for n in numbers if n >= 0}, sorted(~n for n in numbers if n < 0)
            with compiling(subject.name):
                watch = Watch(self._shadow, watched, doubted, self._note)
                ops = _ops_of(kernel, footprint) if doubted else []
                sites = {
                    ops[n]: (site, footprint.accesses[n].kind == WRITE)
                    for n, site in watch.sites.items()
                }
                names = {array.position: name for array, name in arrays.items()}
                orders = Orders(self._library, self._reads, names, atomic, sites, watch.address)
                checked = instrument(kernel, orders)
                is_serial = bool(doubted) or _has_global_atomics(checked)
                made = analysis._replace(
                    kernel=without_locks(checked) if is_serial else checked,
                    uses_atomics=analysis.uses_atomics or bool(atomic),
                )
                scalar = {"lanes": 1} if _is_better_as_scalar(kernel, footprint, doubted) else {}
                compiled = target_of(device).compile({ENTRY: made}, {**scalar, **options})
            facts = {**made.metadata(), **compiled.facts[ENTRY], "convention": "direct"}
            module = device.context.load(
                python_kernel(compiled.kind, device.description.arch, compiled.code)
            )
            code = make_executable(subject, device, module, ENTRY, facts, made.numba_functions)
            return OnOneThread(code, facts, watch) if is_serial else code

        if judge is None:
            return version(frozenset()), None
        judge.version = version
        return Executable(None, analysis.metadata()), judge  # every launch asks the judge instead


def _ops_of(kernel: ir.Kernel, footprint: Footprint) -> list[ir.Op]:
    """For each access. The footprint of a region leaves out some arrays' reads and writes."""
    found = {key: iter(ops) for key, ops in accessing_ops(kernel).items()}
    return [next(found[access.array, access.kind]) for access in footprint.accesses]


def _is_better_as_scalar(kernel: ir.Kernel, footprint: Footprint, watched: list[int]) -> bool:
    """Visits go lane by lane, and their arithmetic is no reason for vectors."""
    if not watched or not ir.SUBGROUP_OPS.isdisjoint(names_in(kernel.function)):
        return False
    return any(footprint.accesses[n].loops for n in watched) or vector_width(kernel) == 1


def _has_global_atomics(kernel: ir.Kernel) -> bool:
    operations = ir.operations([kernel.function.body])
    return any(op.name == "atomic" and op.args[0].type is GLOBAL for op in operations)


def _arrays_in(name: str, part: Signature) -> Iterator[str]:
    if isinstance(part, Aggregate):
        fields = field_names(part.kind)
        for number, item in enumerate(part.items):
            yield from _arrays_in(name + (f".{fields[number]}" if fields else f"[{number}]"), item)
    elif isinstance(part, Parameter) and part.rank is not None:
        yield name
