"""Every event that is read is delivered or counted as failed, and results are whole."""

import asyncio
import functools
import gc
import itertools
import operator
import signal
import threading
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import offload as ol


class Echo:
    def __init__(self, queue, *conditions):
        self.device, self.conditions, self.count = queue.device, conditions, 0

    def process(self, event):
        self.count += 1
        return event

    def end(self):
        return self.count


@pytest.fixture(params=["local", "executor"])
def executor(request):
    with ThreadPoolExecutor(2) as pool:
        yield pool if request.param == "executor" else None


@pytest.fixture
def ctrl_c():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, previous)


def plainly_decorated(function):
    return functools.wraps(function)(lambda *args: function(*args))


@pytest.mark.parametrize("decorate", [plainly_decorated, lambda function: function])
def test_every_coroutine_is_awaited(decorate, executor):
    delivered = []

    def later(function):
        async def call(*args):
            await asyncio.sleep(0)
            return function(*args)

        return decorate(call)

    class Later(Echo):
        process, end = (
            later(lambda self, e: Echo.process(self, e) * self.conditions[0]),
            later(Echo.end),
        )

    report = ol.streams.run(
        Later,
        range(10),
        executor=executor,
        prepare_device=later(lambda device: 2),
        validate=later(lambda event, result: event != 3),
        sink=later(lambda index, result: delivered.append(result)),
        merge_ends=later(operator.add),
    )
    assert delivered == list(range(0, 20, 2))
    assert (report.validated, report.failed, report.merged) == (9, 1, 10)


def test_a_generator_that_nothing_would_run_is_refused():
    def generator(*args):
        yield False

    with pytest.raises(ol.LaunchError, match="validate has a yield"):
        ol.streams.run(Echo, [1], validate=generator)
    with pytest.raises(ol.LaunchError, match="process has a yield"):
        ol.streams.run(type("Yields", (Echo,), {"process": generator}), [1])


@pytest.mark.parametrize("place", ["input", "process", "validate", "sink"])
@pytest.mark.parametrize(
    "trouble", ["Ctrl-C", ValueError, KeyboardInterrupt, SystemExit, asyncio.CancelledError]
)
def test_each_event_is_accounted_for_whatever_stops_the_run(trouble, place, executor, ctrl_c):
    read, delivered = [], []

    def passing(here, event):
        if (here, event) == (place, 40):
            if trouble != "Ctrl-C":
                raise trouble
            ctrl_c()
        return event

    class Troubled(Echo):
        def process(self, event):
            return passing("process", event)

    with pytest.raises(
        (ol.streams.EventError, KeyboardInterrupt if trouble == "Ctrl-C" else trouble)
    ) as caught:
        ol.streams.run(
            Troubled,
            (read.append(passing("input", n)) or n for n in itertools.count()),
            policy="adaptive",
            executor=executor,
            validate=lambda event, _: passing("validate", event) >= 0,
            sink=lambda index, _: delivered.append(passing("sink", index)),
        )
    report = caught.value.report
    assert len(read) == report.events == len(delivered) + report.failed
    if trouble == "Ctrl-C" or place == "input":
        assert delivered == read
    else:
        assert delivered == (read[:40] if place == "sink" else read[:40] + read[41:])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_second_ctrl_c_leaves_at_once_with_the_accounts(executor, ctrl_c):
    is_stuck, released = threading.Event(), threading.Event()

    class Stuck(Echo):
        def process(self, event):
            is_stuck.set()
            released.wait()

    with pytest.raises(KeyboardInterrupt) as caught:
        ol.streams.run(
            Stuck, [1], executor=executor, progress=lambda _: is_stuck.is_set() and ctrl_c()
        )
    released.set()
    assert (caught.value.report.events, caught.value.report.failed) == (1, 1)


def test_events_that_no_device_is_left_for_are_failed():
    class Lost(Echo):
        def process(self, event):
            raise ol.BackendError("it fell off")

    with ThreadPoolExecutor(1) as pool:
        for executor in (None, pool):
            with pytest.raises(ol.BackendError, match="fell off") as caught:
                ol.streams.run(Lost, [1], executor=executor)
            assert (caught.value.report.events, caught.value.report.failed) == (1, 1)


def test_warm_up_events_are_in_no_result(executor):
    report = ol.streams.run(Echo, range(30), warmup=10, executor=executor)
    assert sum(report.ends) == report.events == 20


def test_conditions_are_prepared_once_for_each_device_and_then_let_go(executor):
    prepared = []

    class Conditions:
        def __init__(self, device):
            self.device = device
            prepared.append((device.info["filter"], weakref.ref(self)))

    class Checks(Echo):
        def process(self, event):
            assert self.conditions[0].device is self.device

    ol.streams.run(
        Checks, range(300), "alpha", 4, warmup=5, executor=executor, prepare_device=Conditions
    )
    gc.collect()
    assert sorted((name, kept()) for name, kept in prepared) == [
        ("alpha:0", None),
        ("alpha:1", None),
    ]


def test_merged_ends_and_their_queues_are_not_kept(executor, monkeypatch):
    monkeypatch.setattr("offload.streams.executors.remote._LARGEST_BATCH", 1)
    alive, most = weakref.WeakSet(), []

    class Counts(Echo):
        def __init__(self, queue):
            super().__init__(queue)
            queue.call(lambda: None)
            alive.update((self, queue))

        def end(self):
            return self

    def merge(a, b):
        a.count += b.count
        if a.count % 50 == 0:
            gc.collect()
            most.append(max(len(alive), threading.active_count() - threads))
        return a

    threads = threading.active_count()
    report = ol.streams.run(Counts, range(200), "serial", 2, executor=executor, merge_ends=merge)
    assert (report.merged.count, report.ends) == (200, [])
    assert max(most) < 30


def test_what_an_end_has_queued_is_waited_for(executor):
    class Late(Echo):
        def __init__(self, queue):
            super().__init__(queue)
            self.queue = queue

        def end(self):
            self.queue.call(lambda: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        ol.streams.run(Late, range(2), streams=1, executor=executor)


def test_a_failed_merge_loses_no_end():
    with pytest.raises(TypeError, match="merge_ends returned None") as caught:
        ol.streams.run(Echo, range(30), "serial", 3, merge_ends=lambda a, b: None)
    assert caught.value.report.merged + sum(caught.value.report.ends) == 30


def test_workers_take_the_devices_in_turn():
    both = threading.Barrier(2, timeout=60)

    class Meets(Echo):
        def process(self, event):
            both.wait()

        def end(self):
            return Counter([self.device.info["filter"]])

    with ThreadPoolExecutor(2) as pool:
        report = ol.streams.run(Meets, range(2), "alpha", 1, executor=pool, merge_ends=operator.add)
    assert report.merged == {"alpha:0": 1, "alpha:1": 1}


WORKERS = """
    import logging, multiprocessing, threading, time
    from concurrent.futures import ProcessPoolExecutor

    class BadHit(Exception):
        def __init__(self, event, why):
            super().__init__(f"{event}: {why}")
            self.why = why

    class Work:
        def __init__(self, queue, conditions): self.seen = {conditions}
        def end(self): return self.seen
        def process(self, event):
            time.sleep(0.002)
            if event == 5: raise BadHit(event, "negative energy")
            if event == 6: raise BadHit(event, threading.Lock())
            return threading.Lock() if event == 7 else event

    def prepare(device):
        with open("prepared", "a") as file: print(os.getpid(), file=file)
        with open("prepared") as file: first = file.readline()
        if os.environ["BREAKS"] and int(first) == os.getpid():
            raise ol.BackendError("the context is lost")
        return device.info["filter"]

    if __name__ == "__main__":
        if os.environ["KIND"] == "dask":
            from distributed import Client
            loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
            executor = Client(n_workers=2, threads_per_worker=1, silence_logs=logging.CRITICAL, **loopback)
        else:
            executor = ProcessPoolExecutor(2, multiprocessing.get_context("fork"))
        with executor, warnings.catch_warnings(record=True) as said:
            got = []
            report = ol.streams.run(
                Work, range(200), "alpha", 1, executor=executor, on_error="continue",
                prepare_device=prepare, merge_ends=lambda a, b: a | b, sink=lambda n, _: got.append(n),
            )
        assert got == [n for n in range(200) if n not in (5, 6, 7)] and report.failed == 3
        causes = {error.index: error.__cause__ for error in report.errors}
        assert type(causes[5]) is type(causes[6]) is BadHit, causes
        assert (str(causes[5]), causes[5].why) == ("5: negative energy", "negative energy")
        assert "in process" in str(causes[5].__cause__) and "cannot leave its worker" in str(causes[7])
        lost = [w for w in said if "the context is lost" in str(w.message)]
        if os.environ["BREAKS"]:
            assert len(lost) == len(report.merged) == 1
        else:
            assert not lost and report.merged == {"alpha:0", "alpha:1"}
            with open("prepared") as file: assert len(file.readlines()) == 2
"""


@pytest.mark.parametrize("breaks", ["", "one worker"])
@pytest.mark.parametrize("kind", ["pool", "dask"])
def test_other_processes_return_any_error_and_a_broken_one_is_set_aside(
    kind, breaks, python, isolated
):
    python(WORKERS, noisy=True, KIND=kind, BREAKS=breaks, PYTHONPATH=isolated)
