"""List the devices, or those that match a filter.

offload devices gpu,host     GPUs first, then the CPU
offload devices -rocm        all but AMD's

The first column is the term that selects each device, in `ol.device()` or OFFLOAD_DEVICE.
"""

import argparse

from offload.cli.output import format_size, print_json, print_table
from offload.runtime.selection import device, devices


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("filter", nargs="*", help="terms such as gpu, cuda:1, serial or -rocm")


def is_exclusion(word: str) -> bool:
    return word.startswith("-") and not word.startswith("--") and word != "-h"


def run(arguments: argparse.Namespace) -> int:
    terms = [*arguments.filter, *arguments.exclusions]
    report = []
    try:
        report = [dict(found.info) for found in devices(terms)]
    finally:
        if arguments.json:
            print_json(report)
    if not report:
        device(terms)  # raises, with the reason for each backend
    if not arguments.json:
        rows = [
            (d["filter"], d["kind"], d["arch"], format_size(d["memory_bytes"]), d["name"])
            for d in report
        ]
        print_table(("DEVICE", "KIND", "ARCH", "MEMORY", "NAME"), rows)
    return 0
