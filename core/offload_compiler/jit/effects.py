"""What a region's statements do, as far as it decides what may become of them."""

import ast

import numpy as np

from offload_compiler.api.bytecode import nested_code
from offload_compiler.api.captures import Captures
from offload_compiler.jit import flow
from offload_compiler.jit.inputs import Values
from offload_compiler.jit.nests import Nest
from offload_compiler.jit.outlines import Outline
from offload_compiler.jit.syntax import FACTS_OF_ARRAYS, LOOPS, find, indices_of, root_of, walk


def has_no_effect(outline: Outline, values: Values) -> bool:
    """Whether it works on Python's numbers alone, so that Python can start it again."""
    prints = any(outline.around.builtin(n) == "builtins.print" for n in walk(outline.body))
    return not prints and all(type(value) in (bool, int, float, complex) for value in values)


def seen_by_helpers(outline: Outline, values: Values) -> str:
    """A helper's globals and cells are constants to it, so the region must not change them."""
    if not outline.shared:
        return ""
    captures = Captures()
    for value in (*values, *map(outline.around.callee, walk(outline.body))):
        if callable(value):
            captures.add(value)
    for function in captures.functions:
        names = {name for code in nested_code(function.__code__) for name in code.co_names}
        if seen := outline.shared & {*names, *function.__code__.co_freevars}:
            return (
                f"the loop changes {min(seen)!r}, which {function.__name__}() reads from around "
                "it\npass it as an argument"
            )
    return ""


def works_on_elements(outline: Outline, values: Values) -> bool:
    """Whether it is an innermost loop that reads elements in turn, and takes no array whole."""
    loop, given = outline.first, zip(outline.inputs, values, strict=True)
    ranks = {k: v.ndim for k, v in given if type(v) is np.ndarray and v.dtype.kind in "biufc"}
    if outline.body[1:] or not isinstance(loop, LOOPS) or find(LOOPS, loop.body):
        return False
    varying, reads = flow.assigns(loop), False
    if isinstance(loop, ast.For) and not outline.around.is_counted(loop):
        reads = any(ranks.get(name) == 1 for name in flow.reads(loop.iter))
    for node in walk(loop.body):
        for child in ast.iter_child_nodes(node):
            if not (isinstance(child, ast.Name) and child.id in ranks):
                continue
            if isinstance(node, ast.Subscript) and node.value is child:
                if find(ast.Slice, [node.slice]) or len(indices_of(node)) < ranks[child.id]:
                    return False
                reads |= isinstance(node.ctx, ast.Load) and bool(flow.reads(node.slice) & varying)
            elif not (
                getattr(node, "attr", "") in FACTS_OF_ARRAYS
                or outline.around.builtin(node) == "builtins.len"
            ):
                return False
    stores = any(
        isinstance(node.ctx, ast.Store) and root_of(node) in ranks
        for node in find(ast.Subscript, loop.body)
    )
    return reads and (stores or bool(find(ast.BinOp | ast.AugAssign, loop.body)))


def is_repeatable(outline: Outline, nest: Nest, values: Values) -> bool:
    """Whether a plain loop only fills arrays from others, so that it can start again."""
    body, around = nest.body, outline.around
    if any(map(around.is_prange, nest.loops)):
        return False
    items: list[ast.Subscript] = find(ast.Subscript, body)
    filled = [item.value for item in items if isinstance(item.ctx, ast.Store)]
    updates = [node.target for node in find(ast.AugAssign, body)]
    written = set(map(root_of, filled))
    read = {n.id for n in find(ast.Name, body) if n not in filled} | {*map(root_of, updates)}
    given = dict(zip(outline.inputs, values, strict=True))
    is_opaque = any(
        not around.builtin(call).startswith(("math.", "builtins.", "numpy.")) or call.keywords
        for call in find(ast.Call, body)
    )
    if is_opaque or written & read or not written <= given.keys() - flow.assigns(*body):
        return False
    if any(
        isinstance(node, ast.Subscript) or root_of(node) not in nest.reductions for node in updates
    ):
        return False
    others = [v for name, v in given.items() if name in read and not np.isscalar(v)]
    return all(type(v) is np.ndarray for v in others) and not any(
        np.may_share_memory(given[name], other) for name in written if name for other in others
    )
