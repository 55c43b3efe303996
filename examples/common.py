"""The flags and the picture that the small examples have in common."""

import argparse
import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def parse_arguments(description: str | None, file: str = "") -> argparse.Namespace:
    """`file` describes the input, if one may be given."""
    parser = argparse.ArgumentParser(description=(description or "").partition("\n")[0])
    if file:
        parser.add_argument("file", nargs="?", help=file)
    parser.add_argument("--on", metavar="FILTER", help='where to run, such as "gpu,host"')
    parser.add_argument("--plot", metavar="OUT.png", help="draw the result")
    options = parser.parse_args()
    if options.plot and importlib.util.find_spec("matplotlib") is None:
        parser.error('--plot needs matplotlib: run pip install ".[plot]" in the checkout')
    return options


@contextmanager
def figure(path: str, rows: int = 1, columns: int = 1) -> Iterator[Any]:
    """Axes to draw on, which are then saved."""
    from matplotlib.figure import Figure

    drawing = Figure(figsize=(1.6 + 2.8 * columns, 1.2 + 2.2 * rows), layout="constrained")
    yield drawing.subplots(rows, columns)
    drawing.savefig(path, dpi=80)
