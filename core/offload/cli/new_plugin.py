"""Write a small backend that works, with an image format of its own, to grow a real one from.

offload new-plugin acme && pip install ./offload-acme && python offload-acme/example.py

With --kernels it compiles Python kernels, from LLVM IR.
"""

import argparse
import re
from pathlib import Path

from offload.cli.output import print_json
from offload.discovery.filters import parse_filter
from offload.errors import FilterError, UsageError

_TEMPLATES = Path(__file__).with_name("template")
_PLACEHOLDER = "acme"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the backend's name, as filters will spell it")
    parser.add_argument("-o", "--output", metavar="FOLDER", help="by default offload-NAME, here")
    parser.add_argument("--kernels", action="store_true", help="one that compiles Python kernels")


def run(arguments: argparse.Namespace) -> int:
    name = _checked(arguments.name.lower())
    folder = Path(arguments.output or f"offload-{name}")
    template = _TEMPLATES / ("kernels" if arguments.kernels else "images")
    sources = [p for p in sorted(template.rglob("*")) if p.is_file() and p.suffix != ".pyc"]
    names = [_renamed(str(p.relative_to(template)).removesuffix(".in"), name) for p in sources]
    try:
        if folder.exists() and any(folder.iterdir()):
            raise UsageError(f"{folder} is not empty; remove it, or name another with -o")
        for source, path in zip(sources, map(folder.joinpath, names), strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(_renamed(source.read_text("utf-8"), name), "utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {folder}: {error.strerror}; name another with -o") from None
    if arguments.json:
        print_json({"folder": str(folder), "files": names})
    else:
        print(f"Wrote {folder}. Its README.md says what to do next.")
    return 0


def _checked(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9]*([_-][a-z0-9]+)*", name) or len(name) > 32:
        raise UsageError(
            f"{name!r} cannot name a backend; use a letter, then up to 31 letters, digits and -"
        )
    try:
        parse_filter(name, "the name")
    except FilterError:
        return name
    raise UsageError(f"filters already know {name!r}; choose another name")


def _renamed(text: str, name: str) -> str:
    identifier = name.replace("-", "_")
    spellings = {
        f"offload_{_PLACEHOLDER}": f"offload_{identifier}",
        _PLACEHOLDER.title(): identifier.title().replace("_", ""),
        _PLACEHOLDER: name,
    }
    return re.sub("|".join(spellings), lambda found: spellings[found[0]], text)
