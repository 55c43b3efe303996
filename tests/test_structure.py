"""Rules about the source that import-linter cannot check."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
CORE = ROOT / "core/offload"
PACKAGES = [CORE, ROOT / "core/offload_compiler", *sorted(ROOT.glob("plugins/*/offload_*"))]
# Public in all but spelling: NamedTuple's, and those of os, sys and ctypes.
STANDARD = {"_replace", "_fields", "_asdict", "_field_defaults", "_exit", "_getframe"}
STANDARD |= {"_handle", "_type_", "_current_frames"}
# PyTorch has no public way for an operator's own rule for both modes to call the operator.
STANDARD |= {"_C", "_AutoDispatchBelowAutograd"}


def sources(folder):
    found = folder.rglob("*.py")
    return [
        path for path in found if not {"testing", "template"} & {*path.relative_to(folder).parts}
    ]


def reaches(text):
    """The private names that a module reads of others, where it defines none of its own."""
    nodes = list(ast.walk(ast.parse(text)))
    own, read = set(STANDARD), []
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            own.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            own.add(node.id)
        elif isinstance(node, ast.Attribute):
            if ast.unparse(node.value) not in ("self", "cls", "super()"):
                read.append(node.attr)
            elif isinstance(node.ctx, ast.Store):
                own.add(node.attr)
    imported = [
        alias.name
        for node in nodes
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("offload")
        for alias in node.names
    ]
    names = {*imported, *(name for name in read if name not in own)}
    return sorted(name for name in names if name.startswith("_") and not name.endswith("__"))


def test_the_rule_sees_a_reach():
    text = "from offload.a import _b\nclass C:\n def f(self, d): self._e = d._e + d._g + d.__h__"
    assert reaches(text) == ["_b", "_g"]


@pytest.mark.parametrize("folder", PACKAGES, ids=lambda folder: folder.name)
def test_no_module_reads_anothers_underscore_names(folder):
    found = {str(path.relative_to(ROOT)): reaches(path.read_text()) for path in sources(folder)}
    assert found
    assert {name: names for name, names in found.items() if names} == {}


def test_the_front_end_lists_every_kind_and_every_file_of_builtins():
    from offload_compiler.frontend import vocabulary

    folder = Path(vocabulary.__file__).parent
    files = {path.stem for part in ("kinds", "builtins") for path in (folder / part).glob("*.py")}
    assert files - vars(vocabulary).keys() == {"__init__", "protocol", "registry"}
