"""Recover a function's source, and prove that it is the one that Python compiled."""

import ast
import copy
import functools
import linecache
import os
import re
import stat
import sys
import tokenize
import types
from collections.abc import Iterator, Mapping
from importlib.util import decode_source
from typing import Any, NamedTuple

from offload import system
from offload.backend.quiet import ignoring
from offload.errors import CompileError
from offload_compiler.api.bytecode import is_temporary, nested_code
from offload_compiler.api.helpers import first_seen_sources, given_syntax
from offload_compiler.frontend.patterns import without_match

_GIVEN_AT_IMPORT = (SyntaxWarning, DeprecationWarning)
_KEEPS_THE_CODE = re.compile(r"\b(kernel|function|on|property|staticmethod|classmethod)\b")
_PYTEST = "_pytest.assertion.rewrite"
_FAR_LINE = 1 << 30

Located = ast.expr | ast.stmt | ast.arg | ast.keyword
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Source(NamedTuple):
    filename: str
    lines: list[str]
    name: str
    definition: _Definition
    body: list[ast.stmt]

    def of(self, definition: _Definition) -> "Source":
        """That of a function in the same file."""
        name = getattr(definition, "name", "<lambda>")
        return self._replace(name=name, definition=definition, body=_body_of(definition))

    def excerpt(self, node: Located) -> str:
        """The node's first line, with carets under it."""
        line = self.lines[node.lineno - 1].encode()
        end = node.end_col_offset if node.end_lineno == node.lineno else len(line.rstrip())
        before = line[: node.col_offset].decode().lstrip().expandtabs(1)
        marked = line[node.col_offset : end].decode()
        text = line.decode().strip().expandtabs(1)
        return f"    {text}\n    {' ' * len(before)}{'^' * max(len(marked), 1)}"

    def text(self, node: ast.expr) -> str:
        text = ast.unparse(node)
        return text if len(text) <= 40 else text[:37] + "..."


@functools.lru_cache(maxsize=512)
def _body_of(definition: _Definition) -> list[ast.stmt]:
    body = definition.body
    return without_match(
        [ast.copy_location(ast.Return(body), body)] if isinstance(body, ast.expr) else body
    )


def find_source(code: types.CodeType, namespace: Mapping[str, Any]) -> Source:
    """`namespace` is the function's globals."""
    if (given := given_syntax.get(id(code))) is not None:
        return Source(code.co_filename, given[1], "", given[0], []).of(given[0])
    if (source := _find_source(code, code.co_filename)) is not None:
        return source
    problem = _why_it_differs(code, namespace.get("__loader__"))
    error = CompileError(
        f"{code.co_filename}:{code.co_firstlineno}: the source of {code.co_name} {problem}"
    )
    error.filename, error.lineno = code.co_filename, code.co_firstlineno
    raise error


@functools.lru_cache(maxsize=512)
def _find_source(code: types.CodeType, _: str) -> Source | None:
    """Equal code may lie in two files, so the file's name is part of the key."""
    for text in filter(None, _texts(code)):
        if (definition := _find_definition(text, code)) is not None:
            return Source(code.co_filename, text.split("\n"), "", definition, []).of(definition)
    return None


def _why_it_differs(code: types.CodeType, loader: Any) -> str:
    text = next(filter(None, _texts(code)), "")
    if not (text and os.path.exists(code.co_filename)):
        return "was not kept by Python\ndefine it in a file, a notebook cell or python -c"
    hook = f"{type(loader).__module__}.{type(loader).__name__}"
    if _reproduces(loader, text, code):
        return (
            f"was rewritten by the import hook {hook}, so it is not what Python runs\n"
            "keep kernels and their helpers in a module that the hook leaves alone"
        )
    tools = [
        f"@{ast.unparse(decorator)}"
        for candidate in _candidates(_statements_at(text, code), code)
        for decorator in getattr(candidate, "decorator_list", ())
        if not _KEEPS_THE_CODE.search(ast.unparse(decorator))
    ]
    if loader is not None and not hook.startswith(("_frozen_importlib", "_pytest", "builtins")):
        tools.append(f"the import hook {hook}")
    problem, cure = "has changed since Python imported it", "reload the module, or start again"
    if tools:
        problem += f", or {' or '.join(tools)} has rewritten it"
        cure += "; if it has not changed, keep that away from kernels and their helpers"
    return f"{problem}\n{cure}"


def _reproduces(loader: Any, text: str, code: types.CodeType) -> bool:
    try:
        with ignoring(*_GIVEN_AT_IMPORT):
            module = loader.source_to_code(text.encode(), code.co_filename)
    except Exception:  # it is another's code, and only words an error
        return False
    return any(_outline(other) == _outline(code) for other in nested_code(module))


def _texts(code: types.CodeType) -> Iterator[str]:
    yield "".join(first_seen_sources.get(code, ()))
    yield "".join(linecache.getlines(code.co_filename))
    try:
        if code.co_filename == "<string>":
            # One of them followed -c; the comparison with the code tells which.
            yield from (word.removeprefix("-c").replace("\r\n", "\n") for word in sys.orig_argv[1:])
        elif code.co_filename != "<stdin>":
            with tokenize.open(os.path.join(system.BUNDLE, code.co_filename)) as file:
                yield file.read()
        elif stat.S_ISREG(os.fstat(0).st_mode):
            with open(0, "rb", buffering=0, closefd=False) as given:
                position, _, whole = given.tell(), given.seek(0), given.readall()
                given.seek(position)
            yield decode_source(whole)
    except (OSError, SyntaxError, UnicodeError):
        pass
    if from_prompt := getattr(linecache, "_getlines_from_code", None):  # Python 3.13's own prompt
        yield "".join(from_prompt(code))


@functools.lru_cache(maxsize=32)
def _parse(text: str) -> ast.Module | None:
    try:
        with ignoring(*_GIVEN_AT_IMPORT):
            return ast.parse(text)
    except (SyntaxError, ValueError):
        return None


def _statements_at(text: str, code: types.CodeType) -> list[ast.stmt]:
    body = module.body if (module := _parse(text)) else []
    return [s for s in body if _first_line(s) <= code.co_firstlineno <= (s.end_lineno or 0)]


def _candidates(statements: list[ast.stmt], code: types.CodeType) -> list[_Definition]:
    return [
        node
        for statement in statements
        for node in ast.walk(statement)
        if isinstance(node, _Definition)
        and _first_line(node) == code.co_firstlineno
        and getattr(node, "name", "<lambda>") == code.co_name
    ]


def _find_definition(text: str, code: types.CodeType) -> _Definition | None:
    module, statements = _parse(text), _statements_at(text, code)
    if module is None or not (candidates := _candidates(statements, code)):
        return None
    # The bytecode depends on which names the module imports, and a notebook compiles each
    # statement alone. The whole module comes last because it is the slowest.
    imports = [s for s in module.body if isinstance(s, ast.Import | ast.ImportFrom)]
    for body in ([*imports, *statements], statements, module.body):
        for candidate in sorted(candidates, key=lambda node: not _holds(node, code)):
            compiled = _compile(body, text, code, candidate if candidates[1:] else None)
            if any(_outline(other) == _outline(code) for other in compiled):
                return candidate
    return None


def _first_line(node: Located) -> int:
    return min([node.lineno, *(d.lineno for d in getattr(node, "decorator_list", ()))])


def _holds(node: _Definition, code: types.CodeType) -> bool:
    """Of equal lambdas on one line, this picks the one for a message to point at."""
    spots = [(line, column) for line, _, column, end in code.co_positions() if column and end]
    body = node.body
    return not isinstance(body, ast.expr) or all(
        (body.lineno, body.col_offset) <= spot <= (body.end_lineno, body.end_col_offset)
        for spot in spots
    )


def _compile(
    body: list[ast.stmt], text: str, like: types.CodeType, only: _Definition | None
) -> Iterator[types.CodeType]:
    """The code that starts on `like`'s line. `only` is one of several lambdas there."""
    is_rewritten = _has_rewritten_asserts(like)
    for config in _pytest_configurations() if is_rewritten else [None]:
        module, line = ast.Module(body, []), like.co_firstlineno
        if only or is_rewritten:
            module, copied = copy.deepcopy((module, only))
            if copied:  # a line of its own tells its code from that of its neighbours
                copied.lineno = copied.end_lineno = line = _FAR_LINE
                copied.col_offset = 0
        try:
            with ignoring(*_GIVEN_AT_IMPORT):
                if is_rewritten:
                    rewrite = sys.modules[_PYTEST].rewrite_asserts
                    rewrite(module, text.encode(), like.co_filename, config)
                flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
                compiled = compile(module, "", "exec", flags, dont_inherit=True)
        except SyntaxError:
            return
        yield from (code for code in nested_code(compiled) if code.co_firstlineno == line)


def _has_rewritten_asserts(code: types.CodeType) -> bool:
    return _PYTEST in sys.modules and any(
        is_temporary(name) for each in nested_code(code) for name in each.co_names
    )


def _pytest_configurations() -> list[object]:
    """Its options decide what an assert becomes."""
    kind = sys.modules[_PYTEST].AssertionRewritingHook
    return [*(hook.config for hook in sys.meta_path if isinstance(hook, kind)), None]


def _spelt(constant: object) -> object:
    """A set that was read from a .pyc may have another order than one that is compiled anew."""
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else repr(constant)


def _outline(code: types.CodeType) -> object:
    constants = [
        _outline(c) if isinstance(c, types.CodeType) else _spelt(c) for c in code.co_consts
    ]
    return code.co_name, code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants
