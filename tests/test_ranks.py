import contextlib
import os

import pytest

import offload as ol
from offload import ranks
from offload.errors import SettingsError

SLURM = {"SLURM_LOCALID": 1, "SLURM_STEP_TASKS_PER_NODE": "4(x2),3,2"}


@pytest.fixture
def launched(monkeypatch):
    def launch(variables, own=16, launchers=16):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setenv("OFFLOAD_THREADS", "0")
        monkeypatch.setattr("offload.cpus._quotas", list)
        masks = lambda process: range(launchers if process else own)  # noqa: E731
        monkeypatch.setattr(os, "sched_getaffinity", masks, raising=False)
        ol.shutdown()
        sessions.enter_context(ol.init())

    with contextlib.ExitStack() as sessions:
        yield launch


@pytest.mark.parametrize(
    ("variables", "expected", "threads"),
    [
        ({"OMPI_COMM_WORLD_LOCAL_RANK": 3, "OMPI_COMM_WORLD_LOCAL_SIZE": 4}, (3, 4), 4),
        ({"MPI_LOCALRANKID": 0, "MPI_LOCALNRANKS": 3} | SLURM, (0, 3), 6),
        ({"MPI_LOCALRANKID": 2, "MPI_LOCALNRANKS": 3}, (2, 3), 5),
        ({"PALS_LOCAL_RANKID": 20, "PALS_LOCAL_SIZE": 32}, (20, 32), 1),
        (SLURM | {"SLURM_NODEID": 1}, (1, 4), 4),
        (SLURM | {"SLURM_NODEID": 3}, (1, 2), 8),
        (SLURM | {"SLURM_CPUS_PER_TASK": 3}, (1, 4), 3),
    ],
)
def test_a_rank_gets_its_part_of_the_cores(variables, expected, threads, launched):
    launched(variables)
    assert ranks.local_rank() == expected
    assert ol.device("host:local").info["threads"] == threads
    assert ol.device("cpu:local") is ol.device("host:local")
    assert ol.device("host").info["threads"] == 16


def test_the_cores_that_a_rank_is_bound_to_are_not_divided_again(launched):
    launched({"MPI_LOCALRANKID": 1, "MPI_LOCALNRANKS": 4}, own=4)
    assert ol.device("host:local").info["threads"] == 4


def test_with_no_launcher_it_is_the_first_device():
    assert ol.device("host:local") is ol.device("host")
    assert list(ol.devices("gpu:local")) == [ol.device("gpu")]


@pytest.mark.parametrize("number", range(5))
def test_ranks_take_devices_in_turn(number, launched):
    launched({"OMPI_COMM_WORLD_LOCAL_RANK": number, "OMPI_COMM_WORLD_LOCAL_SIZE": 5})
    every = list(ol.devices("gpu"))
    assert len(every) > 1
    assert list(ol.devices("gpu:local")) == [every[number % len(every)]]


def test_a_malformed_variable_is_named(launched):
    launched({"MPI_LOCALRANKID": "first"})
    with pytest.raises(SettingsError, match="MPI_LOCALRANKID is 'first'"):
        ol.device("gpu:local")
