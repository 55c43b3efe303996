"""List the installed backends and their state, without loading any.

offload plugins

"idle" means installed and not yet tried; `offload doctor` tries each.
"""

import argparse
from typing import Any

from offload.cli.output import print_json, print_table
from offload.discovery.registry import installed
from offload.runtime.platform import Platform, platforms


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> int:
    report = [_describe(platform) for platform in platforms()]
    if arguments.json:
        print_json(report)
        return 0
    rows = [
        (
            p["name"],
            p["state"],
            ",".join(p["kinds"]),
            ",".join(p["aliases"]),
            p["package"],
            p["reason"],
        )
        for p in report
    ]
    print_table(("BACKEND", "STATE", "KINDS", "ALIASES", "PACKAGE", "REASON"), rows)
    return 0


def _describe(platform: Platform) -> dict[str, Any]:
    manifest = installed()[platform.name].manifest
    return {
        "name": platform.name,
        "state": platform.state,
        "reason": platform.reason,
        "kinds": sorted(manifest.kinds),
        "aliases": sorted(manifest.aliases),
        "claims": sorted(manifest.claims),
        "package": f"{manifest.distribution.name} {manifest.distribution.version}",
    }
