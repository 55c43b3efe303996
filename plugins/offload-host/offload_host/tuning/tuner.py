"""A kernel's tuner, as Python sees it. Native code wakes it on a thread of its own."""

import atexit
import ctypes
import functools
import pickle
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from offload import system
from offload.backend import Grid
from offload.backend.loader import Library, keep_for_good
from offload.backend.target import ENTRY
from offload.cache import Entry, cache_in
from offload.trace import log
from offload_host import abi, cpu, runtime
from offload_host.description import Code, Description, describe
from offload_host.pool import Pool
from offload_host.skewing import STEP
from offload_host.tuning import trials
from offload_host.tuning.recipe import Recipe
from offload_host.tuning.tiles import TileTrials

_WORTH_COMPILING, _FOR_EACH_OPERATION = 120_000_000, 200_000
"""In nanoseconds of launches."""
_CHILD = "offload_host.tuning.compile_candidates"

_tuners: "weakref.WeakValueDictionary[int, Tuner]" = weakref.WeakValueDictionary()
_wakes = np.zeros((), abi.WAKES)
_counting = threading.Lock()


class Tuner:
    def __init__(self, digest: str, recipe: Recipe, pool: Pool, threads: int, folder: str) -> None:
        """Raises LookupError for the pool of an earlier release's image, which watches nothing."""
        self.entry = (pool.library.address("offload_run_watched"), 0)
        self._recipe, self._folder, self._pool = recipe, folder, pool
        self._key = f"schedules {digest}"
        self._winners_key = f"{self._key} {_model_name()} {threads}"
        self._lock = threading.Lock()
        self._size_words = np.array(recipe.size_words, np.int64)
        self._schedules = np.zeros(abi.MOST_SCHEDULES, abi.SCHEDULE)
        self._kinds = np.zeros(abi.MOST_KINDS, abi.KIND)
        self._codes: dict[str, bytes] = {}
        self._loaded: dict[int, tuple[Library, Description]] = {}
        self._tile_trials: dict[str, TileTrials] = {}
        self._spent_in_tiles, self._has_loaded_all = 0, False
        self._state = state = np.zeros((), abi.TUNER)
        state["run"], state["pool"] = pool.entry
        self._patience = _WORTH_COMPILING + _FOR_EACH_OPERATION * recipe.operations
        state["patience"] = self._patience
        state["wake"], state["wakes"] = _wake_address(), _wakes.ctypes.data
        state["size_words"], state["size_count"] = _address(self._size_words), len(self._size_words)
        state["schedules"], state["kinds"] = _address(self._schedules), _address(self._kinds)
        self.entry = (self.entry[0], _address(state))
        _tuners[_address(state)] = self
        if (known := cache_in(folder).get(self._winners_key)) is not None:
            self._resume(known.metadata["winners"], known.metadata["in_tiles"])

    def winners(self) -> dict[int, str]:
        """For each kind of launch that is settled, the schedule in words, or "" for the first."""
        names = ["", *self._codes]
        settled = self._kinds[self._kinds["state"] == abi.SETTLED]
        return {int(kind["key"]): names[kind["chosen"]] for kind in settled}

    def winners_in_tiles(self) -> dict[str, str]:
        names, found = ["", *self._codes], list(self._tile_trials.items())
        return {kind: names[each.winner[0]] for kind, each in found if each.winner}

    def for_tiles(self, grid: Grid, arguments: bytes, row_axis: int) -> TileTrials | None:
        words = memoryview(arguments).cast("q")
        sizes = (*grid.shape, *(words[at] for at in self._recipe.size_words))
        kind = str([size.bit_length() for size in sizes])
        if kind not in self._tile_trials and len(self._tile_trials) < abi.MOST_KINDS:
            ask = functools.partial(Tuner._candidates_for_tiles, weakref.proxy(self), row_axis)
            keep = functools.partial(Tuner._keep_winners, weakref.proxy(self))
            self._tile_trials.setdefault(kind, TileTrials(ask, keep))
        return self._tile_trials.get(kind)

    def _candidates_for_tiles(self, row_axis: int, spent: int) -> Mapping[int, Code] | None:
        if self._has_loaded_all:
            return {
                number: found.variants[0]
                for number, (_, found) in sorted(self._loaded.items())
                if found.row_axis == row_axis and STEP % found.variants[0].lanes == 0
            }
        left, self._spent_in_tiles = (
            self._patience - self._spent_in_tiles,
            self._spent_in_tiles + spent,
        )
        if 0 < left <= spent:
            threading.Thread(target=_quietly, args=[self._load_all], daemon=True).start()
        return None

    def _load_all(self) -> None:
        self.wake()
        with self._lock:
            for number in range(len(self._codes) + 1):
                self._load(number)
        self._has_loaded_all = True

    def wake(self) -> None:
        with self._lock:
            if not self._state["dispatch"]:
                self._start(self._cached() or self._compiled())
            for kind in self._kinds:
                if kind["state"] == abi.WAITING:
                    self._advance(kind)

    def _cached(self) -> tuple[Library, dict[str, bytes]] | None:
        entry = cache_in(self._folder).get(self._key)
        native = entry and runtime.cached_part("tuner", self._folder)
        return (native, pickle.loads(entry.code)) if entry and native else None

    def _compiled(self) -> tuple[Library, dict[str, bytes]]:
        output = system.output_of_python(
            _CHILD, self._folder, self._key, given=self._recipe.pickled
        )
        native, codes = pickle.loads(output)
        return runtime.adopt_part("tuner", native), codes

    def _start(self, found: tuple[Library, dict[str, bytes]]) -> None:
        native, self._codes = found
        self._state["dispatch"] = native.address("offload_run_tuned")

    def _resume(self, winners: list[tuple[int, str]], in_tiles: Mapping[str, str]) -> None:
        if (found := self._cached()) is None:
            return
        self._codes, names = found[1], ["", *found[1]]
        known = [(key, names.index(name)) for key, name in winners if name in names]
        for kind, (key, number) in zip(self._kinds, known, strict=False):
            self._load(number)
            kind["key"], kind["chosen"], kind["state"] = key, number, abi.SETTLED
        for key_of_tiles, name in in_tiles.items():
            if name in names:
                self._load(number := names.index(name))
                code = self._loaded[number][1].variants[0] if number else None
                self._tile_trials[key_of_tiles] = TileTrials.won_by(number, code)
        self._start(found)

    def _advance(self, kind: Any) -> None:
        numbers = range(len(self._codes) + 1)
        samples = [kind["samples"][n][: kind["taken"][n]].tolist() for n in numbers]
        chosen, wanted = trials.next_round(samples)
        for number in wanted:
            self._load(number)
        kind["chosen"], kind["wanted"][: len(numbers)] = chosen, [wanted.get(n, 0) for n in numbers]
        kind["state"] = abi.TRYING if wanted else abi.SETTLED
        if not wanted:
            named = zip(["the first", *self._codes], samples, strict=True)
            times = "; ".join(f"{name}: {min(each) / 1000:.1f} µs" for name, each in named)
            log("schedule %d wins. %s", chosen, times)
            self._keep_winners()

    def _keep_winners(self) -> None:
        winners = {"winners": list(self.winners().items()), "in_tiles": self.winners_in_tiles()}
        cache_in(self._folder).put(self._winners_key, Entry(b"", winners))

    def _load(self, number: int) -> None:
        if number == 0 or number in self._loaded:
            return
        library = Library([*self._codes.values()][number - 1])
        found = describe(library, ENTRY)
        (code,) = found.variants
        self._schedules[number] = (*code[:-1], -1 - code.axis, found.has_groups)
        self._loaded[number] = library, found


def _address(array: np.ndarray[Any, Any]) -> int:
    return int(array.ctypes.data)


_model_name = functools.cache(cpu.model_name)


def _wake(address: int) -> None:
    with _counting:
        _wakes["arrived"] += 1
    if (tuner := _tuners.get(address)) is not None:
        _quietly(tuner.wake)


def _quietly(work: Callable[[], None]) -> None:
    try:
        work()
    except Exception as error:  # the kernel keeps the schedule that it has
        log("tuning failed: %r", error)


@functools.cache
def _wake_address() -> int:
    callback: Callable[[int], None] = ctypes.CFUNCTYPE(None, ctypes.c_int64)(_wake)
    keep_for_good((callback, _wakes))
    atexit.register(_stop_waking)
    return ctypes.cast(callback, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


def _stop_waking() -> None:
    """A thread that first asks for the GIL after Python has ended would crash."""
    _wakes["is_stopped"] = 1
    while _wakes["arrived"] < _wakes["started"]:
        time.sleep(0.001)


def _after_fork() -> None:
    global _counting
    _counting = threading.Lock()
    _wakes["started"] = _wakes["arrived"]  # the threads that were on their way are not here
    for tuner in _tuners.values():
        tuner._lock = threading.Lock()


system.at_fork(after_in_child=_after_fork)
