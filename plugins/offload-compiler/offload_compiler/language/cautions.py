"""The compiler's warnings. They are kept with the code, so that a warm cache gives them too."""

import warnings
from typing import NamedTuple


class Caution(NamedTuple):
    """Of code that compiles, and may not do what its author thinks."""

    filename: str
    line: int
    message: str

    def warn(self) -> None:
        warnings.warn_explicit(self.message, RuntimeWarning, self.filename, self.line)
