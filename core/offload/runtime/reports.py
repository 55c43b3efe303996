"""What a running kernel tells the host: faults, `print` and `host_call`."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from offload.backend import Fault
from offload.errors import KERNEL_ERRORS, KernelError, KernelGradientError, describe


class Site(NamedTuple):
    """A place in a kernel's source, as the compiler described it."""

    kind: str
    filename: str
    line: int
    excerpt: str
    parts: Sequence[Any]

    def values(self, words: Sequence[int]) -> Iterator[Any]:
        specs = (part for part in self.parts if not isinstance(part, str))
        for (dtype, weak, _, _), word in zip(specs, words, strict=False):
            value = np.frombuffer(word.to_bytes(8, sys.byteorder, signed=True), dtype, 1)[0]
            yield value.item() if weak else value

    def text(self, words: Sequence[int]) -> str:
        values = self.values(words)
        return "".join(
            part if isinstance(part, str) else _format(next(values), *part[2:])
            for part in self.parts
        )


def _format(value: object, conversion: str, spec: str) -> str:
    converters: dict[str, Any] = {"s": str, "r": repr, "a": ascii}
    return format(converters[conversion](value) if conversion else value, spec)


def kernel_error(kind: str, filename: str, line: int, excerpt: str, problem: str) -> KernelError:
    known = KERNEL_ERRORS | {"GradientError": KernelGradientError}
    error = known.get(kind, KernelError)(f"{filename}:{line}: {problem}\n{excerpt}")
    error.filename, error.lineno = filename, line
    return error


def explain(fault: Fault, sites: Sequence[Site], numba_functions: Sequence[Any]) -> KernelError:
    site = sites[fault.site]
    kind, problem = site.kind, site.text(fault.values)
    if kind == "conversion":  # to an integer. One check serves both of Python's errors
        kind = "ValueError" if np.isnan(next(site.values(fault.values))) else "OverflowError"
    elif kind == "numba" and not numba_functions:  # in a fat image, there is none to ask
        problem = "a Numba function failed"
    elif kind == "numba":
        function = numba_functions[int(site.parts[0])]
        problem = f"Numba's {function.__name__}() failed"
        try:
            function(*site.values(fault.values))
        except Exception as error:
            kind, problem = type(error).__name__, f"{problem} with {describe(error)}"
    return kernel_error(kind, site.filename, site.line, site.excerpt, problem)


class Inbox:
    """Takes one launch's messages, from any thread. Text is printed as it comes."""

    def __init__(self, sites: Sequence[Site], functions: dict[str, Any]) -> None:
        self._sites = sites
        self._functions = functions
        self._calls: list[tuple[str, tuple[Any, ...]]] = []
        self._failure: Exception | None = None

    def __call__(self, site_number: int, words: Sequence[int]) -> None:
        site = self._sites[site_number]
        try:
            if site.kind == "print":
                print(site.text(words), end="")
            else:
                self.post(site.parts[0], *site.values(words))
        except Exception as error:  # it cannot pass through the kernel
            self._failure = self._failure or error

    def post(self, name: str, *values: Any) -> None:
        self._calls.append((name, values))

    def deliver(self) -> None:
        """Run the host calls. One that raises does not stop the rest."""
        for name, values in self._calls:
            try:
                self._functions[name](*values)
            except Exception as error:
                self._failure = self._failure or error
        if self._failure is not None:
            raise self._failure
