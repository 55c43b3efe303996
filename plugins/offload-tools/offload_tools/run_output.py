"""What `offload run` prints."""

import argparse
import sys
import traceback
from collections.abc import Mapping
from typing import Any

from offload.cli.output import print_json, print_table
from offload.runtime.device import Device
from offload.streams import Report
from offload.streams.local import Layout
from offload_tools.results import for_json

_BAR = 30


class ProgressBar:
    """Only on a terminal."""

    def __init__(self, total: int) -> None:
        self._total, self._is_shown = total, sys.stderr.isatty()

    def __call__(self, report: Report) -> None:
        if self._is_shown:
            full = _BAR * report.events // self._total if self._total > 0 else None
            bar = "" if full is None else f"[{'#' * full:<{_BAR}}] "
            sys.stderr.write(
                f"\r{bar}{report.events:,} events, {report.throughput:,.0f} a second\x1b[K"
            )

    def close(self) -> None:
        sys.stderr.write("\r\x1b[K" * self._is_shown)


def show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"offload: warning: {message}", file=sys.stderr)


def announce(
    layout: Layout, devices: Mapping[str, list[Device]], arguments: argparse.Namespace
) -> None:
    for name, found in devices.items():
        if found:
            print(f"Found {len(found)} {name} device{'s' * (len(found) > 1)}:")
            print(*(f"  - {device.name}" for device in found), sep="\n")
    amount = f"{arguments.max_events} events" if arguments.max_events >= 0 else "all events"
    if arguments.run_for_minutes >= 0:
        amount = f"for about {arguments.run_for_minutes:g} minutes"
    if arguments.warmup_events:
        amount += f" after {arguments.warmup_events} events of warm up"
    shares = ", ".join(f"{count} on {name}" for name, count in layout.counts.items())
    streams = f"{sum(layout.counts.values())} concurrent events ({shares})"
    print(f"Processing {amount}, with {streams} and {layout.threads} threads.", flush=True)


def conclude(
    report: Report, arguments: argparse.Namespace, *, has_passed: bool, is_interrupted: bool
) -> None:
    if report.errors and not arguments.keep_going:
        traceback.print_exception(report.errors[0].__cause__)
    for error in report.errors:
        print(f"offload: {error}", file=sys.stderr)
    if arguments.json:
        names = ["events", "validated", "failed", "seconds", "throughput", "cpu_per_thread"]
        names += ["threads", "streams", "events_by_backend", "lost_devices", "ends", "merged"]
        errors = [
            {"index": e.index, "backend": e.backend, "message": str(e)} for e in report.errors
        ]
        verdicts = {
            "passed": has_passed if arguments.validation else None,
            "interrupted": is_interrupted,
        }
        facts = {name: for_json(getattr(report, name), str) for name in names}
        print_json(facts | {"errors": errors} | verdicts)
        return
    rows = [
        (name, str(report.streams[name]), str(count), f"{count / (report.seconds or 1):.1f}")
        for name, count in report.events_by_backend.items()
    ]
    print_table(("BACKEND", "STREAMS", "EVENTS", "EVENTS/S"), rows)
    if arguments.validation:
        verdict = "passed" if has_passed else "FAILED"
        print(f"Validation {verdict}: {report.validated} of {report.events} events validated")
    print(
        f"{'Interrupted. ' * is_interrupted}"
        f"Processed {report.events} events in {report.seconds:.6g} "
        f"seconds, throughput {report.throughput:.6g} events/s, CPU usage per thread: "
        f"{report.cpu_per_thread:.1f}%"
    )
