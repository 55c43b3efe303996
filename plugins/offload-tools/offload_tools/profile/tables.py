"""A profile as text, and as HTML for a notebook."""

import html
import linecache
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from offload.cli.output import format_size
from offload.errors import printable

IRREGULAR = {"gathers": "gathers", "scatters": "scatters", "by_lane": "runs lane by lane"}

Summary = Mapping[str, Any]


class _Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int
    """So many columns hold words, and the rest figures."""


def as_text(summary: Summary) -> str:
    parts = [_headline(summary)]
    for header, rows, words in _tables(summary):
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        pads = [str.ljust] * words + [str.rjust] * (len(header) - words)
        lines = (
            "  ".join(pad(cell, n) for pad, cell, n in zip(pads, row, widths, strict=True)).rstrip()
            for row in (header, *rows)
        )
        parts.append("\n".join(map(printable, lines)))
    return "\n\n".join(parts)


def as_html(summary: Summary) -> str:
    def line(tag: str, cells: Sequence[str], words: int) -> str:
        styles = ("left" if at < words else "right" for at in range(len(cells)))
        marked = (
            f'<{tag} style="text-align: {style}">{html.escape(cell)}</{tag}>'
            for style, cell in zip(styles, cells, strict=True)
        )
        return f"<tr>{''.join(marked)}</tr>"

    parts = [f"<p>{html.escape(_headline(summary))}</p>"]
    for header, rows, words in _tables(summary):
        body = "".join(line("td", row, words) for row in rows)
        parts.append(
            f"<table><thead>{line('th', header, words)}</thead><tbody>{body}</tbody></table>"
        )
    return "\n".join(parts)


def _headline(summary: Summary) -> str:
    parts = {"kernel": "in kernels", "copy": "in copies", "compile": "compiling"}
    parts["python"] = "left to Python"
    shares = (f"{_duration(summary[f'{key}_seconds'])} {words}" for key, words in parts.items())
    return f"{_duration(summary['seconds'])} in all: {', '.join(shares)}"


def _tables(summary: Summary) -> Iterator[_Table]:
    kernels, copies = summary["kernels"], summary["copies"]
    names = _names(kernels)
    rows: list[tuple[str, ...]]
    if kernels:
        header = ("kernel", "device", "launches", "time", "share", "each", "GB/s", "compiling")
        rows = [
            (
                *(name, row["device"], f"{row['launches']:,}", _duration(row["seconds"])),
                f"{row['seconds'] / summary['seconds']:.0%}",
                _duration(row["seconds"] / row["launches"]),
                *(_rate(row), _duration(row["compile_seconds"])),
            )
            for name, row in zip(names, kernels, strict=True)
        ]
        yield _Table(header, rows, 2)
    if copies:
        rows = [
            (
                *(row["name"], row["device"], f"{row['count']:,}", _duration(row["seconds"])),
                *(format_size(row["bytes"]), _rate(row)),
            )
            for row in copies
        ]
        yield _Table(("memory", "device", "count", "time", "size", "GB/s"), rows, 2)
    if lines := list(dict.fromkeys(_lines(names, kernels))):
        yield _Table(("kernel", "line", "which", "source"), lines, 4)


def _names(kernels: Sequence[Summary]) -> list[str]:
    """With their places, where two share a name."""
    counts = Counter(name for name, _ in {(row["name"], row["where"]) for row in kernels})
    return [
        row["name"] + f" ({os.path.basename(row['where'])})" * (counts[row["name"]] > 1)
        for row in kernels
    ]


def _lines(names: Sequence[str], kernels: Sequence[Summary]) -> Iterator[tuple[str, ...]]:
    for name, row in zip(names, kernels, strict=True):
        found: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
        for kind, words in IRREGULAR.items():
            for file, _, line in (place.rpartition(":") for place in row[kind]):
                found[file, int(line)].append(words)
        for (file, number), doings in sorted(found.items()):
            source = linecache.getline(file, number).strip()
            yield name, f"{os.path.basename(file)}:{number}", ", ".join(doings), source


def _rate(row: Summary) -> str:
    return "" if (rate := row["bytes_per_second"]) is None else f"{rate / 1e9:.1f}"


def _duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"
