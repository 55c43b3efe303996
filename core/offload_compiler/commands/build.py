"""Compile a module's annotated kernels into one fat image. It needs no GPU and no toolkit.

offload build kernels.py -t host sm_80 sm_90 gfx90a -o kernels.fat
"""

import argparse
import os

from offload.cli.files import import_file
from offload.errors import UsageError
from offload_compiler.building.build import build
from offload_compiler.commands.options import (
    add_targets,
    add_tuning,
    parse_tuning,
    show_progress,
    write_image,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("module", metavar="MODULE.py")
    parser.add_argument("-o", "--output", required=True, metavar="FILE")
    add_targets(parser, required=True)
    add_tuning(parser)


def run(arguments: argparse.Namespace) -> int:
    if os.path.realpath(arguments.output) == os.path.realpath(arguments.module):
        raise UsageError(f"the output would replace {arguments.module}; name another file")
    options, groups = parse_tuning(arguments)
    module, progress = import_file(arguments.module), show_progress
    image = build(module, arguments.target, options=options, groups=groups, progress=progress)
    write_image(image, arguments)
    return 0
