import asyncio
import itertools
import math
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import offload as ol

POLICIES = pytest.mark.parametrize("policy", ["static", "round-robin", "slots", "adaptive"])


class Square:
    def __init__(self, queue):
        self.queue, self.seen = queue, []

    def process(self, event):
        self.seen.append(event)
        time.sleep(event % 3 / 1e4)
        return self.compute(event)

    def compute(self, event):
        return event**2

    def end(self):
        return self.queue.device.info["filter"], self.seen


class AwaitedSquare(Square):
    async def process(self, event):
        self.seen.append(event)
        self.queue.call(lambda: None)
        await self.queue.record()
        return self.compute(event)


BOTH = pytest.mark.parametrize("base", [Square, AwaitedSquare])


def is_square(event, result):
    return result == event**2


@pytest.mark.parametrize(
    ("weights", "streams", "expected"),
    [
        ([0.2, 0.5, 0.3], 16, [3, 8, 5]),
        ([1, 1], 5, [3, 2]),
        ([1, 1, 1], 16, [5, 6, 5]),
        ([0, 2], 3, [0, 3]),
    ],
)
def test_weights_split_streams(weights, streams, expected):
    assert ol.streams.split(weights, streams) == expected


@BOTH
@POLICIES
def test_each_event_is_processed_once_and_delivered_in_order(base, policy):
    results = []
    report = ol.streams.run(
        base,
        range(700),
        {"serial": 2, "alpha": 4},
        6,
        3,
        policy=policy,
        validate=is_square,
        sink=lambda *r: results.append(r),
    )
    assert results == [(n, n**2) for n in range(700)]
    assert (report.events, report.validated, report.failed) == (700, 700, 0)
    assert sorted(n for _, seen in report.ends for n in seen) == list(range(700))
    assert Counter(term for term, _ in report.ends) == {
        "host:serial": 2,
        "alpha:0": 2,
        "alpha:1": 2,
    }
    assert report.streams == {"serial": 2, "alpha": 4}
    if policy == "round-robin":
        assert report.events_by_backend == {"serial": 233, "alpha": 467}


def test_a_stream_that_awaits_its_queue_holds_no_thread():
    everyone = threading.Barrier(8, timeout=60)

    class Meet(Square):
        async def process(self, event):
            self.queue.call(everyone.wait)
            await self.queue

    assert ol.streams.run(Meet, range(16), "serial", streams=8, threads=1).events == 16


def test_queues_are_awaitable_in_any_asyncio_program():
    async def main(queue):
        queue.call(lambda: 1 / 0)
        event = queue.record()
        queue.call(lambda: None)
        await event

    with pytest.raises(ZeroDivisionError):
        asyncio.run(main(ol.device("alpha").queue()))


def test_input_is_pulled_lazily_even_behind_a_slow_event():
    pulled, ahead = itertools.count(), []

    class Lagging(Square):
        def process(self, event):
            if event == 0:
                time.sleep(0.3)
                ahead.append(next(pulled))

    ol.streams.run(
        Lagging,
        (n for n, _ in zip(range(5000), pulled, strict=False)),
        "serial",
        2,
        2,
        sink=lambda *_: None,
    )
    assert ahead[0] < 300


def failing(base, fails):
    class Failing(base):
        def compute(self, event):
            if error := fails(self, event):
                raise error
            return event**2

    return Failing


@BOTH
def test_an_exception_names_its_event_and_stops_or_not(base):
    make = failing(base, lambda _, event: event == 7 and ValueError("seven"))
    with pytest.raises(
        ol.streams.EventError, match="event 7 on serial raised ValueError: seven"
    ) as caught:
        ol.streams.run(make, itertools.count(), "serial", 3, 2)
    assert len(caught.value.report.ends) == 3
    report = ol.streams.run(
        make, range(20), "serial", 3, 2, validate=is_square, on_error="continue"
    )
    assert (report.events, report.validated, report.failed, report.errors[0].index) == (
        20,
        19,
        1,
        7,
    )


@BOTH
@POLICIES
def test_a_failed_devices_events_go_to_the_others(base, policy):
    make = failing(
        base, lambda self, _: self.queue.device.kind == "gpu" and ol.BackendError("it fell off")
    )
    delivered = []
    with pytest.warns(RuntimeWarning, match="alpha:0 failed.*it fell off"):
        report = ol.streams.run(
            make,
            range(99),
            {"alpha:0": 2, "serial": 1},
            3,
            3,
            policy=policy,
            sink=lambda n, _: delivered.append(n),
        )
    assert (delivered, report.events_by_backend["serial"]) == (list(range(99)), 99)
    with pytest.raises(ol.BackendError, match="fell off"):
        ol.streams.run(make, range(99), "alpha")


def test_a_kernels_fault_on_the_queue_belongs_to_its_event():
    @ol.kernel
    def poke(x, at):
        x[at] = 1

    class Poke(Square):
        def process(self, event):
            poke.over(1, on=self.queue)(np.zeros(3), event)

    report = ol.streams.run(Poke, [0, 5, 1, 2], "serial", on_error="continue")
    assert [error.index for error in report.errors] == [1]


def test_events_before_a_broken_input_are_kept():
    with pytest.raises(ZeroDivisionError) as caught:
        ol.streams.run(
            Square, (12 // (9 - n) for n in range(20)), "serial", 2, 2, policy="adaptive"
        )
    assert caught.value.report.events == 9


def test_adaptive_keeps_a_slow_stream_out_of_the_tail():
    from offload.streams.policies import Adaptive, Stream

    fast, slow = streams = [Stream(n, name, None) for n, name in enumerate(("fast", "slow"))]
    policy = Adaptive(streams, {})
    for _ in range(2):
        policy.learn(fast, 0.001), policy.learn(slow, 0.01)
    assert policy.preferred([slow, fast]) == [fast, slow]
    assert [policy.accepts(slow, left) for left in (math.inf, 11, 5)] == [True, True, False]
    assert policy.accepts(fast, 1)
    assert policy.looks_ahead == 11


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"on": {"serial": -1}}, "weight"),
        ({"on": {"serial": math.nan}}, "weight"),
        ({"on": {"serial": 0, "tbb": 0}}, "above 0"),
        ({"on": {"serial": 1, "alpha:7": 1}}, "alpha:7"),
        ({"on": {"serial": 0.5}, "policy": "slots"}, "whole number"),
        ({"policy": "adaptiv"}, "did you mean"),
        ({"streams": -2}, "streams"),
    ],
)
def test_mistakes_are_refused_before_any_work(options, message):
    with pytest.raises(ol.OffloadError, match=message):
        ol.streams.run(lambda queue: pytest.fail("a stream was made"), [1], **options)


def test_a_backend_with_no_stream_is_a_warning():
    with pytest.warns(RuntimeWarning, match="tbb gets none"):
        ol.streams.run(Square, [1], {"serial": 9, "tbb": 1}, streams=2)


def test_any_executor_serves_and_workers_use_what_they_have():
    results, on = [], {"serial": 1, "alpha:7": 1}
    with ThreadPoolExecutor(2) as executor:
        report = ol.streams.run(
            Square, range(500), on, 2, executor=executor, sink=lambda *r: results.append(r)
        )
    assert results == [(n, n**2) for n in range(500)]
    assert sum(len(seen) for _, seen in report.ends) == report.events_by_backend["serial"] == 500


def test_a_killed_dask_worker_loses_and_doubles_nothing(python):
    script = """
        import logging, numpy as np
        from distributed import Client, LocalCluster

        @ol.kernel
        def square(x):
            x[0] *= x[0]

        class Work:
            def __init__(self, queue): self.queue, self.count = queue, 0
            def end(self): return self.count
            def process(self, event):
                if event == 150 and not os.path.exists("killed"):
                    open("killed", "w").close(), os._exit(9)
                square.over(1, on=self.queue.device)(x := np.array([event]))
                self.count += 1
                return x[0]

        if __name__ == "__main__":
            loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
            with LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=logging.CRITICAL, **loopback) as c, Client(c) as client:
                results = []
                report = ol.streams.run(Work, range(600), "serial", executor=client, sink=lambda *r: results.append(r))
            assert os.path.exists("killed") and results == [(n, n * n) for n in range(600)]
            assert sum(report.ends) == report.events == 600
    """
    python(script, noisy=True)


def test_a_scripts_kernel_and_helpers_reach_a_worker_that_lacks_the_file(python, command, tmp_path):
    python("""
        import cloudpickle
        def twice(x):
            return 2 * x
        @ol.kernel
        def double(x):
            x[ol.global_id()] = twice(x[ol.global_id()])
        with open("sent", "wb") as file:
            cloudpickle.dump(double, file)
    """)
    (tmp_path / "script.py").unlink()
    worker = "import pickle, numpy; k = pickle.load(open('sent', 'rb')); x = numpy.ones(2); k.over(2)(x); print(x); k.over(3)(x)"
    result = command("-c", worker, status=1)
    assert result.stdout == "[2. 2.]\n"
    assert "script.py:" in result.stderr
