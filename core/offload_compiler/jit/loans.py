"""What the region at hand has copied out of objects and containers, and will copy back.

Until then nothing else may reach the same part: by another name, or as a helper's constant.
"""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

CONTENTS = frozenset([""])
"""In place of the names of attributes, for all that a container holds."""


class Loan(NamedTuple):
    used: frozenset[str]
    changed: frozenset[str]

    def run(self, holder: Any, run: Callable[[Any, Any], T], place: Any, values: Any) -> T | None:
        """None if an earlier loan is in its way."""
        for other, (used, changed) in (loans := current.loans):
            if other is holder and (changed & self.used or used & self.changed):
                return None
        loans.append((holder, self))
        try:
            return run(place, values)
        finally:
            loans.pop()


def of_contents(*, is_changed: bool) -> Loan:
    return Loan(CONTENTS, CONTENTS if is_changed else frozenset())


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.loans: list[tuple[Any, Loan]] = []


current = _PerThread()
