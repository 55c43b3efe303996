"""The manual's table of what a kernel may use."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/kernels.md").read_text()
MODULES = {
    "built-ins": "builtins",
    "np": "numpy",
    "math": "math",
    "cmath": "cmath",
    "heapq": "heapq",
    "operator": "operator",
}


def rows():
    table = PAGE.split("### Supported")[1].split("\n## ")[0]
    for title, cell in re.findall(r"^\| (\S.*?) \| (.*) \|$", table, re.MULTILINE):
        yield title.replace("`", ""), re.findall("`(.*?)`", cell.replace("\\|", "|"))


def listed_functions():
    return {
        f"{MODULES[module]}.{name}"
        for title, names in rows()
        for module in title.partition(":")[0].split(", ")
        if module in MODULES
        for name in names
    }
