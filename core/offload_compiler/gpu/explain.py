"""What Python kernels cost on a GPU, and which of their calls are the cause."""

from collections.abc import Mapping
from typing import Any

from offload.backend.target import Measure
from offload_compiler.gpu import inlining
from offload_compiler.gpu.source import Options, Steps
from offload_compiler.pipeline import Analysis

Row = dict[str, Any]

_NOTABLE = 0.75
"""A call is a cause if the kernel would need at most this share of its registers without it."""


def explain(
    target: Steps, kernels: Mapping[str, Analysis], options: Options, measure: Measure
) -> dict[str, Row]:
    compiled, rows = target.compile(kernels, options), {}
    measured = measure(compiled.code)
    for symbol, analysis in kernels.items():
        calls = inlining.calls_not_inlined(target, analysis, options)
        row: Row = {**measured.get(symbol, {}), "leaf": not calls, "not_inlined": calls}
        row["float64_lines"] = compiled.facts[symbol].get("float64_lines", [])
        rows[symbol] = row | {"causes": _causes(target, analysis, options, measure, row)}
    return rows


def _causes(
    target: Steps, analysis: Analysis, options: Options, measure: Measure, row: Row
) -> list[Row]:
    """The calls without which the kernel would take much less, the greatest saving first."""
    if not row.keys() >= {"registers", "scratch", "occupancy"}:
        return []
    causes = []
    for call, lighter in inlining.without_each_large_call(analysis):
        other: Row = dict(measure(target.compile({"kernel": lighter}, options).code)["kernel"])
        is_lighter = other["registers"] <= _NOTABLE * row["registers"]
        if is_lighter or other["scratch"] < row["scratch"] or other["occupancy"] > row["occupancy"]:
            causes.append(
                {**call, "without": {k: other[k] for k in ("registers", "scratch", "occupancy")}}
            )
    return sorted(causes, key=lambda cause: cause["without"]["registers"])
