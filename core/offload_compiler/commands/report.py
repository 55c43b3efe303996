"""Show what each kernel of a module or an image costs on each target.

offload report kernels.py -t sm_90 gfx90a host
offload report kernels.hsaco --min-occupancy 4 --max-scratch 0

Occupancy is wavefronts on a SIMD unit for AMD, and warps on a multiprocessor for NVIDIA.
"""

import argparse
import sys
from collections.abc import Iterator

from offload.cli.files import import_file
from offload.cli.output import print_json, print_table
from offload.discovery.image import Image
from offload.errors import UsageError, printable
from offload.images.demangle import demangle
from offload_compiler.building.report import Row, report_image, report_kernels
from offload_compiler.commands.options import (
    add_targets,
    add_tuning,
    parse_tuning,
)

_COLUMNS = ("registers", "agprs", "sgprs", "scratch", "spills", "shared")
_LINES = {
    "float64_lines": "computes in float64, though no array holds it; most GPUs are slow at that"
}
_LINES |= {"gathers": "gathers", "scatters": "scatters", "by_lane": "runs lane by lane"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="MODULE.py or IMAGE")
    add_targets(parser, required=False)
    add_tuning(parser)
    parser.add_argument(
        "--min-occupancy",
        type=_occupancy,
        metavar="N",
        help="fail below this, or a share such as 50%%",
    )
    parser.add_argument("--max-scratch", type=int, metavar="BYTES", help="fail above this")


def _occupancy(text: str) -> tuple[float, bool]:
    """The number, and whether it is a share."""
    value = float(text.removesuffix("%"))
    if not value >= 0:
        raise ValueError
    return (value / 100, True) if text.endswith("%") else (value, value < 1)


def run(arguments: argparse.Namespace) -> int:
    if arguments.source.endswith(".py"):
        module, tuning = import_file(arguments.source), parse_tuning(arguments)
        rows = list(report_kernels(module, arguments.target or ["host"], *tuning))
    elif arguments.option or arguments.group:
        raise UsageError("--option and --group are for a module, not an image")
    else:
        rows = list(report_image(Image.read(arguments.source), arguments.target))
    rows.sort(key=lambda row: row["kernel"])
    failures = list(_failures(rows, arguments))
    if arguments.json:
        print_json({"kernels": rows, "failures": failures})
    else:
        _print(rows)
    for failure in failures:
        print(f"offload: {printable(failure)}", file=sys.stderr)
    return 1 if failures else 0


def _failures(rows: list[Row], arguments: argparse.Namespace) -> Iterator[str]:
    measured = [row for row in rows if "occupancy" in row]
    if arguments.min_occupancy or arguments.max_scratch is not None:
        unmeasured = [row for row in rows if "unmeasured" in row]
        if not measured and not unmeasured:
            raise UsageError("only NVIDIA and AMD targets have figures to check; name one")
        yield from (
            "{kernel} on {target} has no figures: {unmeasured}".format(**r) for r in unmeasured
        )
    for row in measured:
        where = f"{row['kernel']} on {row['target']}"
        least, is_share = arguments.min_occupancy or (0, False)
        if row["occupancy"] < (needed := least * row["most_occupancy"] if is_share else least):
            yield f"{where} has occupancy {row['occupancy']}, below {needed:g}"
        if arguments.max_scratch is not None and row["scratch"] > arguments.max_scratch:
            yield f"{where} has {row['scratch']} bytes of scratch, above {arguments.max_scratch}"


def _print(rows: list[Row]) -> None:
    names, table = demangle(row["kernel"] for row in rows), []
    for row in rows:
        cells = [names[row["kernel"]][:60], row["target"], *(str(row.get(c, "")) for c in _COLUMNS)]
        occupancy = "{occupancy}/{most_occupancy}".format(**row) if "occupancy" in row else ""
        leaf = {True: "yes", False: "no", None: ""}[row.get("leaf")]
        table.append([*cells, occupancy, row.get("limited_by"), leaf, row.get("vector_width")])
    header = (
        "KERNEL",
        "TARGET",
        *map(str.upper, _COLUMNS),
        "OCCUPANCY",
        "LIMITED BY",
        "LEAF",
        "LANES",
    )
    used = [n for n in range(len(header)) if any(cells[n] for cells in table)]
    print_table([header[n] for n in used], [[cells[n] for n in used] for cells in table])
    for row in rows:
        if notes := list(map(printable, _notes(row))):
            print(f"\n{printable(row['kernel'])} on {row['target']}", *notes, sep="\n  ")


def _notes(row: Row) -> Iterator[str]:
    for cause in row.get("causes", ()):
        yield (
            "{file}:{line}: the call of {function}() is a cause: without it, ".format(**cause)
            + "{registers} registers, {scratch} bytes of scratch and occupancy {occupancy}".format(
                **cause["without"]
            )
        )
    if "unmeasured" in row:
        yield f"no figures: {row['unmeasured']}"
    calls = row.get("not_inlined", ())
    names = demangle(call[key] for call in calls for key in ("function", "caller") if key in call)
    for call in calls:
        where = (
            "{file}:{line}".format(**call)
            if call["file"]
            else f"in {names.get(call.get('caller'), 'it')}"
        )
        callee = names[call["function"]] or "a function"
        callee += "()" * (callee == call["function"])
        why = call.get("reason") or "as its author asked"
        if call["cost"] is not None:
            why = "cost {cost}, threshold {threshold}".format(**call)
        yield f"{where}: {callee} is not inlined: {why}"
    for key, verb in _LINES.items():
        yield from (f"{line}: {verb}" for line in row.get(key, ()))
