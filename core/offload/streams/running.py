"""`ol.streams.run`."""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from offload.errors import LaunchError, did_you_mean
from offload.runtime import session as sessions
from offload.runtime.device import Device
from offload.runtime.selection import device, devices
from offload.streams.callbacks import check_callback
from offload.streams.interrupts import draining_at_ctrl_c
from offload.streams.local import Conditions, Layout, LocalStreams, Runner
from offload.streams.policies import POLICIES
from offload.streams.report import Report
from offload.streams.tally import LeaveAtOnce, Tally
from offload.streams.weights import On, as_weights, count, split

_ON_ERROR = ("stop", "continue")


def run(
    stream_class: Callable[..., Any],
    events: Iterable[Any],
    /,
    on: On = None,
    streams: int | None = None,
    threads: int | None = None,
    *,
    policy: str = "static",
    validate: Callable[[Any, Any], object] | None = None,
    sink: Callable[[int, Any], object] | None = None,
    ordered: bool = True,
    on_error: str = "stop",
    warmup: int = 0,
    executor: Any = None,
    progress: Callable[[Report], object] | None = None,
    prepare_device: Callable[[Device], Any] | None = None,
    merge_ends: Callable[[Any, Any], Any] | None = None,
) -> Report:
    """Push events through streams, each an instance of `stream_class` on a queue of its own.

    `on` gives each filter a weight. `sink` gets the results, in the input's order if `ordered`.
    The first `warmup` events are processed, but are in no time, count or result. What
    `prepare_device` returns is the second argument of each stream's constructor on that device, and
    `merge_ends` folds what their `end()` return into `.merged`. Whatever ends the run early, Ctrl-C
    too, is raised once the streams have drained, with the `.report` so far.
    """
    if on_error not in _ON_ERROR:
        raise LaunchError(
            f"on_error={on_error!r} is not known; {did_you_mean(str(on_error), _ON_ERROR)}"
        )
    if not callable(stream_class) or (
        isinstance(stream_class, type) and not hasattr(stream_class, "process")
    ):
        raise LaunchError(
            f"a stream is a class with a process(self, event) method, not {stream_class!r}"
        )
    if not isinstance(events, Iterable) and not hasattr(events, "__getitem__"):
        raise LaunchError(f"the events are any iterable, not {events!r}")
    callbacks = {"validate": validate, "sink": sink, "progress": progress, "merge_ends": merge_ends}
    callbacks["end"] = getattr(stream_class, "end", None)
    if validate is None and sink is None:  # which could run a generator
        callbacks["process"] = getattr(stream_class, "process", None)
    for name, function in {**callbacks, "prepare_device": prepare_device}.items():
        check_callback(name, function)
    layout, warmup = lay_out(on, streams, threads, policy), count("warmup", warmup, 0)
    report, source, keep_going = layout.new_report(), iter(events), on_error == "continue"
    tally = Tally(
        report, validate, sink, merge_ends, progress, ordered=ordered, keep_going=keep_going
    )
    runner: Runner
    if executor is not None:
        from offload.streams.executors.remote import RemoteStreams

        runner = RemoteStreams(executor, stream_class, prepare_device, layout)
    else:
        runner = LocalStreams(layout, find_devices(layout), report)
        try:
            runner.start(stream_class, Conditions(prepare_device))
        except BaseException:
            runner.end(Tally(layout.new_report()))
            raise
    with _noting_why(tally):
        if warmup:
            untimed = Tally(layout.new_report(), keep_going=keep_going)
            _warm_up(runner, itertools.islice(source, warmup), untimed, tally)
    with _noting_why(tally), draining_at_ctrl_c(tally):
        with _noting_why(tally):
            if tally.fatal is None:
                runner.feed(enumerate(source), tally)
                tally.flush()
        tally.close()
        runner.end(tally)
    if tally.fatal is not None:
        with contextlib.suppress(AttributeError):  # a frozen dataclass
            tally.fatal.report = report  # type: ignore[attr-defined]
        raise tally.fatal
    for term, reason in report.lost_devices.items():
        warnings.warn(
            f"{term} failed, and its events went to the others: {reason}", RuntimeWarning, 2
        )
    return report


def _warm_up(runner: Runner, events: Iterable[Any], untimed: Tally, tally: Tally) -> None:
    with draining_at_ctrl_c(untimed):
        runner.feed(enumerate(events), untimed)
    tally.report.lost_devices |= untimed.report.lost_devices
    tally.fatal = untimed.fatal
    runner.restart()


@contextlib.contextmanager
def _noting_why(tally: Tally) -> Iterator[None]:
    try:
        yield
    except LeaveAtOnce:
        tally.stop(KeyboardInterrupt())
    except BaseException as error:
        tally.stop(error)


def lay_out(on: On, streams: int | None, threads: int | None, policy: str) -> Layout:
    if policy not in POLICIES:
        raise LaunchError(f"policy={policy!r} is not known; {did_you_mean(str(policy), POLICIES)}")
    settings = sessions.current().settings
    weights = as_weights(on, settings.device or "host")
    threads = count("threads", 0 if threads is None else threads, 0) or settings.threads
    if policy == "slots":
        whole = (int(w) if w == int(w) else w for w in weights.values())
        counts = [count('with policy="slots", a weight', weight, 0) for weight in whole]
        if streams not in (None, 0, sum(counts)):
            raise LaunchError(
                f"the slots add up to {sum(counts)} streams, not {streams}; leave streams out"
            )
    else:
        in_use = sum(map(bool, weights.values()))
        counts = split(weights, count("streams", streams or 0, 0) or max(threads, in_use))
    for (name, weight), number in zip(weights.items(), counts, strict=True):
        if weight and not number:
            message = (
                f"{name} gets none of the {sum(counts)} streams; add streams, or raise its weight"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)
    return Layout(weights, dict(zip(weights, counts, strict=True)), threads, policy)


def find_devices(layout: Layout) -> dict[str, list[Device]]:
    """A backend with a weight must have a device."""
    found: dict[str, list[Device]] = {name: [] for name in layout.weights}
    for name in filter(layout.weights.__getitem__, found):
        device(name)  # raises, with the reason
        found[name] = list(devices(name))
    return found
