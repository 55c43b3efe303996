"""Independent events through concurrent streams, on every backend at once."""

from offload.streams.report import EventError, Report
from offload.streams.running import run
from offload.streams.weights import split

__all__ = ["EventError", "Report", "run", "split"]
