"""The thread pool. Workers spin briefly after a job, since another often follows, then sleep.

One launch at a time owns the pool. Others run on their own threads, and take it over when it is
free. Threads and locks are CPython's portable ones, which need no GIL.
"""

from typing import Any

import numpy as np

from offload_compiler.api.native import (
    at,
    c_call,
    exported,
    nanoseconds,
    ordered,
    pause,
    stack,
    unsigned_long,
    words_at,
)
from offload_host.abi import (
    DONE,
    FAULT_WORDS,
    FAULTED,
    INTERRUPTED,
    JOB,
    JOB_WORD,
    NO_MEMORY,
    POLL_WORD,
    POOL,
    SEAT,
    TUNER,
    WORD,
    WORK,
    offset_of,
    words,
)
from offload_host.native.waking import wake

SPINS = 1500
CHUNKS_PER_THREAD = 32
MOST_GRAINS_PER_CHUNK = 1 << 13
"""A signal is noticed between chunks, and in long loops."""
MICROSECONDS_PER_POLL = 50_000
FOR_EVER = -1
ALIGNMENT = 64
STOPPED = 0
"""The value of `pool.threads` that sends the workers home."""
ONE_WORD = words("value")
ACTIVE, EPOCH = (offset_of(POOL, field) for field in ("active", "epoch"))


@exported
def offload_run(pool_address: int, work_address: int, arguments: int, fault: int) -> int:
    """Run all of a launch, with the pool's help if it is large enough."""
    work, address = at(work_address, WORK), stack(JOB.itemsize)
    job = at(address, JOB)
    job.work, job.arguments, job.fault = work_address, arguments, fault
    job.next, job.status, job.pool, job.polled_at = 0, DONE, pool_address, 0
    job.chunk = min(work.units, work.grain * MOST_GRAINS_PER_CHUNK)
    threads = at(pool_address, POOL).threads
    if threads > 1 and work.units >= 2 * work.grain:
        job.chunk = max(work.grain, min(job.chunk, work.units // (threads * CHUNKS_PER_THREAD)))
        if offload_work(address, pool_address):
            _withdraw(pool_address, address)
    else:
        offload_work(address, 0)
    if job.status == INTERRUPTED:
        words_at(fault)[0] = job.raised
    return int(job.status)


@exported
def offload_run_watched(address: int, work: int, arguments: int, fault: int) -> int:
    """The same for a kernel that has a tuner, which it wakes once the kernel has run for long."""
    tuner = at(address, TUNER)
    if dispatch := ordered("load", tuner, "dispatch"):
        return int(c_call(dispatch, address, work, arguments, fault))
    start = nanoseconds(at(tuner.pool, POOL).clock)
    status = offload_run(tuner.pool, work, arguments, fault)
    spent = nanoseconds(at(tuner.pool, POOL).clock) - start
    if 0 < tuner.patience - ordered("add", tuner, "spent", spent) <= spent:
        wake(address)
    return status


@exported
def offload_work(address: int, pool_address: int) -> int:
    """Take chunks until none is left, offering the job to a pool. Returns whether it took it."""
    job, fault = at(address, JOB), stack((JOB_WORD + 1) * WORD)
    words_at(fault)[POLL_WORD], words_at(fault)[JOB_WORD] = at(job.pool, POOL).poll, address
    work = at(job.work, WORK)
    scratch = c_call("malloc", work.scratch_size + ALIGNMENT) if work.scratch_size else 0
    status = NO_MEMORY if work.scratch_size and not scratch else DONE
    offered = 0
    while (begin := ordered("add", job, "next", job.chunk)) < work.units and status == DONE:
        if pool_address and not offered:
            offered = _offer(pool_address, address, (work.units - 1 - begin) // job.chunk + 1)
        end, aligned = min(begin + job.chunk, work.units), scratch + -scratch % ALIGNMENT
        status = c_call(work.entry, job.arguments, begin, end, fault, aligned)
        if status == DONE and end < work.units and offload_poll(address):
            status = INTERRUPTED
    if status != DONE:
        ordered("exchange", job, "next", work.units)
        if ordered("cas", job, "status", DONE, status) == DONE and status == FAULTED:
            c_call("memcpy", job.fault, fault, FAULT_WORDS * WORD)
    c_call("free", scratch)
    return offered


@exported
def offload_poll(address: int) -> int:
    """Whether the job should stop. Now and then, the main thread runs Python's signal handlers."""
    job = at(address, JOB)
    if _this_thread() == at(job.pool, POOL).main_thread:
        microseconds = nanoseconds(at(job.pool, POOL).clock) // 1000
        if job.polled_at == 0:
            job.polled_at = microseconds
        if abs(microseconds - job.polled_at) >= MICROSECONDS_PER_POLL:
            job.polled_at = microseconds
            _handle_signals(job)
    return int(ordered("load", job, "status") != DONE)


def _handle_signals(job: Any) -> None:
    if ordered("load", job, "status") != DONE:
        return
    state, raised = c_call("PyGILState_Ensure"), stack(3 * WORD)
    if np.int32(c_call("PyErr_CheckSignals")):
        c_call("PyErr_Fetch", raised, raised + WORD, raised + 2 * WORD)
        c_call("PyErr_NormalizeException", raised, raised + WORD, raised + 2 * WORD)
        c_call("Py_DecRef", words_at(raised)[0])
        c_call("Py_DecRef", words_at(raised)[2])
        job.raised = words_at(raised)[1]
        ordered("exchange", job, "status", INTERRUPTED)
    c_call("PyGILState_Release", state)


def _offer(pool_address: int, job_address: int, chunks: int) -> int:
    pool = at(pool_address, POOL)
    if ordered("cas", pool, "owner", 0, _this_thread()):
        return 0
    wanted = min(pool.threads, chunks)
    while pool.started < wanted and offload_hire(pool_address):
        pass
    ordered("exchange", pool, "wanted", min(wanted, pool.started))
    ordered("exchange", pool, "job", job_address)
    ordered("add", pool, "epoch", 1)
    offload_wake_below(pool_address, 0)
    return 1


def _withdraw(pool_address: int, job_address: int) -> None:
    """The job lies on our stack, so wait until no worker can be looking at it."""
    pool = at(pool_address, POOL)
    ordered("exchange", pool, "job", 0)
    while (active := ordered("load", pool, "active")) != 0:
        offload_await_change(pool.seats, pool_address + ACTIVE, active, MICROSECONDS_PER_POLL)
        offload_poll(job_address)
    ordered("exchange", pool, "owner", 0)


@exported
def offload_hire(pool_address: int) -> int:
    """Start one more worker. Returns whether that worked."""
    pool = at(pool_address, POOL)
    ordered("add", pool, "alive", 1)
    if np.int32(c_call("PyThread_start_new_thread", pool.serve, _seat(pool, pool.started))) == -1:
        ordered("add", pool, "alive", -1)
        return 0
    pool.started += 1
    return 1


@exported
def offload_serve(seat_address: int) -> int:
    """A worker's life."""
    pool_address = at(seat_address, SEAT).pool
    pool = at(pool_address, POOL)
    while True:
        epoch = ordered("load", pool, "epoch")
        if ordered("load", pool, "threads") == STOPPED:
            return int(ordered("add", pool, "alive", -1))
        offload_wake_below(pool_address, (seat_address - pool.seats) // SEAT.itemsize)
        ordered("add", pool, "active", 1)
        if job := ordered("load", pool, "job"):
            offload_work(job, 0)
        if ordered("add", pool, "active", -1) == 1:
            offload_wake(pool.seats)
        offload_await_change(seat_address, pool_address + EPOCH, epoch, FOR_EVER)


@exported
def offload_stop(pool_address: int) -> int:
    """Send the workers home. A launch that comes later runs on its own thread.

    Returns 1 if they have not gone yet, since a signal's handler called this during a launch.
    """
    pool, thread = at(pool_address, POOL), _this_thread()
    while (owner := ordered("cas", pool, "owner", 0, thread)) != 0 and owner != thread:
        _sleep(100)
    ordered("exchange", pool, "threads", STOPPED)
    ordered("add", pool, "epoch", 1)
    for number in range(1, pool.started):
        offload_wake(_seat(pool, number))
    while owner == 0 and ordered("load", pool, "alive"):
        _sleep(50)
    return int(owner != 0)


@exported
def offload_await_change(seat_address: int, address: int, old: int, microseconds: int) -> int:
    """Return once the word differs from `old`, on being woken, or after so long."""
    seat, word = at(seat_address, SEAT), at(address, ONE_WORD)
    for _ in range(SPINS):
        if ordered("load", word, "value") != old:
            return 0
        pause()
    ordered("exchange", seat, "asleep", 1)
    is_unchanged = ordered("load", word, "value") == old
    if is_unchanged and np.int32(c_call("PyThread_acquire_lock_timed", seat.lock, microseconds, 0)):
        return 0
    # Whoever clears `asleep` decides: if a waker did, it releases the lock, and we must take it.
    if not ordered("exchange", seat, "asleep", 0):
        c_call("PyThread_acquire_lock", seat.lock, 1)
    return 0


@exported
def offload_wake(seat_address: int) -> int:
    seat = at(seat_address, SEAT)
    if ordered("load", seat, "asleep") and ordered("exchange", seat, "asleep", 0):
        c_call("PyThread_release_lock", seat.lock)
    return 0


@exported
def offload_wake_below(pool_address: int, number: int) -> int:
    """Each thread wakes two more, so that none makes many system calls."""
    pool = at(pool_address, POOL)
    for child in range(2 * number + 1, min(2 * number + 3, int(ordered("load", pool, "wanted")))):
        offload_wake(_seat(pool, child))
    return 0


def _seat(pool: Any, number: int) -> Any:
    return pool.seats + number * SEAT.itemsize


def _this_thread() -> Any:
    return unsigned_long(c_call("PyThread_get_thread_ident"))


def _sleep(microseconds: int) -> None:
    if lock := c_call("PyThread_allocate_lock"):
        c_call("PyThread_acquire_lock", lock, 1)
        c_call("PyThread_acquire_lock_timed", lock, microseconds, 0)
        c_call("PyThread_release_lock", lock)
        c_call("PyThread_free_lock", lock)
