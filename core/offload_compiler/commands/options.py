"""What the commands that compile have in common: targets, options and output files."""

import argparse
import sys
from typing import Any

from offload.cli.files import write_whole
from offload.cli.output import format_size, print_json
from offload.errors import UsageError


def add_targets(parser: argparse.ArgumentParser, *, required: bool) -> None:
    parser.add_argument(
        "-t",
        "--target",
        nargs="+",
        action="extend",
        default=[],
        required=required,
        help="host, spirv64, vulkan, or an architecture such as sm_90 or gfx90a",
    )


def add_tuning(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--option",
        action="append",
        default=[],
        metavar="BACKEND:NAME=VALUE",
        help="such as cuda:max_registers=64",
    )
    parser.add_argument(
        "--group",
        action="append",
        default=[],
        metavar="KERNEL=SIZE",
        help="specialise a kernel for one group, such as matmul=16,16",
    )


def parse_tuning(arguments: argparse.Namespace) -> tuple[dict[str, Any], dict[str, Any]]:
    options: dict[str, Any] = {}
    groups = {}
    for text in arguments.option:
        backend, _, setting = text.partition(":")
        name, _, value = (part.strip() for part in setting.partition("="))
        if not (name and value):
            raise UsageError(f"write --option BACKEND:NAME=VALUE, not {text!r}")
        options.setdefault(backend, {})[name] = int(value) if value.isdecimal() else value
    for text in arguments.group:
        name, _, sizes = text.partition("=")
        if not all(size.strip().isdecimal() for size in sizes.split(",")):
            raise UsageError(f"write --group KERNEL=SIZE or KERNEL=ROWS,COLUMNS, not {text!r}")
        groups[name.strip()] = tuple(map(int, sizes.split(",")))
    return options, groups


def show_progress(name: str, done: int, total: int) -> None:
    sys.stderr.write(f"[{done}/{total}] {name}\n")


def write_image(image: bytes, arguments: argparse.Namespace) -> None:
    """Whole or not at all. A name that ends in .o gets a host object."""
    from offload.discovery.image import Image
    from offload_compiler.building.host_object import wrap_in_object

    path = arguments.output
    data = wrap_in_object(image) if path.endswith(".o") else image
    write_whole(path, data)
    members = Image.read(image).members
    kernels = sorted({name for member in members for name in member.kernels})
    if arguments.json:
        listed = [{"kind": member.kind, "arch": member.arch} for member in members]
        print_json({"output": path, "bytes": len(data), "kernels": kernels, "members": listed})
    else:
        print(f"{path}: {len(kernels)} kernels in {len(members)} members, {format_size(len(data))}")
