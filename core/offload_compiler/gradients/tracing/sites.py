"""The places in a user's program that steps are blamed on."""

import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from offload.errors import GradientError
from offload_compiler.gradients.levels import PLAIN, current
from offload_compiler.gradients.tracing.following import TOOLS, followed
from offload_compiler.gradients.tracing.reach import Reach
from offload_compiler.gradients.tracing.rewriting import TOOL
from offload_compiler.gradients.tracing.scopes import here


class Site:
    __slots__ = ("_columns", "_text", "filename", "line", "places")

    def __init__(self, filename: str, line: int, text: str, columns: slice = slice(0)) -> None:
        """`columns` count bytes, as those of a syntax tree do."""
        self.filename, self.line, self._text, self._columns = filename, line, text, columns
        self.places: dict[Any, Any] = {}
        """By device, where the regions and formulas here run."""

    def error(self, cause: str, cure: str) -> GradientError:
        text, lines = self._text.encode(), [f"{self.filename}:{self.line}: {cause}"]
        if text.strip():
            lines.append(f"    {self._text.strip()}")
        if marked := text[self._columns].decode(errors="ignore").rstrip():
            before = text[: self._columns.start].decode(errors="ignore").lstrip()
            lines.append(f"    {' ' * len(before)}{'^' * len(marked)}")
        error = GradientError("\n".join([*lines, cure]).rstrip())
        error.filename, error.lineno = self.filename, self.line
        return error

    def follow(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Calls a library's Python function, with each of its steps traced and blamed on this."""
        return self.following(function)(*args, **kwargs)

    def following(self, function: Any) -> Callable[..., Any]:
        made = followed(function) if type(function) is types.FunctionType else None
        return self.callee(function) if made is None else types.MethodType(made, self)

    def callee(self, function: Any) -> Callable[..., Any]:
        """What a call of it here comes to."""
        found: Callable[..., Any] = TOOLS[f"{TOOL}callee"](self, function)
        return found

    def reached(self, values: Iterable[Any]) -> list[Any]:
        """The active numbers and arrays that code could get at from these."""
        return Reach(here.scope, values).sources(current() or PLAIN)

    def __repr__(self) -> str:
        return f"<Site {self.filename}:{self.line}>"
