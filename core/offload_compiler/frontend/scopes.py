"""Which names belong to which function, from the syntax alone."""

import ast
from collections.abc import Iterable, Iterator

COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


def parameters(arguments: ast.arguments) -> list[str]:
    listed = (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)
    return [each.arg for each in (*listed, arguments.vararg, arguments.kwarg) if each is not None]


def assigned(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """In the function that holds these nodes, and not in those inside it."""
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif not isinstance(node, (ast.Lambda, *COMPREHENSIONS)):
            yield from assigned(ast.iter_child_nodes(node))


def free_names(nodes: Iterable[ast.AST]) -> set[str]:
    """Those that the nodes read, and that no function or comprehension among them binds."""
    found: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            found.add(node.id)
        elif isinstance(node, FUNCTIONS):
            found |= free_names(filter(None, (*node.args.defaults, *node.args.kw_defaults)))
            found |= read_from_outside(node)
        elif isinstance(node, COMPREHENSIONS):
            targets = set(assigned(clause.target for clause in node.generators))
            found |= free_names(ast.iter_child_nodes(node)) - targets
            found |= free_names([node.generators[0].iter])
        else:
            found |= free_names(ast.iter_child_nodes(node))
    return found


def read_from_outside(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> set[str]:
    body: list[ast.AST] = [*function.body] if isinstance(function.body, list) else [function.body]
    return free_names(body) - {*parameters(function.args), *assigned(body)}


def cells(body: Iterable[ast.AST]) -> set[str]:
    """The names that nested functions read, which they may do at any later time."""
    inner = (node for part in body for node in ast.walk(part) if isinstance(node, FUNCTIONS))
    return {name for function in inner for name in read_from_outside(function)}
