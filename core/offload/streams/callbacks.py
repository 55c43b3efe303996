"""The user's functions may be async. None of them is left unrun."""

import inspect
from collections.abc import Callable
from typing import Any

from offload.errors import LaunchError

COROUTINE = "coroutine"
"""The name of their type, Cython's too. For each event, `isinstance` with the ABC is too slow."""


def result_of(value: Any) -> Any:
    """What a call returned, or if that is a coroutine, what it comes to."""
    if type(value).__name__ != COROUTINE:
        return value
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:  # a notebook's own thread runs a loop already
        return pool.submit(asyncio.run, value).result()


def check_callback(name: str, function: Callable[..., Any] | None) -> None:
    if function is not None and not callable(function):
        raise LaunchError(f"{name} is a function, not {function!r}")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise LaunchError(f"{name} has a yield, so calling it would run none of it; use return")
