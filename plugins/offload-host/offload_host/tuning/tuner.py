"""A kernel's tuner, as Python sees it. Native code wakes it on a thread of its own."""

import atexit
import ctypes
import functools
import pickle
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from offload import system
from offload.backend.loader import Library, keep_for_good
from offload.backend.target import ENTRY
from offload.cache import Entry, cache_in
from offload.trace import log
from offload_host import abi, cpu, runtime
from offload_host.description import describe
from offload_host.pool import Pool
from offload_host.tuning import trials
from offload_host.tuning.recipe import Recipe
from offload_host.tuning.tiles import TileTuner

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
        self._digest, self._machine = digest, f"{_model_name()} {threads}"
        self._key = f"schedules {digest}"
        self._winners_key = f"{self._key} {self._machine}"
        self._lock = threading.Lock()
        self._size_words = np.array(recipe.size_words, np.int64)
        self._schedules = np.zeros(abi.MOST_SCHEDULES, abi.SCHEDULE)
        self._kinds = np.zeros(abi.MOST_KINDS, abi.KIND)
        self._codes: dict[str, bytes] = {}
        self._libraries: dict[int, Library] = {}
        self._state = state = np.zeros((), abi.TUNER)
        state["run"], state["pool"] = pool.entry
        state["patience"] = _WORTH_COMPILING + _FOR_EACH_OPERATION * recipe.operations
        state["wake"], state["wakes"] = _wake_address(), _wakes.ctypes.data
        state["size_words"], state["size_count"] = _address(self._size_words), len(self._size_words)
        state["schedules"], state["kinds"] = _address(self._schedules), _address(self._kinds)
        self.entry = (self.entry[0], _address(state))
        _tuners[_address(state)] = self
        if (known := cache_in(folder).get(self._winners_key)) is not None:
            self._resume(known.metadata["winners"])

    def winners(self) -> dict[int, str]:
        """For each kind of launch that is settled, the schedule in words, or "" for the first."""
        names = ["", *self._codes]
        settled = self._kinds[self._kinds["state"] == abi.SETTLED]
        return {int(kind["key"]): names[kind["chosen"]] for kind in settled}

    @functools.cached_property
    def in_tiles(self) -> TileTuner:
        return TileTuner(self._digest, self._recipe, self._machine, self._folder)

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

    def _resume(self, winners: list[tuple[int, str]]) -> None:
        if (found := self._cached()) is None:
            return
        self._codes, names = found[1], ["", *found[1]]
        known = [(key, names.index(name)) for key, name in winners if name in names]
        for kind, (key, number) in zip(self._kinds, known, strict=False):
            self._load(number)
            kind["key"], kind["chosen"], kind["state"] = key, number, abi.SETTLED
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
            winners = {"winners": list(self.winners().items())}
            cache_in(self._folder).put(self._winners_key, Entry(b"", winners))

    def _load(self, number: int) -> None:
        if number == 0 or number in self._libraries:
            return
        library = Library([*self._codes.values()][number - 1])
        found = describe(library, ENTRY)
        (code,) = found.variants
        self._schedules[number] = (*code[:-1], -1 - code.axis, found.has_groups)
        self._libraries[number] = library


def _address(array: np.ndarray[Any, Any]) -> int:
    return int(array.ctypes.data)


_model_name = functools.cache(cpu.model_name)


def _wake(address: int) -> None:
    with _counting:
        _wakes["arrived"] += 1
    try:
        if (tuner := _tuners.get(address)) is not None:
            tuner.wake()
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
