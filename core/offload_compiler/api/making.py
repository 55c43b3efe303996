"""Makes a kernel's code for one use: from the cache on disk, or else by compiling it."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from offload.backend import Grid
from offload.backend.in_process import KernelContext
from offload.backend.target import ENTRY, Target, python_kernel
from offload.cache import Entry, cache_in
from offload.errors import CompileError, LaunchError
from offload.launch.signature import Aggregate, Constant
from offload.launch.variant import Bounds, Variant
from offload.races.independence import Prover
from offload.races.judge import Judge
from offload.runtime import timing
from offload.runtime.executable import Executable, check_needs, make_executable
from offload.runtime.state import DeviceState
from offload.trace import log, traced
from offload_compiler.api import instruments
from offload_compiler.api.captures import Captures
from offload_compiler.api.definition import Definition, Rounds, is_judged
from offload_compiler.api.extents import (
    MoreWanted,
    Rows,
    Wanted,
    constants_in,
)
from offload_compiler.api.instruments import Instrument
from offload_compiler.garbage import collecting_seldom
from offload_compiler.switches import switches
from offload_compiler.version import compiler_version

if TYPE_CHECKING:
    from offload_compiler.pipeline import Analysis, Request

FirstLaunch = tuple[Grid, Sequence[Any]]


class Use(NamedTuple):
    variant: Variant
    wanted: Wanted
    rows: Rows | None
    """None until the compiler has looked for them."""
    bounds: Bounds
    waived: frozenset[str] = frozenset()
    """The premises of a GPU's code that a launch has broken."""
    shared: frozenset[int] | None = None
    """The updates that are atomic. None for those that the launch at hand needs."""
    may_overlap: bool = False
    """Whether it is for launches whose arrays overlap, since the usual code is not."""


class Code(NamedTuple):
    """The first version that was made, and what chooses among them all."""

    executable: Executable
    judge: Judge | None


class Maker:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._unused: tuple[object, Analysis] | None = None
        """The analysis that found rows. It serves again if they turn out to be long."""

    def stages(self, use: Use) -> dict[str, str]:
        from offload_compiler.ir.printer import format_kernel
        from offload_compiler.pipeline import compiling

        variant = use.variant
        with compiling(self._definition.function.__name__):
            analysis = self._analyse(use, self.snapshot(variant))
            if is_judged(self._definition.function):
                analysis = analysis.with_atomic(frozenset(analysis.races()["shared"]))
            lowered = target_of(variant.device).stages(analysis, self._options(variant))
            return {"ir": format_kernel(analysis.kernel), **lowered}

    def written(self, use: Use) -> list[int]:
        from offload_compiler.pipeline import compiling

        with compiling(self._definition.function.__name__):
            return self._analyse(use, self.snapshot(use.variant)).written

    def is_interpreted(self, variant: Variant) -> bool:
        return variant.device.session.settings.interpret and self._definition.is_interpretable

    def _options(self, variant: Variant) -> Mapping[str, Any]:
        return self._definition.options.get(variant.device.plugin.name, {})

    def snapshot(self, variant: Variant) -> Captures:
        captures = Captures()
        captures.add(self._definition.function)
        pending = [part for _, part in variant.signature]
        for part in pending:
            if isinstance(part, Aggregate):
                captures.add_instance(part.kind, part.extras)
                captures.add(len(part.items))
                pending += part.items
            else:
                captures.add((part.item,) if isinstance(part, Constant) else repr(part))
        return captures

    def key(self, variant: Variant, captures: Captures) -> str:
        definition, device = self._definition, variant.device
        target = target_of(device).identity(self._options(variant))
        choices = (
            definition.checked,
            definition.math,
            definition.overflow,
            definition.rounds,
            definition.shared_bytes,
            variant.grid,
            device.plugin.name,
            target,
            sorted(switches().disabled),
        )
        return f"{compiler_version()}\n{choices}\n{captures.fingerprint}"

    def obtain(
        self, use: Use, captures: Captures, key: str, launch: FirstLaunch | None = None
    ) -> Code:
        """`launch` is for a first version. The others say in `use` what they are."""
        code = self._definition.function.__code__
        subject = timing.Subject(repr(self), f"{code.co_filename}:{code.co_firstlineno}")
        with timing.compiling(subject):
            if instruments.current is not None:
                return self._instrumented(instruments.current, use, captures, subject)
            return self._obtain(use, captures, key, launch, subject)

    def _instrumented(
        self, instrument: Instrument, use: Use, captures: Captures, subject: timing.Subject
    ) -> Code:
        from offload_compiler.pipeline import compiling

        with compiling(subject.name):
            analysis, options = self._analyse(use, captures), self._options(use.variant)
            judge = self._judge(self._races(analysis)) if self._is_judged() else None
            return Code(*instrument.code_for(subject, use.variant, analysis, options, judge))

    def _obtain(
        self,
        use: Use,
        captures: Captures,
        key: str,
        launch: FirstLaunch | None,
        subject: timing.Subject,
    ) -> Code:
        variant = use.variant
        device, settings = variant.device, variant.device.session.settings
        cache = cache_in(settings.cache)
        numba_functions: list[Any] = []
        judge = None
        if switches().dumped or not captures.is_portable or (entry := cache.get(key)) is None:
            log("compiling %s %s", self, variant)
            entry, numba_functions, judge = self._compile(use, captures, launch)
            if captures.is_portable and not numba_functions:
                cache.put(key, entry)
        else:
            log("%s %s is in the cache %s", self, variant, cache.folder)
        name, facts = self._definition.function.__name__, entry.metadata
        if "wanted" in facts:
            wanted = {(position, axis): limit for position, axis, limit in facts["wanted"]}
            raise MoreWanted(wanted, facts["rows"] and [(at, axis) for at, axis in facts["rows"]])
        if "refusal" in facts:
            refusal = CompileError(facts["refusal"])
            refusal.filename, refusal.lineno = facts["where"]
            raise refusal
        if "is_unproved" in facts:  # of an earlier launch, and perhaps not of this one
            assert launch is not None
            (judge or self._judge(facts["races"])).prove(*launch)  # type: ignore[attr-defined]
            return self.obtain(use, captures, f"{key}\nproved", launch)
        check_needs(name, facts, device)
        module = device.context.load(
            python_kernel(facts["kind"], device.description.arch, entry.code)
        )
        use = use._replace(shared=(own := frozenset(facts["atomic_updates"])))
        subject = subject._replace(analyse=functools.partial(self._analyse_again, use, captures))
        executable = make_executable(subject, device, module, ENTRY, facts, numba_functions)

        def weaker(broken: frozenset[str]) -> Executable:
            other = use._replace(waived=use.waived | broken)
            return self.obtain(other, captures, f"{key}\n{sorted(own), sorted(broken)}").executable

        @functools.cache
        def version(shared: frozenset[int]) -> Executable:
            if shared == own:
                return executable
            other = use._replace(shared=shared)
            return self.obtain(other, captures, f"{key}\n{sorted(shared)}").executable

        if facts.get("premises"):
            executable.without_premises = weaker
        if "races" in facts:
            judge = judge or self._judge(facts["races"])
            judge.version = version
        return Code(executable, judge)

    def _is_judged(self) -> bool:
        rounds = self._definition.rounds
        return rounds is not Rounds.ONE if rounds else is_judged(self._definition.function)

    def _judge(self, facts: dict[str, Any]) -> Judge:
        kind = Prover if self._definition.rounds is Rounds.UNPROVED else Judge
        return kind(self._definition.function.__name__, facts)

    def _races(self, analysis: Analysis) -> dict[str, Any]:
        apart = {"assumes_apart": analysis.kernel.apart == "assumed"}
        if (rounds := self._definition.rounds) is None:
            return analysis.races() | apart
        from offload_compiler.analysis.rounds import facts_of_rounds

        needs_proof = rounds is Rounds.UNPROVED
        return apart | facts_of_rounds(
            analysis.kernel, self._definition.own_arrays, needs_proof=needs_proof
        )

    def interpret(self, use: Use, captures: Captures) -> Code:
        """Its work-items take turns, so it loses no update."""
        from offload_compiler.interpreter import Interpreted
        from offload_compiler.pipeline import compiling

        with compiling(self._definition.function.__name__):
            analysis = self._analyse(use, captures, interpreted=True)
            executable = Interpreted(analysis, use.variant.signature)
            if not is_judged(self._definition.function):
                return Code(executable, None)
            judge = Judge(self._definition.function.__name__, analysis.races())
            judge.version = lambda _: executable
            return Code(executable, judge)

    @traced("compile")
    @collecting_seldom()  # while the compiler is imported, too
    def _compile(
        self, use: Use, captures: Captures, launch: FirstLaunch | None
    ) -> tuple[Entry, list[Any], Judge | None]:
        from offload_compiler.pipeline import compiling

        variant, function, judge = use.variant, self._definition.function, None
        rounds = self._definition.rounds
        metadata: dict[str, Any] = {}
        with compiling(function.__name__):
            try:
                analysis = self._analyse(use, captures)._replace(waived=use.waived)
            except MoreWanted as more:  # kept, so that a warm start needs no compiler to learn it
                wanted = [(*at, limit) for at, limit in more.wanted.items()]
                return Entry(b"", {"wanted": wanted, "rows": more.rows}), [], None
            except CompileError as error:  # likewise, since Python may run a region instead
                if rounds is None:
                    raise
                where = error.filename, error.lineno
                return Entry(b"", {"refusal": str(error), "where": where}), [], None
            shared = use.shared or frozenset()
            if launch is not None and self._is_judged():
                metadata["races"] = self._races(analysis)
                verdict = (judge := self._judge(metadata["races"])).decide(*launch)
                if rounds is Rounds.UNPROVED and verdict.race is not None:
                    return Entry(b"", metadata | {"is_unproved": True}), [], judge
                shared = verdict.shared
            analysis = analysis.with_atomic(shared)
            compiled = target_of(variant.device).compile({ENTRY: analysis}, self._options(variant))
        metadata |= {"kind": compiled.kind, **analysis.metadata(), **compiled.facts[ENTRY]}
        metadata["convention"] = target_of(variant.device).convention(compiled.facts[ENTRY])
        return Entry(compiled.code, metadata), analysis.numba_functions, judge

    def _analyse_again(self, use: Use, captures: Captures) -> Analysis:
        from offload_compiler.pipeline import compiling

        with compiling(repr(self)):
            return self._analyse(use, captures).with_atomic(use.shared or frozenset())

    def _analyse(self, use: Use, captures: Captures, *, interpreted: bool = False) -> Analysis:
        from offload_compiler.pipeline import analyse

        fixed, unused, self._unused = constants_in(use.bounds), self._unused, None
        asked = use.variant, captures.fingerprint, captures.identities, dict(use.wanted), fixed
        if unused is not None and unused[0] == asked and not use.may_overlap:
            return unused[1]
        analysis = analyse(self.request(use, captures)._replace(interpreted=interpreted))
        if use.rows is None and analysis.rows and not interpreted:
            self._unused = asked, analysis
            raise MoreWanted(use.wanted, analysis.rows)
        return analysis

    def request(self, use: Use, captures: Captures) -> Request:
        from offload_compiler.pipeline import Request
        from offload_compiler.stdlib.math import find

        (function, checked, math, _, overflow, *_), variant = self._definition, use.variant
        rounds = self._definition.rounds  # the judge is what sees where the arrays lie
        is_placed = rounds not in (Rounds.ONE, Rounds.UNPROVED) if rounds else is_judged(function)
        return Request(
            function,
            dict(variant.signature),
            captures,
            variant.grid,
            variant.device.plugin.name,
            checked,
            math,
            find,
            overflow=overflow,
            wanted=use.wanted,
            extents=constants_in(use.bounds),
            shared_bytes=self._definition.shared_bytes,
            may_assume_apart=is_placed and not use.may_overlap,
            mark=instruments.current.mark if instruments.current else None,
            fails_before_assigning=rounds is not None,
            may_go_to_numba=rounds in (Rounds.ONE, Rounds.UNPROVED),
        )

    def __repr__(self) -> str:
        return str(self._definition.function.__name__)


def target_of(device: DeviceState) -> Target:
    if isinstance(context := device.context, KernelContext):
        return context.target
    target = device.plugin.call("offload_target", arch=device.description.arch)
    if target is None:
        raise LaunchError(f'{device.term} does not run Python kernels; launch with on="host"')
    from offload_compiler.gpu.llvm_target import as_target  # the host has no need of it

    return as_target(target)
