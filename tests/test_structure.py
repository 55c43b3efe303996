"""Rules about the source that import-linter cannot check."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
CORE = ROOT / "core/offload"
PACKAGES = [CORE, ROOT / "core/offload_compiler", *sorted(ROOT.glob("plugins/*/offload_*"))]
# Public in all but spelling: NamedTuple's, and those of os, sys and ctypes.
STANDARD = {"_replace", "_fields", "_asdict", "_field_defaults", "_exit", "_getframe"}
STANDARD |= {"_make", "_handle", "_type_", "_current_frames"}
# PyTorch has no public way for an operator's own rule for both modes to call the operator.
STANDARD |= {"_C", "_AutoDispatchBelowAutograd"}
STANDARD |= {"_are_functorch_transforms_active"}  # nor to tell that torch.func is at work
STANDARD |= {"_use_count", "_storage_Use_Count", "_cdata"}  # nor what else holds a tensor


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


def _imports(path, modules):
    """All of our modules that a file imports, late or not. Those for type checkers do not run."""
    pending = [ast.parse(path.read_text())]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            pending += node.orelse
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in modules)
        elif isinstance(node, ast.ImportFrom) and node.module in modules:
            parts = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (part if part in modules else node.module for part in parts)
        else:
            pending += ast.iter_child_nodes(node)


def circles(imports):
    """The sets of modules of which each leads to every other."""
    reached = {}
    for start in imports:
        found, new = set(), {start}
        while new := {name for each in new for name in imports[each]} - found:
            found |= new
        reached[start] = found
    return {frozenset(n for n in found if start in reached[n]) for start, found in reached.items()}


def test_the_rule_sees_a_circle():
    assert frozenset("bcd") in circles({"a": "b", "b": "c", "c": "d", "d": "be", "e": ""})


def test_no_circle_of_imports_has_over_three_modules():
    paths = {
        ".".join(path.relative_to(folder.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for folder in PACKAGES
        for path in sources(folder)
    }
    imports = {name: set(_imports(path, paths)) for name, path in paths.items()}
    assert "offload.fastpath.binding" in imports["offload.launch.launcher"]  # a late one
    assert [sorted(circle) for circle in circles(imports) if len(circle) > 3] == []
