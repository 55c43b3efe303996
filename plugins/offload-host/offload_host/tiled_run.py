"""Launches that advance together, as the records that native code runs them by."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from offload.backend import Grid
from offload.backend.loader import Library
from offload_host import abi, skewing
from offload_host.description import Code
from offload_host.kernel import HostKernel, header
from offload_host.pool import Pool

if TYPE_CHECKING:
    from offload_host.tuning.tiles import TileTrials


class Recorded(NamedTuple):
    kernel: HostKernel
    """It keeps its code loaded."""
    grid: Grid
    arguments: bytes
    call: bytes
    number: int
    """Among the graph's launches."""
    awaits_fusion: bool = False


class TiledRun:
    def __init__(
        self, plan: skewing.Run, launches: Sequence[Recorded], replay: Library, pool: Pool
    ) -> None:
        self._launches = launches = launches[plan.first : plan.first + len(plan.lags)]
        self._arguments = [
            np.frombuffer(header(each.grid, abi.STAYS_IN_CACHE) + each.arguments, np.int64)
            for each in launches
        ]
        self._stages = stages = np.zeros(len(launches), abi.STAGE)
        stages["arguments"] = [words.ctypes.data for words in self._arguments]
        stages["stretch"], stages["lag"] = plan.stretches, plan.lags
        self._run = run = np.zeros((), abi.RUN)
        run["run"], run["pool"] = pool.entry
        run["run_wedges"] = replay.address("offload_run_wedges")
        run["stages"], run["count"], run["lag"] = stages.ctypes.data, len(stages), plan.lags[-1]
        run["rows"], run["height"], run["bands"] = plan.rows, plan.height, plan.bands
        self._call = call = np.zeros((), abi.CALL)
        call["run"], call["pool"] = replay.address("offload_run_skewed"), run.ctypes.data
        call["entry"] = replay.address("offload_run_bands")
        call["units"], call["grain"] = plan.bands, 1
        self.address: int = call.ctypes.data
        """Of its direct call."""
        alike: defaultdict[tuple[HostKernel, Grid], list[int]] = defaultdict(list)
        for number, each in enumerate(launches):
            alike[each.kernel, each.grid].append(number)
        self._unsettled: dict[TileTrials, list[int]] = {}
        for (kernel, grid), numbers in alike.items():
            self._use([None], numbers)
            first = launches[numbers[0]]
            tuner = None if first.awaits_fusion else kernel.tile_tuner(pool)
            if tuner and (trials := tuner.trials(grid, first.arguments, len(numbers))):
                self._unsettled[trials] = numbers

    def prepare(self) -> None:
        """Gives each launch the schedule that is on trial, or has won."""
        for trials, numbers in list(self._unsettled.items()):
            if is_settled := trials.is_settled:
                del self._unsettled[trials]
            self._use(trials.draw(), numbers)
            self._stages["is_timed"][numbers] = not is_settled

    def note_times(self) -> None:
        for trials, numbers in self._unsettled.items():
            choices = self._stages["choices"][numbers]
            trials.note(*(choices[field].sum(axis=0).tolist() for field in ("spent", "rows")))

    def take_faults(self) -> Iterator[tuple[int, bytes]]:
        """The number of each launch that has failed, and its report."""
        for number in np.flatnonzero(self._stages["status"]).tolist():
            self._stages["status"][number] = abi.DONE
            yield self._launches[number].number, self._stages["report"][number].tobytes()

    def _use(self, codes: Sequence[Code | None], numbers: list[int]) -> None:
        """For launches of one kernel and grid. None stands for its first schedule."""
        kernel, grid, *_ = self._launches[numbers[0]]
        extent, is_flat, stages = grid.shape[kernel.row_axis], len(grid.shape) == 1, self._stages
        for turn, code in enumerate(code or kernel.main for code in codes):
            units = code.units(grid)
            shift, across = (code.lanes.bit_length() - 1, 1) if is_flat else (0, units // extent)
            stages["choices"][numbers, turn] = (code.entry, units, shift, across, 0, 0)
            self._call["scratch_size"] = max(int(self._call["scratch_size"]), code.scratch_size)
        step = skewing.STEP if is_flat else 1
        stages[["extent", "step", "count"]][numbers] = (extent, step, len(codes))
