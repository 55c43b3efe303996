"""From kernels to a module of LLVM IR, and from that towards a GPU's code."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any

from offload_compiler.gpu.dialect import Dialect
from offload_compiler.gpu.function import CallSites
from offload_compiler.gpu.kernel import add_kernel
from offload_compiler.gpu.pipeline import prepare
from offload_compiler.gpu.prologue import EVERY_PREMISE
from offload_compiler.gpu.source import Emitted, Options, Source, Steps
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.codegen import Effort, Machine, Parsed, for_any_machine
from offload_compiler.pipeline import Analysis
from offload_compiler.worker import in_child

DUMP_VARIABLE = "OFFLOAD_DUMP"


def lower_module(
    kernels: Mapping[str, Analysis], dialect: Dialect, calls: CallSites | None, *, is_whole: bool
) -> tuple[Source, dict[str, dict[str, Any]]]:
    """`is_whole`: nothing can be compiled later, so each kernel gets a version with no premise."""
    module = llvm.Module(stack_space=dialect.stack_space, constant_space=dialect.constant_space)
    calls, facts = calls or CallSites(), {}
    calls.begin(module)
    for name, analysis in kernels.items():
        facts[name] = add_kernel(module, name, prepare(analysis, dialect), dialect, calls)
        if is_whole and facts[name].get("premises"):
            plain = prepare(analysis._replace(waived=frozenset({EVERY_PREMISE})), dialect)
            general = add_kernel(module, symbol := f"{name}__general", plain, dialect, calls)
            facts[name]["general"] = {"symbol": symbol, "prologue": [], "premises": {}} | general
            facts[name]["needs"] = sorted({*facts[name]["needs"], *general["needs"]})
    externals = tuple(e._replace(llvm=for_any_machine(e.llvm)) for e in module.linked.values())
    return Source(str(module), externals), facts


def as_bitcode(source: Source, triple: str) -> bytes:
    code: bytes = in_child(_bitcode, source, triple).result
    return code


def _bitcode(source: Source, triple: str) -> bytes:
    module = Parsed(*source, Machine(triple, "", ""), level=0)
    module.optimise(Effort(level=0))
    return module.bitcode()


def emit_safely(
    target: Steps, source: Source, options: Options, *, listings: bool, apart: bool
) -> Emitted:
    folder = os.environ.get(DUMP_VARIABLE)
    listings = listings or bool(folder)
    if apart or target.is_fragile or source.externals or isinstance(source.module, bytes):
        emitted: Emitted = in_child(target.emit, source, options, listings=listings).result
    else:
        emitted = target.emit(source, options, listings=listings)
    if folder:
        os.makedirs(folder, exist_ok=True)
        stem = os.path.join(folder, hashlib.sha256(emitted.code).hexdigest()[:16])
        files = {
            target.kind: emitted.code,
            "ll": emitted.llvm.encode(),
            "s": emitted.assembly.encode(),
        }
        for suffix, contents in files.items():
            with open(partial := f"{stem}.{os.urandom(8).hex()}", "wb") as file:
                file.write(contents)
            os.replace(partial, f"{stem}.{suffix}")
    return emitted
