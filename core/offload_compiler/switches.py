"""What the environment asks of the passes. A warm start reads this, so it imports no compiler."""

import functools
import os
from typing import NamedTuple

DISABLE, DUMP, VERIFY = "OFFLOAD_DISABLE_PASSES", "OFFLOAD_DUMP_PASSES", "OFFLOAD_VERIFY_PASSES"
ALL = "all"


class Switches(NamedTuple):
    disabled: frozenset[str]
    dumped: frozenset[str]
    verified: frozenset[str]


def switches() -> Switches:
    """Each variable holds names with commas between them, or `all`."""
    return _parse(*[os.environ.get(variable, "") for variable in (DISABLE, DUMP, VERIFY)])


@functools.lru_cache(maxsize=1)
def _parse(*lists: str) -> Switches:
    return Switches(*(frozenset(names.replace(",", " ").split()) for names in lists))
