"""Merge images, and finish their IR for more targets. It needs no source.

offload link kernels.fat -t gfx942 -o kernels.fat          adds a target
offload link kernels.fat -t sm_90 --strip -o small.fat     keeps one
offload link kernels.fat other.cubin -o kernels.o          wraps them in a host object
"""

import argparse

from offload_compiler.building.link import link
from offload_compiler.commands.options import (
    add_targets,
    show_progress,
    write_image,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", metavar="IMAGE")
    parser.add_argument("-o", "--output", required=True, metavar="FILE")
    parser.add_argument("--strip", action="store_true", help="keep only what the targets run")
    add_targets(parser, required=False)


def run(arguments: argparse.Namespace) -> int:
    progress = show_progress
    image = link(arguments.images, arguments.target, strip=arguments.strip, progress=progress)
    write_image(image, arguments)
    return 0
