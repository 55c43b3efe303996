"""What the threads of a run do: call `process`, or, if it is async, run an event loop each."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from offload.runtime.queue import is_spent
from offload.streams.callbacks import COROUTINE
from offload.streams.policies import Stream
from offload.streams.scheduler import Scheduler

_SECONDS_PER_TURN = 1e-3


def call_streams(scheduler: Scheduler, idle: deque[Stream]) -> None:
    """Any thread serves any stream. They share `idle`, under the scheduler's lock."""
    lock, policy, sleep = scheduler.lock, scheduler.policy, threading.Lock()
    sleep.acquire()
    stream = None
    while True:
        with lock:
            if stream is not None:
                idle.append(stream)
            for stream in policy.preferred(idle):
                if (item := scheduler.offer(stream)) is not None:
                    idle.remove(stream)
                    break
            else:
                stream = None
                if scheduler.is_finished():
                    scheduler.wake()
                    return
                scheduler.parked.append(sleep.release)
        if stream is None or item is None:
            sleep.acquire()
            continue
        start, result, error = time.perf_counter(), None, None
        try:
            result = stream.instance.process(item[1])
            if type(result).__name__ == COROUTINE:
                result = _run_to_the_end(stream, result)
            if not is_spent(stream.queue):  # its faults are this event's
                stream.queue.synchronize()
        except BaseException as raised:
            error = raised
            _discard_work(stream)
        scheduler.settle(stream, item, start, result, error)


def await_streams(scheduler: Scheduler, streams: Sequence[Stream], loop: Any) -> None:
    """A stream that waits for its device leaves the thread to the others."""
    import asyncio

    async def serve(stream: Stream) -> None:
        changed, next_turn = asyncio.Event(), 0.0
        wake: Callable[[], object] = lambda: loop.call_soon_threadsafe(changed.set)  # noqa: E731
        while True:
            with scheduler.lock:
                if (item := scheduler.offer(stream)) is None:
                    if scheduler.is_finished():
                        scheduler.wake()
                        return
                    changed.clear()
                    scheduler.parked.append(wake)
            if item is None:
                await changed.wait()
                continue
            start, result, error = time.perf_counter(), None, None
            try:
                result = await stream.instance.process(item[1])
                while type(result).__name__ == COROUTINE:  # a forgotten await
                    result = await result
                await stream.queue
            except BaseException as raised:
                error = raised
                _discard_work(stream)
            scheduler.settle(stream, item, start, result, error)
            # Or one that never waits would keep the thread. A turn of the loop takes 10 µs.
            if len(streams) > 1 or start > next_turn:
                await asyncio.sleep(0)
                next_turn = start + _SECONDS_PER_TURN

    async def serve_all() -> None:
        await asyncio.gather(*map(serve, streams))

    loop.run_until_complete(serve_all())


def _run_to_the_end(stream: Stream, result: Any) -> Any:
    """For an async `process` behind a plain decorator."""
    import asyncio

    stream.loop = stream.loop or asyncio.new_event_loop()
    while type(result).__name__ == COROUTINE:
        result = stream.loop.run_until_complete(result)
    return result


def _discard_work(stream: Stream) -> None:
    """So that the next event does not inherit this one's faults."""
    try:
        stream.queue.synchronize()
    except Exception:
        return
