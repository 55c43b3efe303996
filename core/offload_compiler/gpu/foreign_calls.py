"""Which calls in another compiler's bitcode LLVM leaves in each kernel, and why."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from offload.errors import CompileError
from offload_compiler.gpu.source import Options, Source, Steps
from offload_compiler.llvm.codegen import Effort, Machine, Parsed, set_option
from offload_compiler.worker import in_child

_NAME = r'@("[^"]*"|[-\w$.]+)'
_DEFINITION = re.compile(rf"^define [^@\n]*{_NAME}\(.*?^}}", re.MULTILINE | re.DOTALL)
_CALL = re.compile(
    rf'^  (?:\S+ = )?(?:\w+ )?call [^@"\n]*?(?:{_NAME}|%[-\w$.]+)\((.*)', re.MULTILINE
)
_COST = re.compile(r"cost=(-?\d+), threshold=(-?\d+)")
_NUMBERED = re.compile(r"^(?:attributes )?([#!]\d+) = (.*)", re.MULTILINE)


def calls_left(
    target: Steps, bitcode: bytes, kernels: Iterable[str], options: Options
) -> dict[str, list[dict[str, Any]]]:
    """For each kernel, its calls and those of the functions that it reaches."""
    text = in_child(_optimised, target, bitcode, options).result
    bodies = {found[1].strip('"'): found[0] for found in _DEFINITION.finditer(text)}
    numbered = dict(_NUMBERED.findall(text))
    calls = {name: list(_calls(name, bodies, numbered)) for name in bodies}
    left = {}
    for kernel in filter(calls.__contains__, kernels):
        reached = [kernel]
        for caller in reached:
            callees = dict.fromkeys(call["function"] for call in calls[caller])
            reached += [name for name in callees if name in calls and name not in reached]
        left[kernel] = [call for caller in reached for call in calls[caller]]
    return left


def _optimised(target: Steps, bitcode: bytes, options: Options) -> str:
    set_option("-inline-remark-attribute")  # the inliner's verdict stays on each call
    set_option("-inline-cost-full")  # or it stops counting at the threshold
    try:
        return target.emit(Source(bitcode), options, listings=True).llvm
    except CompileError:  # it is not linked yet, as OpenMP's is not with its runtime
        module = Parsed(bitcode, (), Machine(target.triple, target.processor, ""), level=3)
        module.optimise(Effort(level=3))
        return module.text()


def _calls(
    caller: str, bodies: dict[str, str], numbered: dict[str, str]
) -> Iterator[dict[str, Any]]:
    for quoted, rest in _CALL.findall(bodies[caller]):
        if (callee := quoted.strip('"')).startswith("llvm."):
            continue
        attributes = " ".join(numbered.get(group, "") for group in re.findall(r"#\d+", rest))
        remark = next(iter(re.findall(r'"inline-remark"="([^"]*)"', attributes)), "")
        cost, reason = _COST.search(remark), remark.rpartition("): ")[2] or "LLVM gives no reason"
        if callee not in bodies:
            reason = "it is not linked in" if callee else "it is called through a pointer"
        yield {
            "function": callee,
            "caller": caller,
            **_place(rest, numbered),
            "cost": cost and int(cost[1]),
            "threshold": cost and int(cost[2]),
            "reason": None if cost else reason,
        }


def _place(call: str, numbered: dict[str, str]) -> dict[str, Any]:
    """Known if the bitcode was built with -g."""

    def follow(text: str, label: str) -> str:
        found = re.search(rf"{label} (!\d+)", text)
        return numbered.get(found[1], "") if found else ""

    location = follow(call, "!dbg")
    line = re.search(r"line: (\d+)", location)
    name = re.search(r'filename: "([^"]*)"', follow(follow(location, "scope:"), "file:"))
    return {"file": name and os.path.basename(name[1]), "line": line and int(line[1])}
