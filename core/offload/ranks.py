"""This process's place among the ranks of its node, as its launcher tells it."""

import os
import re
from typing import NamedTuple

from offload.cpus import usable_cpus
from offload.errors import SettingsError

LOCAL = "local"
"""The label that selects this rank's share of a backend."""

_SLURM = "SLURM_LOCALID"
_LAUNCHERS = {
    "OMPI_COMM_WORLD_LOCAL_RANK": ("OMPI_COMM_WORLD_LOCAL_SIZE",),
    "MPI_LOCALRANKID": ("MPI_LOCALNRANKS",),
    "PALS_LOCAL_RANKID": ("PALS_LOCAL_SIZE",),
    _SLURM: ("SLURM_STEP_TASKS_PER_NODE", "SLURM_TASKS_PER_NODE", "SLURM_NTASKS_PER_NODE"),
}
"""Slurm is last, since the others' ranks inherit its variables from the job."""
_RUN_OF_NODES = re.compile(r"(\d+)(?:\(x(\d+)\))?")


class LocalRank(NamedTuple):
    number: int
    of: int
    """How many the node has."""


def local_rank() -> LocalRank | None:
    if (variable := _launcher()) is None:
        return None
    number = _whole(variable)
    sizes = (_on_this_node(name) for name in _LAUNCHERS[variable] if os.environ.get(name))
    return LocalRank(number, max(next(sizes, 0), number + 1))


def share_of_cpus(rank: LocalRank) -> int:
    """Of those that the launcher has. A rank that it has bound may have fewer."""
    if _launcher() == _SLURM and os.environ.get("SLURM_CPUS_PER_TASK"):
        share = _whole("SLURM_CPUS_PER_TASK")
    else:
        each, spare = divmod(max(usable_cpus(), usable_cpus(os.getppid())), rank.of)
        share = each + (rank.number < spare)
    return max(1, min(share, usable_cpus()))


def _launcher() -> str | None:
    return next((variable for variable in _LAUNCHERS if os.environ.get(variable)), None)


def _whole(variable: str) -> int:
    if not (text := os.environ.get(variable, "0").strip()).isdecimal():
        raise _malformed(variable)
    return int(text)


def _on_this_node(variable: str) -> int:
    """Slurm lists every node's count, and writes 2,2,2,1 as `2(x3),1`."""
    node = _whole("SLURM_NODEID") if variable.startswith("SLURM") else 0
    for part in os.environ[variable].split(","):
        if (run := _RUN_OF_NODES.fullmatch(part.strip())) is None:
            raise _malformed(variable)
        count, node = int(run[1]), node - int(run[2] or 1)
        if node < 0:
            break
    return count


def _malformed(variable: str) -> SettingsError:
    return SettingsError(
        f"{variable} is {os.environ[variable]!r}, which no launcher would set; correct or unset it"
    )
