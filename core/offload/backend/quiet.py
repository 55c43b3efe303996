"""Hides another library's warnings for a moment, on any thread."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def ignoring(*categories: type[Warning]) -> Iterator[None]:
    """Threads that overlap in `catch_warnings` restore each other's filters, some for good."""
    # From Python 3.14 on, a context may have filters of its own.
    filters: Any = getattr(warnings, "_get_filters", lambda: warnings.filters)()
    own = [("ignore", None, category, None, 0) for category in categories]
    filters[:0] = own
    try:
        yield
    finally:
        for entry in own:
            with suppress(ValueError):  # resetwarnings() has been called
                filters.remove(entry)
