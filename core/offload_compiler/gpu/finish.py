"""From kernels to a module of LLVM IR, and from that towards a GPU's code."""

import functools
import os
from collections.abc import Mapping
from typing import Any

from offload_compiler.gpu.dialect import Dialect
from offload_compiler.gpu.dumps import DUMP_VARIABLE, dump
from offload_compiler.gpu.function import CallSites
from offload_compiler.gpu.kernel import add_kernel
from offload_compiler.gpu.pipeline import each_version
from offload_compiler.gpu.source import Emitted, Options, Source, Steps
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.codegen import Effort, Machine, Parsed, for_any_machine
from offload_compiler.pipeline import Analysis
from offload_compiler.worker import in_child


def lower_module(
    kernels: Mapping[str, Analysis], dialect: Dialect, calls: CallSites | None, *, is_whole: bool
) -> tuple[Source, dict[str, dict[str, Any]]]:
    module = llvm.Module(stack_space=dialect.stack_space, constant_space=dialect.constant_space)
    calls = calls or CallSites()
    calls.begin(module)
    add = functools.partial(add_kernel, module, dialect=dialect, calls=calls)
    facts = each_version(kernels, dialect, add, is_whole=is_whole)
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
    listings = listings or bool(os.environ.get(DUMP_VARIABLE))
    if apart or target.is_fragile or source.externals or isinstance(source.module, bytes):
        emitted: Emitted = in_child(target.emit, source, options, listings=listings).result
    else:
        emitted = target.emit(source, options, listings=listings)
    texts = {"ll": emitted.llvm.encode(), "s": emitted.assembly.encode()}
    dump(emitted.code, {target.kind: emitted.code, **texts})
    return emitted
