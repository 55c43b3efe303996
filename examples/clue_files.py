"""Files for clue.py: points from CSV as people and spreadsheets save it, and results."""

import csv
import json
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

DELIMITERS = ("\t", ";", "|", ",", " ")
_THIRD_AXIS = re.compile(r"(.*[ _.]|[pv]|pos)?z([ _.].*|pos)?|x([2-9]|\d\d+)|layer.*|depth")
COLUMN_NAMES = {
    "x": ("x", "x0"),
    "y": ("y", "x1"),
    "weight": ("weight", "weights", "w", "energy", "e"),
}
_NUMBER = re.compile(r"[+-]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?|(?i:nan|inf|infinity))")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_SPREADSHEET_ERROR = re.compile(r"#(?:N/\w|NV|#+|[^\sa-z]+[!?])")
_ODD_SPACE = re.compile(r"\N{NO-BREAK SPACE}|\\xa0")

Row = tuple[int, list[str]]
"""A line's number and its cells."""


class BadInput(Exception):
    pass


def read_points(path: str) -> list[np.ndarray]:
    """The x, y and weight columns. They are found by name, else taken in that order."""
    try:
        header, rows = _split(_decode(Path(path).read_bytes()))
        columns = _find_columns(header, rows)
        _check_plane(header or [], rows, columns)
        cells = [[_cell(row, column, header) for column in columns] for row in rows]
        values = _to_numbers(cells, [line for line, _ in rows]).reshape(-1, len(columns))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except (BadInput, csv.Error) as error:
        raise BadInput(f"{path}: {error}") from None
    for remark in _remarks(header, rows, columns):
        print(f"{path}: warning: {remark}", file=sys.stderr)
    return [*values.T, np.ones(len(values))][:3]


def _decode(data: bytes) -> list[str]:
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise BadInput("this is a workbook or an archive; save it as CSV")
    text = data.decode(json.detect_encoding(data), errors="backslashreplace")
    text = _ODD_SPACE.sub(" ", text).replace("\N{MINUS SIGN}", "-").replace("\N{SUB}", "")
    return re.split(r"\r\n|\r|\n", text)


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.strip() if delimiter == " " else line
    if '"' in line or delimiter == " ":
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    else:
        cells = line.split(delimiter)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_data(cells: list[str]) -> bool:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) >= 2


def _is_comment(line: str, delimiter: str) -> bool:
    """A row that starts with #N/A or the like is a point with a bad cell, and must not vanish."""
    if not line.lstrip().startswith("#"):
        return False
    first, *others = _cells(line, delimiter)
    has_values = any(_NUMBER.fullmatch(c) or _SPREADSHEET_ERROR.fullmatch(c) for c in others)
    return not (has_values and _SPREADSHEET_ERROR.fullmatch(first))


def _split(lines: list[str]) -> tuple[list[str] | None, list[Row]]:
    """The header, if there is one, and the rows of data. Titles and comments are dropped."""
    sample = [line for line in lines[:200] if not line.lstrip().startswith("#")]
    counts = {d: sum(_is_data(_cells(line, d)) for line in sample) for d in DELIMITERS}
    if not any(counts.values()):
        counts = {d: sum(len(_named(_cells(line, d))) for line in sample) for d in DELIMITERS}
    if not any(counts.values()):
        raise BadInput("no points found; each line needs x, y and a weight")
    delimiter = max(DELIMITERS, key=counts.__getitem__)

    header: list[str] | None = None
    rows: list[Row] = []
    for number, line in enumerate(lines, start=1):
        is_comment = _is_comment(line, delimiter)
        cells = _cells(line.lstrip().lstrip("#") if is_comment else line, delimiter)
        has_names = not rows and {"x", "y"} <= _named(cells).keys()
        if has_names and not (is_comment and header):
            header = cells
        elif is_comment or not cells or cells == header:
            continue
        elif rows or _is_data(cells) or (header and "x" in _named(header) and _has_number(cells)):
            rows.append((number, cells))
        elif len(cells) > 1 and not (header and "x" in _named(header)):
            if _has_number(cells[1:]) or _SPREADSHEET_ERROR.fullmatch(cells[0]):
                rows.append((number, cells))  # a first row with a bad cell is no header
            else:
                header = cells
    return header, rows


def _has_number(cells: list[str]) -> bool:
    return any(_NUMBER.fullmatch(cell) for cell in cells)


def _words(header: list[str]) -> list[str]:
    """Names may have a unit, as in "X [cm]"."""
    return [re.split(r"\s*[\[(/]", cell.lower())[0].strip("' ") for cell in header]


def _named(header: list[str]) -> dict[str, int]:
    words = _words(header)
    if "x1" in words and "x2" in words and "x0" not in words:
        words = [{"x1": "x", "x2": "y"}.get(word, word) for word in words]
    found = {}
    for role, names in COLUMN_NAMES.items():
        if name := next((name for name in names if name in words), None):
            if words.count(name) > 1:
                raise BadInput(f"two columns are named {name}; rename one")
            found[role] = words.index(name)
    return found


def _find_columns(header: list[str] | None, rows: list[Row]) -> list[int]:
    width = len(header) if header else len(rows[0][1])
    for line, cells in rows:
        if len(cells) > width:
            raise BadInput(
                f"line {line} has {len(cells)} values, not {width}; if commas are decimal marks, "
                "separate the values with semicolons"
            )
    named = _named(header or [])
    used = [column for column in range(width) if header is None or header[column]]
    others = [column for column in used if column not in named.values()]
    if "x" in named and "y" in named:
        if "weight" not in named and others:
            raise BadInput("no column is named weight; name one so, or keep only x and y")
        return list(named.values())
    if len(used) in (2, 3) and all(
        used[list(COLUMN_NAMES).index(role) % len(used)] == at for role, at in named.items()
    ):
        return used
    raise BadInput(
        f"cannot tell which of the {len(used)} columns to use; name them x, y and weight"
    )


def _check_plane(header: list[str], rows: list[Row], columns: list[int]) -> None:
    """A third axis must not vanish, or pass for the weight."""
    for column, word in enumerate(_words(header)):
        if column not in columns[:2] and _THIRD_AXIS.fullmatch(word):
            values = {cells[column] for _, cells in rows if column < len(cells)}
            if len(values) > 1 or column in columns:
                raise BadInput(
                    f"column {header[column]!r} is a third axis, and this example clusters in a "
                    "plane; give each layer a file of its own, or remove the column to project them"
                )


def _remarks(header: list[str] | None, rows: list[Row], columns: list[int]) -> Iterator[str]:
    if header is None:
        return
    filled = {column for _, cells in rows for column, cell in enumerate(cells) if cell}
    if unused := [repr(header[n] or n + 1) for n in sorted(filled.difference(columns))]:
        yield (
            f"column{'s' * (len(unused) > 1)} {', '.join(unused)} left out: points are clustered "
            "in the plane of x and y alone"
        )
    for role, column in zip(COLUMN_NAMES, columns, strict=False):
        if role not in _named(header):
            yield f"column {header[column]!r} is taken as {role}; name it so, if that is right"


def _cell(row: Row, column: int, header: list[str] | None) -> str:
    line, cells = row
    cell = cells[column] if column < len(cells) else ""
    if not _NUMBER.fullmatch(cell):
        name = repr(header[column]) if header else column + 1
        found = f"is {cell!r}" if cell else "is empty"
        raise BadInput(f"line {line}, column {name}, {found}; it must be a plain number")
    return cell


def _to_numbers(cells: list[list[str]], lines: list[int]) -> np.ndarray:
    with_commas = [
        (line, c) for line, row in zip(lines, cells, strict=True) for c in row if "," in c
    ]
    has_points = bool(with_commas) and any("." in cell for row in cells for cell in row)
    if has_points or (with_commas and all(_THOUSANDS.fullmatch(cell) for _, cell in with_commas)):
        line, cell = with_commas[0]
        raise BadInput(
            f"line {line}: is the comma in {cell!r} a decimal mark, or for thousands? "
            "Save the numbers with a decimal point and no grouping"
        )
    values = np.array([[float(cell.replace(",", ".")) for cell in row] for row in cells])
    for row, column in np.argwhere(~(abs(values) <= np.finfo(np.float32).max)).reshape(-1, 2):
        raise BadInput(
            f"line {lines[row]}: {cells[row][column]} is not a finite float32; remove it"
        )
    return values


def write_clusters(path: str, points: Sequence[Any], cluster: np.ndarray) -> None:
    with open(path, "w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["x", "y", "weight", "cluster"])
        writer.writerows(zip(*(column.tolist() for column in (*points, cluster)), strict=True))


def plot(path: str, points: Sequence[Any], cluster: np.ndarray) -> None:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise BadInput(
            '--plot needs matplotlib: run pip install ".[plot]" in the checkout'
        ) from None
    figure = Figure(figsize=(8, 8), layout="constrained")
    axes, (x, y, _), inside = figure.subplots(), points, cluster >= 0
    axes.scatter(x[~inside], y[~inside], s=4, color="0.75", marker="x", linewidths=0.5)
    axes.scatter(x[inside], y[inside], s=5, c=cluster[inside] % 10, cmap="tab10", linewidths=0)
    title = f"{cluster.max(initial=-1) + 1} clusters; outliers in grey"
    axes.set(xlabel="x", ylabel="y", aspect="equal", title=title)
    try:
        figure.savefig(path, dpi=120)
    except ValueError as error:
        raise BadInput(f"cannot draw {path}: {error}") from None
