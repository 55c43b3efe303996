"""List an image's members, and say which one an architecture would run.

offload inspect libkernels.so --kernels
offload inspect kernels.fatbin --for sm_86

It needs no driver, and runs none of the image's code.
"""

import argparse
from typing import Any

from offload.backend import Member
from offload.cli.output import print_json, print_table
from offload.discovery.image import Contents, contents_of
from offload.discovery.registry import Plugin
from offload.errors import printable
from offload.images.member import UNLAUNCHABLE

_MOST_OPENED = 32
_MOST_NAMED = 4
_SHOWN = ("offload.cpu", "offload.format")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", metavar="IMAGE", help="device code, or a file that holds some")
    parser.add_argument("--for", dest="arch", help="an architecture, such as sm_86 or gfx1100")
    parser.add_argument(
        "--kernels",
        action="store_true",
        help=f"list each kernel with its parameters; also opens more than {_MOST_OPENED} members",
    )


def run(arguments: argparse.Namespace) -> int:
    image = contents_of(arguments.image)
    owned = image.owned_members()
    report = [_describe(*pair) for pair in owned]
    if arguments.kernels or len(owned) <= _MOST_OPENED:
        _add_kernels(report, [member for _, member in owned])
    arch = arguments.arch and arguments.arch.strip().lower()
    runs = not arch or _add_verdicts(report, image, arch)
    if arguments.json:
        verdict = {"for": arch, "runs": runs} if arch else {}
        print_json({"image": arguments.image, **verdict, "members": report})
    else:
        _print(report, arch, in_full=arguments.kernels)
    return 0 if runs else 1


def _describe(plugin: Plugin | None, member: Member) -> dict[str, Any]:
    details = {k: v for k, v in member.details.items() if not k.startswith("offload.")}
    details |= {key[8:]: member.details[key] for key in _SHOWN if key in member.details}
    backend = plugin and plugin.name
    return {"kind": member.kind, "arch": member.arch, "backend": backend, "details": details}


def _add_kernels(report: list[dict[str, Any]], members: list[Member]) -> None:
    from offload.images.demangle import demangle

    readable = demangle(name for member in members for name in member.kernels)
    for entry, member in zip(report, members, strict=True):
        entry["kernels"] = list(member.kernels)
        entry["demangled"] = [readable[name] for name in member.kernels]
        entry["parameters"] = {
            name: None if listed is None else list(map(str, listed))
            for name, listed in sorted(member.parameters.items())
        }


def _add_verdicts(report: list[dict[str, Any]], image: Contents, arch: str) -> bool:
    fits = {m: fit for plugin in image.plugins() for m, fit in image.judge(plugin, arch)}
    best = [unit[0] for plugin in image.plugins() for unit in image.ranked(plugin, arch)]
    for entry, (_, member) in zip(report, image.owned_members(), strict=True):
        fit = fits.get(member)
        entry["chosen"] = member in best
        if fit is None:
            entry["reason"] = "its plugin is not installed"
        elif fit.rank is None:
            entry["reason"] = fit.reason or f"it is not for {arch}"
        else:
            entry["reason"] = "" if entry["chosen"] else "it runs, but another suits better"
    return bool(best)


def _print(report: list[dict[str, Any]], arch: str | None, *, in_full: bool) -> None:
    rows = []
    for entry in report:
        names = [name.partition("(")[0] or name for name in entry.get("demangled", ())]
        kernels = ", ".join(names) if len(names) <= _MOST_NAMED else f"{len(names)} kernels"
        verdict = [f"no: {entry['reason']}" if entry["reason"] else "chosen"] if arch else []
        target = f"{entry['arch']} {entry['details'].get('cpu', '')}"
        rows.append((entry["kind"], target, entry["backend"], kernels, *verdict))
    print_table(("KIND", "ARCH", "BACKEND", "KERNELS", *[f"FOR {arch}"] * bool(arch)), rows)
    remarks = (entry["details"].get(key) for entry in report for key in ("unread", UNLAUNCHABLE))
    for advice in dict.fromkeys(filter(None, remarks)):
        print(printable(advice))
    if "kernels" not in report[0]:
        print("--kernels opens each member, and lists what it holds")
    for entry in report if in_full else ():
        print(f"\n{entry['kind']} {entry['arch']}")
        for name, readable in zip(entry["kernels"], entry["demangled"], strict=True):
            listed = entry["parameters"][name]
            has_types = readable != name or listed is None
            print(" ", printable(readable if has_types else f"{name}({', '.join(listed)})"))
