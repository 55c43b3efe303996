"""Push events through concurrent streams, on several backends at once.

offload run examples/clue.py --maxEvents 10000 --numberOfStreams 16 --numberOfThreads 8 \\
    --serial 0.2 --cuda 0.5 --hip 0.3 --validation

The module has a class with process(self, event), a function events(data), and for --validation a
function validate(event, result). Its prepare_device(device) and merge_ends(a, b) are used if it has
them.
"""

import argparse
import contextlib
import itertools
import re
import sys
import time
import traceback
import types
import warnings
from collections.abc import Iterator
from typing import Any

from offload import streams
from offload.cli.files import import_file
from offload.discovery import hints
from offload.discovery.registry import installed
from offload.errors import OffloadError, UsageError
from offload.streams.policies import POLICIES
from offload.streams.running import find_devices, lay_out
from offload_tools import results, run_output


class Empty:
    def __init__(self, queue: object) -> None:
        pass

    def process(self, event: object) -> None:
        pass


class _Weight(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option: str | None = None) -> None:
        namespace.on = {**namespace.on, self.dest: values}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add(name: str, **options: Any) -> None:
        dashed = re.sub("[A-Z]", lambda capital: f"-{capital[0].lower()}", name)
        parser.add_argument(f"--{dashed}", *[f"--{name}"] * (dashed != name), **options)

    parser.add_argument("module", metavar="MODULE.py[:Class]")
    add("numberOfThreads", type=int, default=1, metavar="N", help="1; 0 is all cores")
    add("numberOfStreams", type=int, default=0, metavar="N", help="0 is one for each thread")
    add("warmupEvents", type=int, default=0, metavar="N", help="first run so many, untimed")
    add(
        "maxEvents",
        type=int,
        default=-1,
        metavar="N",
        help="repeats the input; -1 is all of it once",
    )
    add("runForMinutes", type=float, default=-1, metavar="M", help="repeats the input for so long")
    add("data", metavar="PATH", help="is given to the module's events()")
    add("validation", action="store_true", help="check each result with the module's validate()")
    add("empty", action="store_true", help="do no work, to time the framework")
    add(
        "policy", choices=list(POLICIES), default="static", help="how each event's stream is chosen"
    )
    add("keepGoing", action="store_true", help="go on after an event raises")
    parser.add_argument("-o", "--output", metavar="FILE", help="save the results, as .npz or .json")
    add("scheduler", metavar="ADDRESS", help="run on a dask cluster")
    add("workers", type=int, metavar="N", help="run on a new dask cluster on this machine")
    group, plugins = (
        parser.add_argument_group("backends, each with an optional weight"),
        installed(),
    )
    aliases = (alias for plugin in plugins.values() for alias in plugin.manifest.aliases)
    for name in sorted({*plugins, *aliases, *hints.BY_NAME}):
        with contextlib.suppress(argparse.ArgumentError):  # a plugin named as one of our flags
            weight = {"nargs": "?", "const": 1.0, "type": float, "metavar": "WEIGHT"}
            group.add_argument(f"--{name}", dest=name, action=_Weight, **weight)  # type: ignore[arg-type]
    parser.set_defaults(on={})


def run(arguments: argparse.Namespace) -> int:
    path, _, name = (
        arguments.module.rpartition(":")
        if ".py:" in arguments.module
        else (arguments.module, "", "")
    )
    module = import_file(path)
    make = Empty if arguments.empty else _stream_class(module, name)
    validate = (
        _function(module, "validate(event, result)")
        if arguments.validation and not arguments.empty
        else None
    )
    events = _events(module, arguments)
    hooks = {} if arguments.empty else vars(module)
    if arguments.output is not None:
        results.check_output(arguments.output, make)
    shape = (arguments.on or None, arguments.number_of_streams, arguments.number_of_threads)
    cluster: contextlib.AbstractContextManager[Any] = contextlib.nullcontext(None)
    if arguments.scheduler is not None or arguments.workers is not None:
        from offload.streams.executors.cluster import connected

        cluster = connected(arguments.scheduler, arguments.workers, path)
    with warnings.catch_warnings(), cluster as client:
        warnings.showwarning = run_output.show_warning
        layout = lay_out(*shape, arguments.policy)
        if not arguments.json:
            run_output.announce(layout, {} if client else find_devices(layout), arguments)
        warnings.filterwarnings("ignore", ".* gets none of the")  # it has just been said
        progress, status = run_output.ProgressBar(arguments.max_events), 0
        try:
            report = streams.run(
                make,
                events,
                *shape,
                policy=arguments.policy,
                validate=validate,
                on_error="continue" if arguments.keep_going else "stop",
                warmup=arguments.warmup_events,
                executor=client,
                progress=progress,
                prepare_device=hooks.get("prepare_device"),
                merge_ends=hooks.get("merge_ends"),
            )
        except (Exception, KeyboardInterrupt) as error:
            is_bad_input = isinstance(error, UsageError)
            if not hasattr(error, "report") or (is_bad_input and not error.report.events):
                if isinstance(error, OffloadError | KeyboardInterrupt):
                    raise
                traceback.print_exc()
                return 1
            report, status = error.report, 130 if isinstance(error, KeyboardInterrupt) else 1
            if is_bad_input:  # what came before it is still reported and saved
                status = 2
                print(f"offload: {error}", file=sys.stderr)
            elif not isinstance(error, streams.EventError | KeyboardInterrupt):
                traceback.print_exc()
        finally:
            progress.close()
    has_passed = 0 < report.validated == report.events
    try:
        if arguments.output is not None:
            results.save(arguments.output, report, is_partial=bool(status))
    finally:
        run_output.conclude(report, arguments, has_passed=has_passed, is_interrupted=status == 130)
    return status or int(bool(report.failed) or (arguments.validation and not has_passed))


def _stream_class(module: types.ModuleType, name: str) -> Any:
    found = {n: v for n, v in vars(module).items() if isinstance(v, type) and hasattr(v, "process")}
    own = [value for value in found.values() if value.__module__ == module.__name__] or [
        *found.values()
    ]
    if name in found or (not name and len(own) == 1):
        return found[name] if name else own[0]
    listed = ", ".join(found) or "none"
    raise UsageError(
        f"name a class with a process method, as in MODULE.py:Class; {module.__name__} has {listed}"
    )


def _function(module: types.ModuleType, signature: str) -> Any:
    if not callable(function := getattr(module, signature.partition("(")[0], None)):
        raise UsageError(f"{module.__file__} needs a function {signature}")
    return function


def _events(module: types.ModuleType, arguments: argparse.Namespace) -> Iterator[Any]:
    most, minutes, warmup = arguments.max_events, arguments.run_for_minutes, arguments.warmup_events
    if most >= 0 and minutes >= 0:
        raise UsageError("give --maxEvents or --runForMinutes, not both")
    if most < -1 or warmup < 0 or minutes != minutes:
        raise UsageError(
            "--maxEvents, --warmupEvents and --runForMinutes cannot be negative or nan"
        )
    if arguments.empty and (most >= 0 or minutes >= 0):
        endless: Iterator[Any] = itertools.repeat(None)
    else:
        read = _function(module, "events(data)")
        endless = _again_and_again(read, arguments.data)
        if most < 0 and minutes < 0:
            return itertools.chain(itertools.islice(endless, warmup), _once(read, arguments.data))
    if most >= 0:
        return itertools.islice(endless, warmup + most)
    return itertools.chain(itertools.islice(endless, warmup), _for_a_time(endless, 60 * minutes))


def _once(read: Any, data: str | None) -> Iterator[Any]:
    try:
        yield from read(data)
    except Exception as error:
        raise UsageError(f"reading the events raised {type(error).__name__}: {error}") from error


def _again_and_again(read: Any, data: str | None) -> Iterator[Any]:
    while True:
        count = 0
        for count, event in enumerate(_once(read, data), start=1):  # noqa: B007
            yield event
        if not count:
            raise UsageError("the input has no events; check --data")


def _for_a_time(events: Iterator[Any], seconds: float) -> Iterator[Any]:
    end = time.monotonic() + seconds
    yield from itertools.takewhile(lambda _: time.monotonic() < end, events)
