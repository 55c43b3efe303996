"""Say which device an image selects here, and why each other backend is passed over.

offload which kernels.hsaco --on gpu
"""

import argparse

from offload.cli.output import print_json, print_table
from offload.discovery.image import contents_of
from offload.discovery.registry import installed
from offload.errors import BackendError, NoDeviceError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", metavar="IMAGE", help="device code, or a file that holds some")
    parser.add_argument("--on", metavar="FILTER", help="as for ol.load")


def run(arguments: argparse.Namespace) -> int:
    from offload.runtime.selection import search_for_image

    image = contents_of(arguments.image)
    search = search_for_image(image, arguments.on)
    try:
        device = search.first()
    except (NoDeviceError, BackendError):
        device = None
    backend = device and device.platform.name
    reasons = {}
    for name in dict.fromkeys([*installed(), *search.passed_over]):
        if name != backend:
            reasons[name] = search.passed_over.get(name) or search.why_unvisited(installed()[name])
    units = image.ranked(installed()[device.platform.name], device.arch) if device else []
    members = list(dict.fromkeys(f"{unit[0].kind} {unit[0].arch}" for unit in units))
    if arguments.json:
        found = {"backend": backend, "device": device and dict(device.info), "members": members}
        print_json({"image": arguments.image, **found, "passed_over": reasons})
    else:
        rows = list(reasons.items())
        if device is None:
            print(f"no device here runs {image.describe()}")
        else:
            chosen = f"chosen: {device.info['filter']} ({device.name}) runs {', '.join(members)}"
            rows.insert(0, (device.platform.name, chosen))
        print_table(("BACKEND", "VERDICT"), rows)
    return 0 if device else 1
