"""Recover a function's source, and prove that it is the one that Python compiled."""

import ast
import functools
import linecache
import os
import stat
import sys
import tokenize
import types
from collections.abc import Iterator
from importlib.util import decode_source
from typing import NamedTuple

from offload.backend.quiet import ignoring
from offload.errors import CompileError
from offload_compiler.language.captures import first_seen_sources, is_temporary

_GIVEN_AT_IMPORT = (SyntaxWarning, DeprecationWarning)

Located = ast.expr | ast.stmt | ast.arg | ast.keyword
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Source(NamedTuple):
    filename: str
    lines: list[str]
    name: str
    definition: _Definition
    body: list[ast.stmt]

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


def find_source(code: types.CodeType) -> Source:
    return _find_source(code, code.co_filename)


@functools.lru_cache(maxsize=512)
def _find_source(code: types.CodeType, _: str) -> Source:
    """Equal code may lie in two files, so the file's name is part of the key."""
    found_text = False
    for text in _texts(code):
        found_text = found_text or bool(text)
        if text and (definition := _find_definition(text, code)) is not None:
            body = definition.body
            if isinstance(body, ast.expr):
                body = [ast.copy_location(ast.Return(body), body)]
            return Source(code.co_filename, text.split("\n"), code.co_name, definition, body)
    if found_text and os.path.exists(code.co_filename):
        problem = "has changed since Python imported it\nreload the module, or start again"
    else:
        problem = "was not kept by Python\ndefine it in a file, a notebook cell or python -c"
    error = CompileError(
        f"{code.co_filename}:{code.co_firstlineno}: the source of {code.co_name} {problem}"
    )
    error.filename, error.lineno = code.co_filename, code.co_firstlineno
    raise error


def _texts(code: types.CodeType) -> Iterator[str]:
    yield "".join(first_seen_sources.get(code, ()))
    yield "".join(linecache.getlines(code.co_filename))
    try:
        if code.co_filename == "<string>":
            # One of them followed -c; the comparison with the code tells which.
            yield from (word.removeprefix("-c").replace("\r\n", "\n") for word in sys.orig_argv[1:])
        elif code.co_filename != "<stdin>":
            with tokenize.open(code.co_filename) as file:
                yield file.read()
        elif stat.S_ISREG((status := os.fstat(0)).st_mode):
            yield decode_source(os.pread(0, status.st_size, 0))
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


def _find_definition(text: str, code: types.CodeType) -> _Definition | None:
    module = _parse(text)
    if module is None:
        return None
    line = code.co_firstlineno
    for statement in module.body:
        if not _first_line(statement) <= line <= (statement.end_lineno or 0):
            continue
        candidates = [
            node
            for node in ast.walk(statement)
            if isinstance(node, _Definition)
            and _first_line(node) == line
            and getattr(node, "name", "<lambda>") == code.co_name
        ]
        # The bytecode depends on which names the module imports, and a notebook compiles each
        # statement alone. The whole module comes last because it is the slowest.
        imports = [s for s in module.body if isinstance(s, ast.Import | ast.ImportFrom)]
        for body in ([*imports, statement], [statement], module.body) if candidates else ():
            if any(_is_same(other, code) for other in _compile(body)):
                return _nearest(candidates, code)
    return None


def _first_line(node: Located) -> int:
    return min([node.lineno, *(d.lineno for d in getattr(node, "decorator_list", ()))])


def _compile(body: list[ast.stmt]) -> Iterator[types.CodeType]:
    try:
        with ignoring(*_GIVEN_AT_IMPORT):
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            pending = [compile(ast.Module(body, []), "", "exec", flags, dont_inherit=True)]
    except SyntaxError:
        return
    while pending:
        yield (code := pending.pop())
        pending += [item for item in code.co_consts if isinstance(item, types.CodeType)]


def _is_same(compiled: types.CodeType, code: types.CodeType) -> bool:
    if (compiled.co_name, compiled.co_firstlineno) != (code.co_name, code.co_firstlineno):
        return False
    if any(map(is_temporary, code.co_varnames)):
        # Its asserts were rewritten, so the bytecode differs: all that we see must be in it.
        names = {*compiled.co_names, *compiled.co_varnames} <= {*code.co_names, *code.co_varnames}
        return names and set(_constants(compiled)) <= set(_constants(code))
    return all(
        read(compiled) == read(code)
        for read in (_constants, lambda c: (c.co_code, c.co_names, c.co_varnames, c.co_freevars))
    )


def _constants(code: types.CodeType) -> list[str]:
    return [c.co_name if isinstance(c, types.CodeType) else repr(c) for c in code.co_consts]


def _nearest(candidates: list[_Definition], code: types.CodeType) -> _Definition:
    """Of several lambdas on one line, the innermost whose body holds the code's instructions."""
    spots = [(line, column) for line, _, column, end in code.co_positions() if column and end]

    def holds_code(node: _Definition) -> bool:
        body = node.body
        return not isinstance(body, ast.expr) or all(
            (body.lineno, body.col_offset) <= spot <= (body.end_lineno, body.end_col_offset)
            for spot in spots
        )

    return next(filter(holds_code, reversed(candidates)), candidates[0])
