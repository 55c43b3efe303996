"""The flags and the picture that the small examples have in common."""

import argparse
import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=(description or "").partition("\n")[0])
    parser.add_argument("--on", metavar="FILTER", help='where to run, such as "gpu,host"')
    parser.add_argument("--plot", metavar="OUT.png", help="draw the result")
    options = parser.parse_args()
    if options.plot and importlib.util.find_spec("matplotlib") is None:
        parser.error('--plot needs matplotlib: run pip install ".[plot]" in the checkout')
    return options


@contextmanager
def figure(path: str) -> Iterator[Any]:
    """Axes to draw on, which are then saved."""
    from matplotlib.figure import Figure

    drawing = Figure(figsize=(4.4, 3.4), layout="constrained")
    yield drawing.subplots()
    drawing.savefig(path, dpi=80)
