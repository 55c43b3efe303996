from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/euler_ranks.py"

STREAMS = """
import numpy as np
import offload as ol
from mpi4py import MPI
from mpi4py.futures import MPICommExecutor

@ol.kernel
def square(x):
    x[ol.global_id()] **= 2

class Squarer:
    def __init__(self, queue):
        self.queue = queue

    def process(self, event):
        x = self.queue.device.array(np.full(4, float(event)))
        square.over(4, on=self.queue)(x)
        return x.numpy().sum(), MPI.COMM_WORLD.rank, self.queue.device.info["filter"]

with MPICommExecutor() as executor:
    if executor is not None:
        results = []
        report = ol.streams.run(
            Squarer, range(40), on="cuda", streams=1, executor=executor, sink=lambda _, r: results.append(r)
        )
        assert [total for total, *_ in results] == [4 * n * n for n in range(40)]
        print(sorted({result[1:] for result in results}))
"""


def test_streams_run_on_ranks_that_take_gpus_in_turn(mpiexec, tmp_path, backend_environment):
    (tmp_path / "script.py").write_text(STREAMS)
    output = mpiexec("-m", "mpi4py", "script.py", ranks=3, **backend_environment("cuda"))
    assert output == "[(1, 'cuda:1'), (2, 'cuda:0')]\n"


def test_the_split_solver_has_the_bits_of_one_domain(mpiexec):
    assert mpiexec("-m", "mpi4py", EXAMPLE).endswith("2 ranks and one domain differ by 0.0\n")
