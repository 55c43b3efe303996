"""Print what a bug report needs: versions, settings, backends, and a test kernel on each device.

offload doctor
offload doctor --json > report.json

Each backend is tried in a process of its own, so a driver that crashes or hangs is reported too.
The exit status is 1 if a setting is bad, a backend fails or a device gives a wrong result.
"""

import argparse
import json
import os
import platform
import re
import subprocess
from typing import Any

import importlib_metadata

from offload.cli.output import print_json, print_table
from offload.discovery.registry import Plugin, installed
from offload.errors import OffloadError
from offload.settings import Settings, read_settings
from offload.system import python_command

_SECONDS_PER_BACKEND = 120
_VARIABLES = (
    "OFFLOAD_",
    "CUDA_",
    "HIP_",
    "HSA_",
    "ROCM_",
    "ROCR_",
    "OCL_",
    "POCL_",
    "VK_",
    "LD_LIBRARY",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> int:
    report: dict[str, Any] = {"versions": _versions(), "settings": {}, "problems": []}
    try:
        report["settings"] = _settings(read_settings())
    except OffloadError as error:
        report["problems"].append(str(error))
    report["environment"] = {
        k: v for k, v in sorted(os.environ.items()) if k.startswith(_VARIABLES)
    }
    report["plugins"] = [_examine(plugin) for plugin in installed().values()]
    for plugin in report["plugins"]:
        report["problems"] += [plugin["reason"]] * (plugin["state"] == "failed")
        report["problems"] += [
            f"{d['filter']}: {d['test']}" for d in plugin["devices"] if d["failed"]
        ]
    report["problems"] = list(dict.fromkeys(report["problems"]))
    (print_json if arguments.json else _print)(report)
    return int(bool(report["problems"]))


def _versions() -> dict[str, str]:
    """Of each backend's distribution, and of what those require and is installed."""
    found = {"Python": platform.python_version(), "system": platform.platform()}
    for distribution in (plugin.manifest.distribution for plugin in installed().values()):
        required = [re.split(r"[^\w.-]", line)[0] for line in distribution.requires or ()]
        for name in (distribution.name, *required):
            for match in importlib_metadata.distributions(name=name):
                found.setdefault(name, match.version)
    return found


def _settings(settings: Settings) -> dict[str, dict[str, Any]]:
    values = settings._asdict()
    origins = values.pop("origins")
    return {key: {"value": v, "origin": origins.get(key, "default")} for key, v in values.items()}


def _examine(plugin: Plugin) -> dict[str, Any]:
    command = python_command("offload_tools.examination", plugin.name)
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_SECONDS_PER_BACKEND
        )
        if result.returncode == 0:
            return {"name": plugin.name, **json.loads(result.stdout)}
        problem = (
            f"ended its process with status {result.returncode}: {result.stderr[-500:].strip()}"
        )
    except subprocess.TimeoutExpired:
        problem = f"did not answer within {_SECONDS_PER_BACKEND} seconds"
    return {
        "name": plugin.name,
        "state": "failed",
        "reason": f"{plugin.name} {problem}",
        "devices": [],
    }


def _print(report: dict[str, Any]) -> None:
    plugins, settings = report["plugins"], report["settings"].items()
    devices = [device for plugin in plugins for device in plugin["devices"]]
    tables = {
        ("PACKAGE", "VERSION"): list(report["versions"].items()),
        ("SETTING", "VALUE", "FROM"): [(key, str(s["value"]), s["origin"]) for key, s in settings],
        ("VARIABLE", "VALUE"): list(report["environment"].items()),
        ("BACKEND", "STATE", "REASON"): [(p["name"], p["state"], p["reason"]) for p in plugins],
        ("DEVICE", "ARCH", "NAME", "DRIVER", "TEST"): [
            (d["filter"], d["arch"], d["name"], d.get("driver_version"), d["test"]) for d in devices
        ],
        ("PROBLEM",): [(problem,) for problem in report["problems"]],
    }
    for header, rows in tables.items():
        if rows:
            print_table(header, rows)
            print()
