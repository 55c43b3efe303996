"""The tables in which a derivative notes who has stored what. See `adjoint/collisions.py`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from offload.backend import Grid
from offload.races.placement import Footing
from offload.runtime.device import Device
from offload_compiler.gradients.derivations import Watched


def new_tags(
    watched: Watched, shadows: Mapping[int, Any], grid: Grid, remote: Device | None
) -> Any:
    if watched.leaf is None:
        length = watched.size * math.prod(grid.group_counts)
    else:
        low, high = Footing.of(shadows[watched.leaf]).span()
        length = (high - low) // watched.size
    return (remote or np).zeros(length + 1, np.uint64)
