"""What a check has found, in words."""

import linecache
from collections.abc import Sequence
from typing import Any, NamedTuple

from offload.errors import printable

Line = tuple[str, int]


class Access(NamedTuple):
    line: Line | None
    work_item: int | tuple[int, ...]
    does: str
    element: str


class Finding(NamedTuple):
    kind: str
    """ "race" or "unset"."""
    kernel: str
    accesses: Sequence[Access]
    cure: str
    made_at: Line | None = None
    """Of unset memory."""

    def as_dict(self) -> dict[str, Any]:
        accesses = [
            {
                "where": _where(a.line),
                "work_item": a.work_item,
                "does": a.does,
                "element": a.element,
            }
            for a in self.accesses
        ]
        return self._asdict() | {"accesses": accesses, "made_at": _where(self.made_at)}

    def __str__(self) -> str:
        problem = {
            "race": "has a race, so its result depends on the order of its work-items",
            "unset": "reads unset memory",
        }
        lines = [f"{self.kernel} {problem[self.kind]}"]
        for line, work_item, does, element in self.accesses:
            lines += _quoting(line, f"work-item {work_item} {does} {element}")
        if self.made_at is not None:
            lines += _quoting(self.made_at, "the memory was made here")
        return "\n".join(map(printable, [*lines, self.cure]))


def _where(line: Line | None) -> str | None:
    return line and f"{line[0]}:{line[1]}"


def _quoting(line: Line | None, words: str) -> list[str]:
    if line is None:
        return [words]
    source = linecache.getline(*line).strip()
    return [f"{_where(line)}: {words}", *[f"    {source}"] * bool(source)]


def work_item_of(ids: Sequence[int]) -> int | tuple[int, ...]:
    return ids[0] if len(ids) == 1 else tuple(ids)


def element_of(name: str, index: Sequence[int]) -> str:
    return f"{name}[{', '.join(map(str, index)) or '()'}]"
