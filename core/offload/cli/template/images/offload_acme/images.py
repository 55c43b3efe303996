"""The format of example.acme. Whatever is wrong with an image is an ImageError."""

import re
from typing import NamedTuple

from offload.backend import Argument, Member
from offload.errors import ImageError

OPERATIONS = ("add", "subtract", "multiply", "divide")

_PARAMETERS = {"float": Argument(4, "float"), "pointer": Argument(8, "pointer")}
_KERNEL = re.compile(r"(\w+)\((.*)\)\s*=(.*)")


class Kernel(NamedTuple):
    parameters: tuple[Argument, ...]
    steps: list[str]


def read(data: memoryview) -> list[Member]:
    arch, kernels = parse(data)
    return [Member("acme", arch, {name: k.parameters for name, k in kernels.items()}, data)]


def parse(data: memoryview) -> tuple[str, dict[str, Kernel]]:
    text = bytes(data).decode("utf-8-sig", errors="replace")
    lines = filter(None, (line.partition("//")[0].strip() for line in text.splitlines()))
    match next(lines, "").split():
        case ["acme-image", "1", arch]:
            return arch, dict(map(_kernel, lines))
    raise ImageError("its first line is not 'acme-image 1 ARCH'")


def _kernel(line: str) -> tuple[str, Kernel]:
    if (found := _KERNEL.fullmatch(line)) is None:
        raise ImageError(f"{line!r} is not 'name(types) = steps'")
    kinds, steps, depth = found[2].replace(",", " ").split(), found[3].split(), 0
    if kinds[-1:] != ["pointer"] or not _PARAMETERS.keys() >= set(kinds):
        raise ImageError(f"the types of {found[1]} must be float or pointer, the last a pointer")
    for step in steps:
        depth += -1 if step in OPERATIONS else 1
        if depth < 1 or step not in (*OPERATIONS, *map(str, range(len(kinds)))):
            raise ImageError(f"{found[1]} has a step {step!r} that cannot run")
    if depth != 1:
        raise ImageError(f"the steps of {found[1]} leave {depth} values, and not one")
    return found[1], Kernel(tuple(_PARAMETERS[kind] for kind in kinds), steps)
