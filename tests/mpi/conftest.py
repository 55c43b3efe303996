import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tools import missing

ON_LOOPBACK = {"UCX_TLS": "self,sm", "UCX_NET_DEVICES": "lo", "FI_PROVIDER": "shm"}
PRELUDE = """\
import numpy as np
import offload as ol
from mpi4py import MPI
comm = ol.mpi.wrap(MPI.COMM_WORLD)
rank, other = comm.rank, 1 - comm.rank
def fails(kind, action):
    try: action()
    except kind as error: return str(error)
    raise SystemExit(f"no {kind.__name__}")
"""


@pytest.fixture
def mpiexec(tmp_path):
    """Runs Python with these words on ranks that listen on no network.

    MPICH's usual launcher would. This one only forks, so it is given the other's variables.
    """
    if not (program := Path(sys.prefix, "bin/mpiexec.gforker")).exists():
        missing("PyPI's mpich")

    def run(*words, ranks=2, **variables):
        numbered = (
            "sh",
            "-c",
            'MPI_LOCALRANKID=$PMI_RANK MPI_LOCALNRANKS=$PMI_SIZE exec "$@"',
            "sh",
        )
        result = subprocess.run(
            [
                program,
                "-maxtime",
                "300",
                "-n",
                str(ranks),
                *numbered,
                sys.executable,
                *map(str, words),
            ],
            env=os.environ
            | {name: str(value) for name, value in (ON_LOOPBACK | variables).items()},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        assert not result.stderr
        return result.stdout

    return run


@pytest.fixture
def on_ranks(mpiexec, tmp_path):
    """Runs a script. A rank that fails ends the other, which would wait for it."""

    def run(script, **variables):
        (tmp_path / "script.py").write_text(PRELUDE + textwrap.dedent(script))
        return mpiexec("-m", "mpi4py", "script.py", **variables)

    return run
