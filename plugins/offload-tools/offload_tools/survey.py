"""Run the GPU benchmarks and the conformance suite on a device, and write one report to send us.

offload survey
offload survey --on rocm:1 -o mi300.json

It needs pytest, and no network. If CuPy is installed, that is timed too. Each part has a process of
its own, and what has not ended in time is listed. The exit status is 1 unless all ended well.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from offload.cli.output import print_table
from offload.errors import BackendError, LaunchError, did_you_mean
from offload.runtime.selection import device as find_device

REPORT_VERSION = 1

_SHARE_FOR_BENCHMARKS = 0.3
_MOST_AT_ONCE = 6
_SMALLER = 1 << 12
_LONGEST_LOG = 20_000


class _Outcome(NamedTuple):
    status: int | None
    """None if it ran out of time."""
    output: str
    errors: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--on", default="gpu", metavar="FILTER", help="the device (default: gpu)")
    parser.add_argument(
        "-o", "--output", default="offload-survey.json", metavar="FILE", help="for the report"
    )
    parser.add_argument("--minutes", type=float, default=7.5, help="the limit (default: 7.5)")
    parser.add_argument("--small", action="store_true", help="little data, for an emulated device")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="benchmarks and modules of tests")


def run(arguments: argparse.Namespace) -> int:
    from offload_tools.timings import BENCHMARKS

    start, seconds, modules = time.monotonic(), 60 * arguments.minutes, _test_modules()
    names = arguments.only or [*BENCHMARKS, *modules]
    for name in set(names) - {*BENCHMARKS, *modules}:
        raise LaunchError(f"nothing is named {name}; {did_you_mean(name, [*BENCHMARKS, *modules])}")
    if importlib.util.find_spec("pytest") is None:
        raise BackendError('the conformance suite needs pytest; pip install "offload[testing]"')
    info = find_device(arguments.on).info
    on, path = info["filter"], Path(arguments.output)
    report: dict[str, Any] = {"version": REPORT_VERSION, "device": dict(info)}
    _save(report, path)  # so that a bad path is refused now

    timed = [name for name in names if name in BENCHMARKS]
    scale = _SMALLER if arguments.small else 1
    report["benchmarks"] = _time(timed, on, scale, start + _SHARE_FOR_BENCHMARKS * seconds)

    def test(name: str) -> dict[str, Any]:
        options = ["-q", "-p", "no:cacheprovider", "--tb=short", f"--offload-device={on}"]
        options += ["--offload-small"] * arguments.small
        status, output, errors = _python(
            ["-m", "pytest", *options, "--pyargs", modules[name]], start + seconds
        )
        state = "unfinished" if status is None else "failed" if status else "passed"
        print(f"{name}: {state}", file=sys.stderr, flush=True)
        return {"name": name, "state": state, "log": (output + errors)[-_LONGEST_LOG:]}

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_AT_ONCE)) as pool:
        doctor = pool.submit(_python, ["-m", "offload", "doctor", "--json"], start + seconds)
        report["tests"] = list(pool.map(test, (name for name in names if name in modules)))
    _, said, trouble = doctor.result()
    report["doctor"] = json.loads(said) if said.rstrip().endswith("}") else trouble
    report["seconds"] = round(time.monotonic() - start)
    _save(report, path)

    print_table(("BENCHMARK", "RESULT", "µs", "CUPY'S µs"), list(map(_row, report["benchmarks"])))
    passed = sum(module["state"] == "passed" for module in report["tests"])
    print(f"\n{passed} of {len(report['tests'])} modules of tests passed on {on}.")
    print(f"Please send us {path}.")
    is_right = all(found.get("is_right") for found in report["benchmarks"])
    return int(passed < len(report["tests"]) or not is_right)


def _test_modules() -> dict[str, str]:
    """The longest first, so that they end together."""
    folder = Path(importlib.import_module("offload.testing").__path__[0])
    paths = sorted(folder.glob("*/test_*.py"), key=lambda path: -path.stat().st_size)
    return {path.stem: f"offload.testing.{path.parent.name}.{path.stem}" for path in paths}


def _time(names: list[str], on: str, scale: int, deadline: float) -> list[dict[str, Any]]:
    status, output, errors = _python(
        ["-m", "offload_tools.timings", on, str(scale), *names], deadline
    )
    lines = [line for line in output.splitlines() if line.startswith("{") and line.endswith("}")]
    why = "unfinished" if status is None else f"its process ended: {errors[-_LONGEST_LOG:]}"
    return [*map(json.loads, lines), *({"name": n, "error": why} for n in names[len(lines) :])]


def _python(words: list[str], deadline: float) -> _Outcome:
    if (left := deadline - time.monotonic()) <= 0:
        return _Outcome(None, "", "")
    try:
        done = subprocess.run([sys.executable, "-P", *words], capture_output=True, timeout=left)
    except subprocess.TimeoutExpired as late:
        return _Outcome(None, _text(late.stdout), _text(late.stderr))
    return _Outcome(done.returncode, _text(done.stdout), _text(done.stderr))


def _text(output: bytes | None) -> str:
    return (output or b"").decode(errors="replace")


def _save(report: dict[str, Any], path: Path) -> None:
    path.write_text(json.dumps(report, indent=1, default=str), encoding="utf-8")


def _row(found: dict[str, Any]) -> tuple[str, ...]:
    verdict = found.get("error", "right" if found.get("is_right") else "WRONG").splitlines()[0]
    times = (f"{found[k] * 1e6:,.1f}" if k in found else "" for k in ("seconds", "cupy_seconds"))
    return found["name"], verdict, *times
